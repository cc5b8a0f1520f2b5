//! A collective read or write: the ranks tell each other where their shares lie, all choose the
//! same strategy from that, and at the end they agree on any error.

use std::ops::Range;

use transom_comm::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::file::Open;
use crate::meeting::{Call, meet};
use crate::report::{Phase, Strategy};
use crate::storage::Direction;
use crate::transfer::Transfer;

/// From these lengths on, a call for each run beats a second copy. Chosen with `transom bench io`.
const LONG_READ_RUN: u32 = 32 << 10;
const LONG_WRITE_RUN: u32 = 256 << 10;
/// From this size on, reserving blocks first costs little beside the third that it saves on ext4.
const LARGE_WRITE: u64 = 4 << 20;

/// What the other ranks need to know of a share.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Outline {
    positions: [usize; 2],
    span: [u64; 2],
    average_run: u32,
    is_ordered: u8,
}

impl Outline {
    fn of(transfer: &Transfer) -> Outline {
        let share = transfer.share();
        let span = share.span();
        Outline {
            positions: [share.positions.start, share.positions.end],
            span: [span.start, span.end],
            average_run: share.average_run().try_into().unwrap_or(u32::MAX),
            is_ordered: share.is_ordered().into(),
        }
    }

    fn positions(&self) -> Range<usize> {
        self.positions[0]..self.positions[1]
    }

    /// Whether reading the gaps too costs less than passing the data between cores.
    fn is_dense(&self) -> bool {
        (self.span().end - self.span().start) / 2 <= self.positions().len() as u64
    }

    fn span(&self) -> Range<u64> {
        self.span[0]..self.span[1]
    }
}

impl Open {
    /// Collective. A rank whose arguments were bad comes with that error, to end the call everywhere.
    pub(crate) fn run_collective(
        &self,
        direction: Direction,
        transfer: Result<Transfer>,
    ) -> Result<usize> {
        let (communicator, storage) = (&self.communicator, &self.storage);
        let mut two_phase = self.two_phase();
        let call = if direction == Direction::Read { Call::ReadAll } else { Call::WriteAll };
        let outline = transfer.as_ref().map(Outline::of).map_err(Clone::clone);
        let mut timer = storage.report.timer(Phase::Agree);
        let outlines = meet(communicator, call, outline)?;
        let transfer = transfer?;
        if let Some(site) = transfer.site {
            let spans = outlines.iter().map(Outline::span).collect();
            crate::overlaps::check_write(communicator, &transfer, site, spans)?;
        }

        let is_direct = transfer.hints.collective.direct(direction).unwrap_or_else(|| false);
        let sieves = || {
            direction == Direction::Read
                && communicator.hosts().is_none()
                && outlines.iter().all(Outline::is_dense)
        };
        let is_staged = can_stage(&transfer, &outlines)
            && (communicator.hosts().is_none() || !overlap_much(&outlines))
            && (transfer.hints.collective.buffering(direction)).unwrap_or_else(|| {
                is_direct || (gains_from_staging(direction, &outlines) && !sieves())
            });
        if is_staged {
            two_phase.prepare(communicator, storage, &transfer)?;
        }
        timer.take();
        if direction == Direction::Write
            && communicator.rank() == 0
            && let Some(span) = filled_span(&outlines)
        {
            storage.report.time(Phase::Transfer, || storage.reserve(span, is_direct && is_staged));
        }
        let moved = if is_staged {
            let positions = outlines.iter().map(Outline::positions);
            two_phase.run((communicator, storage), &transfer, positions, is_direct)
        } else {
            self.run_alone(&transfer, Strategy::Bypass)
        };
        storage.report.time(Phase::Wait, || communicator.agree(moved))
    }
}

/// The bytes from the first to the last, if they are many and the ranks have data enough for all.
fn filled_span(outlines: &[Outline]) -> Option<Range<u64>> {
    let spans = outlines.iter().map(Outline::span).filter(|span| !span.is_empty());
    let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    let bytes =
        outlines.iter().fold(0, |sum: u64, it| sum.saturating_add(it.positions().len() as u64));
    (LARGE_WRITE..=bytes).contains(&(span.end - span.start)).then_some(span)
}

/// Whether the ranks have so many bytes in common that copies for each would not fit a relay.
fn overlap_much(outlines: &[Outline]) -> bool {
    let spans = outlines.iter().map(Outline::span).filter(|span| !span.is_empty());
    let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
    let bytes: u128 = outlines.iter().map(|outline| outline.positions().len() as u128).sum();
    bytes > 2 * u128::from(span.end - span.start)
}

/// Atomic mode needs each rank's bytes to land as one, which only the range locks give.
fn can_stage(transfer: &Transfer, outlines: &[Outline]) -> bool {
    !transfer.is_atomic
        && outlines.iter().all(|outline| outline.is_ordered != 0)
        && outlines.iter().any(|outline| !outline.span().is_empty())
}

/// Whether short runs of some rank lie between those of another.
fn gains_from_staging(direction: Direction, outlines: &[Outline]) -> bool {
    let long_run = if direction == Direction::Read { LONG_READ_RUN } else { LONG_WRITE_RUN };
    let is_scattered = |outline: &&Outline| {
        let span = outline.span();
        outline.average_run < long_run && span.end - span.start > outline.positions().len() as u64
    };
    let mut spans: Vec<_> = outlines.iter().filter(is_scattered).map(Outline::span).collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.windows(2).any(|pair| pair[1].start < pair[0].end)
}
