//! A collective read or write: the ranks reduce their regions to one outline, all choose the same
//! strategy from that, and at the end they agree on any error.
//!
//! Cost: three small reductions, or two if no rank's region calls for an outline.

use std::ops::Range;

use transom_comm::Result;
use transom_transport::locked;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::agreement::{self, Call};
use crate::file::Open;
use crate::report::Phase;
use crate::storage::{Alignment, Direction};
use crate::transfer::{FileTransfer, Strategy};

/// From these lengths on, a call for each run beats a second copy. Chosen with `transom bench io`.
const LONG_READ_RUN: usize = 32 << 10;
const LONG_WRITE_RUN: usize = 256 << 10;
/// From this size on, reserving space first costs little beside the third that it saves on ext4.
const LARGE_WRITE: u64 = 4 << 20;
/// Where every call goes over the network, and may wait for the server's disk.
const LONG_REMOTE_WRITE_RUN: usize = 1 << 20;
/// Aggregators take the file from start to end. If each host has its own stretch of this length,
/// that would leave all but one idle, which costs more than passing locks around.
const LONG_STRETCH: u64 = 256 << 20;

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
    fn of(open: &Open, transfer: &FileTransfer) -> Outline {
        let region = transfer.region();
        let (Range { start, end }, bytes) = (region.span(), region.len() as u64);
        let is_remote = !open.placement.is_one_host() && !open.layout.file_system().is_local();
        let long_run = match transfer.direction {
            Direction::Read => LONG_READ_RUN,
            Direction::Write if open.needs_owners(transfer) => LONG_STRETCH as usize,
            Direction::Write if is_remote => LONG_REMOTE_WRITE_RUN,
            Direction::Write => LONG_WRITE_RUN,
        };
        let is_short = region.average_run() < long_run;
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

    fn strategy(&self, open: &Open, transfer: &FileTransfer) -> Strategy {
        let (hosts, is_one_host) =
            (open.placement.hosts.len() as u64, open.placement.is_one_host());
        let has = |flag| self.flags & flag != 0;
        // Atomic mode needs each rank's bytes to land as one, which only the range locks give.
        if transfer.is_atomic || has(UNORDERED) || self.bytes == 0 {
            return Strategy::Bypass;
        }
        let sieves = transfer.direction == Direction::Read && is_one_host && !has(SPARSE);
        let is_owned = open.needs_owners(transfer) && self.bytes / hosts < LONG_STRETCH;
        let gains = transfer.is_direct() || is_owned || (has(INTERLEAVED) && !sieves);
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
    /// Whether hosts that wrote for themselves would take locks or chunks from each other.
    fn needs_owners(&self, transfer: &FileTransfer) -> bool {
        transfer.direction == Direction::Write
            && !self.placement.is_one_host()
            && self.layout.file_system().alignment != Alignment::Loose
    }

    /// Whether this rank alone gives no reason for two phases or for reserving space.
    fn is_simple(&self, transfer: &FileTransfer) -> bool {
        let (region, ranks) = (transfer.region(), self.communicator.size() as u64);
        let (span, buffering) = (region.span(), transfer.hints.collective.buffering);
        let gains = transfer.is_direct() || self.needs_owners(transfer);
        span.end - span.start == region.len() as u64
            && (transfer.direction == Direction::Read
                || (region.len() as u64) < LARGE_WRITE / ranks)
            && !buffering[transfer.direction as usize].unwrap_or(gains)
    }

    /// Collective. A rank whose arguments were bad comes with that error, to end the call everywhere.
    pub(crate) fn run_collective(
        &self,
        direction: Direction,
        transfer: Result<&FileTransfer>,
    ) -> Result<usize> {
        let Open { communicator, storage, .. } = self;
        let call = Call::named(if direction == Direction::Read { "read_all" } else { "write_all" });
        let own = transfer.clone().map(|transfer| u32::from(!self.is_simple(transfer)));
        let needs_outline =
            storage.report.time(Phase::Agree, || agreement::greatest(communicator, call, own))?;
        let transfer = transfer?;
        if let Some(site) = transfer.site {
            crate::overlaps::check_write(communicator, transfer, site)?;
        }
        let moved = match needs_outline {
            0 => self.run_alone(transfer, Strategy::Bypass),
            _ => self.run_by_outline(transfer),
        };
        storage.report.time(Phase::Wait, || agreement::conclude(communicator, moved))
    }

    fn run_by_outline(&self, transfer: &FileTransfer) -> Result<usize> {
        let Open { communicator, storage, .. } = self;
        let merge = || agreement::merge(communicator, Outline::of(self, transfer), Outline::merge);
        let outline = storage.report.time(Phase::Agree, merge)?;
        let (strategy, [start, end]) = (outline.strategy(self, transfer), outline.span);
        let fills_span = (LARGE_WRITE..=outline.bytes).contains(&end.saturating_sub(start));
        if transfer.direction == Direction::Write && communicator.rank() == 0 && fills_span {
            let grows = transfer.is_direct() && strategy == Strategy::TwoPhase;
            storage.report.time(Phase::FileSystem, || storage.reserve(start..end, grows));
        }
        match strategy {
            Strategy::TwoPhase => {
                let striping = self.layout.striping_at(start.midpoint(end));
                locked(&self.two_phase).run(self, transfer, striping)
            }
            _ => self.run_alone(transfer, strategy),
        }
    }
}
