//! The 32 bits that say which collective a rank believes it is in.
//!
//! They travel in the header of every message and in every post on the board, so a check costs
//! one comparison. Byte counts are not part of them: a message and a post have their own length.

use std::fmt;

use transom_datatype::{Builtin, Op};

use super::arguments::length_class;
use crate::{Error, ErrorClass, Rank};

macro_rules! kinds {
    ($($kind:ident $name:literal,)*) => {
        /// A collective call, whatever its form.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Kind { $($kind,)* }

        const KINDS: &[(Kind, &str)] = &[$((Kind::$kind, $name),)*];
    };
}

kinds! {
    Barrier "MPI_Barrier",
    Broadcast "MPI_Bcast",
    Gather "MPI_Gather",
    GatherVarying "MPI_Gatherv",
    Scatter "MPI_Scatter",
    ScatterVarying "MPI_Scatterv",
    AllGather "MPI_Allgather",
    AllGatherVarying "MPI_Allgatherv",
    AllToAll "MPI_Alltoall",
    AllToAllVarying "MPI_Alltoallv or MPI_Alltoallw",
    Reduce "MPI_Reduce",
    AllReduce "MPI_Allreduce",
    ReduceScatter "MPI_Reduce_scatter",
    ReduceScatterBlock "MPI_Reduce_scatter_block",
    Scan "MPI_Scan",
    ExclusiveScan "MPI_Exscan",
    NeighborAllGather "MPI_Neighbor_allgather",
    NeighborAllToAll "MPI_Neighbor_alltoall",
}

impl Kind {
    fn has_root(self) -> bool {
        use Kind::*;
        matches!(self, Broadcast | Gather | GatherVarying | Scatter | ScatterVarying | Reduce)
    }

    pub fn is_neighborly(self) -> bool {
        matches!(self, Kind::NeighborAllGather | Kind::NeighborAllToAll)
    }

    /// Whether each block has a length of its own.
    #[inline]
    pub fn is_varying(self) -> bool {
        use Kind::*;
        matches!(self, GatherVarying | ScatterVarying | AllGatherVarying | AllToAllVarying)
    }

    /// Whether a block may be shorter than its place, as a point-to-point message may.
    /// The standard forbids it, but other libraries let these calls pass and programs rely on it.
    pub fn allows_short_blocks(self) -> bool {
        use Kind::*;
        self.is_neighborly() || matches!(self, GatherVarying | ScatterVarying | AllToAllVarying)
    }
}

/// On whose behalf a collective runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Program,
    Constructor,
    Library(Errand),
    Finalize,
}

/// The call of the program's that a step of the library's begins, by which a mismatch is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`ERRANDS` names them")]
pub enum Errand {
    Unnamed,
    Fence,
    WindowFree,
    Counters,
}

const ERRANDS: [&str; 4] = [
    "a collective call on a window, a file or a checkpoint",
    "MPI_Win_fence",
    "MPI_Win_free",
    "MPIX_Win_set_num_notify",
];

/// A range of bits in a fingerprint.
struct Field {
    shift: u32,
    bits: u32,
}

const KIND: Field = Field { shift: 0, bits: 5 };
const PURPOSE: Field = Field { shift: 5, bits: 2 };
/// Zero for none, one for a user's, then the predefined ones.
const OPERATOR: Field = Field { shift: 7, bits: 4 };
/// Tells apart the patterns of messages that different byte counts lead to.
const SHAPE: Field = Field { shift: 11, bits: 4 };
const FAILED: Field = Field { shift: 15, bits: 1 };
const ROOT: Field = Field { shift: 16, bits: 16 };
/// The library's own steps need not compare all of their root.
const ERRAND: Field = Field { shift: 29, bits: 3 };
const BY_LIBRARY: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(pub u32);

impl Fingerprint {
    /// Sent by a rank that has left a call because of a mismatch. No call has this value.
    pub const GIVE_UP: Self = Fingerprint(u32::MAX);

    #[inline]
    pub fn of(kind: Kind) -> Self {
        Fingerprint(kind as u32)
    }

    #[inline]
    fn with(self, field: Field, value: usize) -> Self {
        let mask = ((1 << field.bits) - 1) << field.shift;
        Fingerprint(self.0 & !mask | ((value as u32) << field.shift) & mask)
    }

    #[inline]
    fn get(self, field: Field) -> usize {
        (self.0 >> field.shift & ((1 << field.bits) - 1)) as usize
    }

    #[inline]
    pub fn with_root(self, root: Rank) -> Self {
        self.with(ROOT, root)
    }

    #[inline]
    pub fn with_purpose(self, purpose: Purpose) -> Self {
        match purpose {
            Purpose::Program => self,
            Purpose::Constructor => self.with(PURPOSE, 1),
            Purpose::Library(errand) => {
                self.with(PURPOSE, BY_LIBRARY).with(ERRAND, errand as usize)
            }
            Purpose::Finalize => self.with(PURPOSE, 3),
        }
    }

    #[inline]
    pub fn with_operator(self, op: &Op) -> Self {
        match op {
            Op::User(_) => self.with(OPERATOR, 1),
            Op::Builtin(builtin) => self.with(OPERATOR, 2 + *builtin as usize),
        }
    }

    #[inline]
    pub fn has_user_operator(self) -> bool {
        self.get(OPERATOR) == 1
    }

    /// Marks the algorithm for large data, which takes `rounds`. Zero is the one for small data.
    #[inline]
    pub fn with_rounds(self, rounds: usize) -> Self {
        let shapes = (1 << SHAPE.bits) - 1;
        self.with(SHAPE, rounds.checked_sub(1).map_or(0, |more| 1 + more % shapes))
    }

    /// Marks that the sender has met an error, so its data is not to be trusted.
    #[inline]
    pub fn with_failure(self, failed: bool) -> Self {
        self.with(FAILED, failed.into())
    }

    #[inline]
    pub fn has_failed(self) -> bool {
        self.get(FAILED) != 0
    }

    #[inline]
    pub fn kind(self) -> Kind {
        KINDS[self.get(KIND).min(KINDS.len() - 1)].0
    }

    /// Whether both stand for the same pattern of messages.
    #[inline]
    pub fn is_same_call(self, other: Self) -> bool {
        self.with_failure(false) == other.with_failure(false)
    }

    /// Whether nothing but the byte count sets the two apart.
    pub fn differs_only_in_size(self, other: Self) -> bool {
        self.with_rounds(0).is_same_call(other.with_rounds(0))
    }

    /// The error of rank `me`, which has learnt that `other` is in the call `theirs`.
    #[cold]
    pub fn mismatch(self, me: Rank, theirs: Self, other: impl fmt::Display) -> Error {
        let text = if self.differs_only_in_size(theirs) {
            format!("rank {me} and {other} are in {self} with different byte counts")
        } else {
            format!("collectives do not match: rank {me} is in {self}, but {other} is in {theirs}")
        };
        Error::new(ErrorClass::NotSame, text)
    }

    /// The error of rank `me`, to which `other` has `sent` more or fewer bytes than it `expects`.
    #[cold]
    pub fn wrong_length(
        self,
        me: Rank,
        expects: usize,
        other: impl fmt::Display,
        sent: usize,
    ) -> Error {
        let text =
            format!("in {self}, {other} sent {sent} bytes where rank {me} expects {expects}");
        Error::new(length_class(sent, expects), text)
    }

    /// The error of a rank that has learnt that `other` failed in this same call.
    #[cold]
    pub fn failed_at(self, other: impl fmt::Display) -> Error {
        let text = format!("{other} found that the ranks' byte counts in {self} do not match");
        Error::new(ErrorClass::NotSame, text)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = KINDS[self.kind() as usize];
        match self.get(PURPOSE) {
            0 => f.write_str(name)?,
            1 => {
                return f
                    .write_str("a call that makes a communicator or a window, or opens a file");
            }
            BY_LIBRARY => return f.write_str(ERRANDS[self.get(ERRAND).min(ERRANDS.len() - 1)]),
            _ => return f.write_str("MPI_Finalize"),
        }
        match self.get(OPERATOR) {
            0 => {}
            1 => f.write_str(" of a user's operation")?,
            code => write!(f, " of {}", Builtin::ALL[code - 2])?,
        }
        if kind.has_root() {
            write!(f, " with root {}", self.get(ROOT))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_do_not_disturb_each_other() {
        let op = Op::Builtin(Builtin::MaxLoc);
        let call = Fingerprint::of(Kind::Reduce).with_root(65_535).with_operator(&op);
        let marked = call.with_rounds(usize::MAX).with_failure(true);
        assert_eq!(marked.to_string(), "MPI_Reduce of MPI_MAXLOC with root 65535");
        assert!(marked.has_failed() && marked.differs_only_in_size(call));
        assert!(!marked.is_same_call(call));
    }

    #[test]
    fn every_operator_has_a_code() {
        for builtin in Builtin::ALL {
            let call = Fingerprint::of(Kind::Scan).with_operator(&Op::Builtin(builtin));
            assert_eq!(call.to_string(), format!("MPI_Scan of {builtin}"));
        }
    }
}
