//! A collective read or write: the ranks reduce their regions to one outline, all choose the same
//! strategy from that, and at the end they agree on any error.

use std::ops::Range;

use transom_comm::Result;
use transom_transport::locked;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::agreement::{Call, reduce};
use crate::file::Open;
use crate::report::Phase;
use crate::storage::Direction;
use crate::transfer::{FileTransfer, Strategy};

/// From these lengths on, a call for each run beats a second copy. Chosen with `transom bench io`.
const LONG_READ_RUN: usize = 32 << 10;
const LONG_WRITE_RUN: usize = 256 << 10;
/// From this size on, reserving space first costs little beside the third that it saves on ext4.
const LARGE_WRITE: u64 = 4 << 20;

/// What the choice of a strategy needs to know of the regions of some ranks.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Outline {
    bytes: u64,
    /// [`NOWHERE`] if there are none.
    span: [u64; 2],
    /// The span of those that have short runs and gaps.
    scattered: [u64; 2],
    /// What holds of at least one.
    flags: u64,
}

/// The span that changes no other when they are joined.
const NOWHERE: [u64; 2] = [u64::MAX, 0];

const UNORDERED: u64 = 1;
/// Reading the gaps too would cost more than passing the data between cores.
const SPARSE: u64 = 2;
/// Its short runs may lie between those of another.
const INTERLEAVED: u64 = 4;

impl Outline {
    fn of(transfer: &FileTransfer) -> Outline {
        let region = transfer.region();
        let (Range { start, end }, bytes) = (region.span(), region.len() as u64);
        let is_read = transfer.direction == Direction::Read;
        let is_short = region.average_run() < if is_read { LONG_READ_RUN } else { LONG_WRITE_RUN };
        Outline {
            bytes,
            span: if bytes > 0 { [start, end] } else { NOWHERE },
            scattered: if is_short && end - start > bytes { [start, end] } else { NOWHERE },
            flags: flag(UNORDERED, !region.is_ordered()) | flag(SPARSE, (end - start) / 2 > bytes),
        }
    }

    fn merge(self, other: Outline) -> Outline {
        let join = |[a, b]: [u64; 2], [c, d]: [u64; 2]| [a.min(c), b.max(d)];
        let ([a, b], [c, d]) = (self.scattered, other.scattered);
        Outline {
            bytes: self.bytes.saturating_add(other.bytes),
            span: join(self.span, other.span),
            scattered: join(self.scattered, other.scattered),
            flags: self.flags | other.flags | flag(INTERLEAVED, a < d && c < b),
        }
    }

    fn strategy(&self, transfer: &FileTransfer, is_one_host: bool) -> Strategy {
        let has = |flag| self.flags & flag != 0;
        // Atomic mode needs each rank's bytes to land as one, which only the range locks give.
        if transfer.is_atomic || has(UNORDERED) || self.bytes == 0 {
            return Strategy::Bypass;
        }
        let sieves = transfer.direction == Direction::Read && is_one_host && !has(SPARSE);
        let gains = transfer.is_direct() || (has(INTERLEAVED) && !sieves);
        match transfer.hints.collective.buffering[transfer.direction as usize].unwrap_or(gains) {
            true => Strategy::TwoPhase,
            false => Strategy::Bypass,
        }
    }
}

fn flag(flag: u64, holds: bool) -> u64 {
    if holds { flag } else { 0 }
}

impl Open {
    /// Collective. A rank whose arguments were bad comes with that error, to end the call everywhere.
    pub(crate) fn run_collective(
        &self,
        direction: Direction,
        transfer: Result<&FileTransfer>,
    ) -> Result<usize> {
        let Open { communicator, storage, placement, .. } = self;
        let mut two_phase = locked(&self.two_phase);
        let call = Call::named(if direction == Direction::Read { "read_all" } else { "write_all" });
        let own = transfer.clone().map(Outline::of);
        let outline = storage
            .report
            .time(Phase::Agree, || reduce(communicator, call, own, Outline::merge))?;
        let transfer = transfer?;
        if let Some(site) = transfer.site {
            crate::overlaps::check_write(communicator, transfer, site)?;
        }
        let strategy = outline.strategy(transfer, placement.is_one_host());
        let [start, end] = outline.span;
        let fills_span = (LARGE_WRITE..=outline.bytes).contains(&end.saturating_sub(start));
        if direction == Direction::Write && communicator.rank() == 0 && fills_span {
            let grows = transfer.is_direct() && strategy == Strategy::TwoPhase;
            storage.report.time(Phase::FileSystem, || storage.reserve(start..end, grows));
        }
        let moved = match strategy {
            Strategy::TwoPhase => two_phase.run(self, transfer),
            _ => self.run_alone(transfer, strategy),
        };
        storage.report.time(Phase::Wait, || communicator.agree(moved))
    }
}
