//! The arguments that collectives share: a root, and a buffer with a block for each peer.

use transom_datatype::Buffer;

use crate::{Communicator, Error, ErrorClass, Rank, Result, bail};

/// The root of a collective, as one caller names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank of the communicator, or of an intercommunicator's remote group.
    Rank(Rank),
    /// On an intercommunicator: the caller (`MPI_ROOT`).
    Here,
    /// On an intercommunicator: another member of the caller's group (`MPI_PROC_NULL`).
    Elsewhere,
}

impl From<Rank> for Root {
    fn from(rank: Rank) -> Self {
        Root::Rank(rank)
    }
}

impl Root {
    /// Whether the caller is the root, whose arguments for the whole group count.
    #[inline]
    pub fn is_caller(self, comm: &Communicator) -> bool {
        self == Root::Here || (self == Root::Rank(comm.rank()) && !comm.is_inter())
    }

    /// Whether the caller has a block of its own to give to the root or to take from it.
    #[inline]
    pub fn serves_caller(self) -> bool {
        matches!(self, Root::Rank(_))
    }

    /// Refuses a root that `comm` cannot have.
    #[inline]
    pub fn check(self, comm: &Communicator) -> Result<Self> {
        let peers = comm.peers().size();
        match self {
            Root::Rank(rank) if rank >= peers => {
                bail!(Root, "root {rank} is not one of the {peers} ranks")
            }
            Root::Here | Root::Elsewhere if !comm.is_inter() => {
                bail!(Root, "MPI_ROOT and MPI_PROC_NULL are roots only on an intercommunicator")
            }
            _ => Ok(self),
        }
    }

    /// The root's rank in its own group. Those who take no part do not know it.
    #[inline]
    pub(super) fn rank(self, comm: &Communicator) -> Rank {
        match self {
            Root::Rank(rank) => rank,
            Root::Here | Root::Elsewhere => comm.rank(),
        }
    }
}

/// One block of data for each peer.
#[derive(Clone)]
pub enum Blocks {
    /// A buffer whose elements are shared out equally, in order.
    Even(Buffer),
    /// Blocks with their own places, counts and types: the `v` and `w` forms.
    Varying(Vec<Buffer>),
}

impl Blocks {
    pub(super) fn is_even(&self) -> bool {
        matches!(self, Blocks::Even(_))
    }

    /// Refuses what does not make exactly one block for each of `peers`.
    #[inline]
    pub(super) fn check(&self, peers: usize) -> Result<()> {
        match self {
            Blocks::Even(whole) if !whole.count().is_multiple_of(peers) => {
                bail!(Count, "{} elements do not divide evenly among {peers} ranks", whole.count())
            }
            Blocks::Varying(blocks) if blocks.len() != peers => {
                bail!(Count, "{} blocks are given for {peers} ranks", blocks.len())
            }
            _ => Ok(()),
        }
    }

    /// Block `index` out of `peers`.
    #[inline]
    pub fn block(&self, index: usize, peers: usize) -> Buffer {
        match self {
            Blocks::Even(whole) => {
                let count = whole.count() / peers;
                whole.elements(index * count..(index + 1) * count)
            }
            Blocks::Varying(blocks) => blocks[index].clone(),
        }
    }

    /// The bytes in block `index` out of `peers`.
    #[inline]
    pub(super) fn block_len(&self, index: usize, peers: usize) -> usize {
        match self {
            Blocks::Even(whole) => whole.len() / peers,
            Blocks::Varying(blocks) => blocks[index].len(),
        }
    }

    /// The bytes in all blocks.
    pub(super) fn len(&self) -> usize {
        match self {
            Blocks::Even(whole) => whole.len(),
            Blocks::Varying(blocks) => {
                blocks.iter().map(Buffer::len).fold(0, usize::saturating_add)
            }
        }
    }
}

/// Refuses `MPI_IN_PLACE` on an intercommunicator.
#[inline]
pub(super) fn check_in_place(in_place: bool, comm: &Communicator) -> Result<()> {
    if in_place && comm.is_inter() {
        bail!(Buffer, "MPI_IN_PLACE has no meaning on an intercommunicator");
    }
    Ok(())
}

/// Refuses `MPI_IN_PLACE` from a rank that has a block but is not the root.
#[inline]
pub(super) fn check_in_place_at(in_place: bool, root: Root, comm: &Communicator) -> Result<()> {
    if in_place && root.serves_caller() && !root.is_caller(comm) {
        check_in_place(in_place, comm)?;
        bail!(Buffer, "only the root may pass MPI_IN_PLACE, and this is rank {}", comm.rank());
    }
    Ok(())
}

/// The fault in the block that a rank sends to itself, if any. `exact` rules out a short one too.
#[inline]
pub(super) fn own_block_fault(sent: usize, room: usize, exact: bool) -> Option<Error> {
    (sent > room || (exact && sent < room)).then(|| {
        let text = format_args!("this rank sends itself {sent} bytes but expects {room}");
        Error::new(length_class(sent, room), text)
    })
}

/// The class of error for `sent` bytes where `room` were expected.
pub(super) fn length_class(sent: usize, room: usize) -> ErrorClass {
    if sent > room { ErrorClass::Truncate } else { ErrorClass::NotSame }
}

/// Copies as much of `source` as fits.
#[inline]
pub(super) fn copy(source: &Buffer, destination: &Buffer) {
    destination.copy_from(source, source.len().min(destination.len()));
}
