//! The part of the ranks that own slots: they alone read and write the file.
//!
//! A window of a write goes first to its visitors and then to the kernel, one of a read the
//! other way round. The aggregator has every rank's view, so it works out by itself which
//! windows are touched, by whom, and at which bytes.

use std::ops::Range;

use transom_comm::{Result, host};
use transom_datatype::unpack;

use super::Context;
use super::coverage::Coverage;
use super::runway::Runway;
use crate::independent::CALL_BYTES;
use crate::report::Phase;
use crate::storage::{DIRECT_ALIGNMENT, Direction, Operation, Queue};
use crate::view::{Image, Share};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Vacant,
    WithRanks,
    InKernel,
}

/// A slot and the window that it is on.
struct Turn<'a> {
    window: u64,
    stage: Stage,
    /// The ranks that touch the window, with the part of their share that does.
    visitors: Vec<(usize, Share<'a>)>,
}

pub(super) struct Aggregator<'a> {
    context: &'a Context<'a>,
    direction: Direction,
    is_direct: bool,
    /// Of every rank.
    shares: Vec<Share<'a>>,
    /// One for each slot that has windows left.
    turns: Vec<Turn<'a>>,
    queue: Queue<'a>,
    /// After the queue, whose drop waits for the writes that leave from here.
    runway: Option<Runway>,
    coverage: Coverage,
}

impl<'a> Aggregator<'a> {
    pub fn new(
        context: &'a Context<'a>,
        direction: Direction,
        shares: Vec<Share<'a>>,
        is_direct: bool,
    ) -> Aggregator<'a> {
        let Context { staging, storage, communicator } = context;
        let first_windows = (0..staging.slots() as u64)
            .filter(|&slot| staging.owner_of(slot) == communicator.rank())
            .filter_map(|slot| next_window(context, &shares, slot));
        let turn = |window| Turn { window, stage: Stage::Vacant, visitors: Vec::new() };
        let turns: Vec<Turn> = first_windows.map(turn).collect();
        // A ring hands cached writes to a thread of the kernel, which needs a core to be of use.
        let overlaps = is_direct || direction == Direction::Read || host().has_spare_core();
        let mut queue = Queue::new(storage, direction, overlaps && !turns.is_empty());
        if !is_direct {
            queue.allow_mapping();
        }
        let is_direct = is_direct && !turns.is_empty() && storage.allows_direct();
        let window = staging.geometry.window;
        // Clearing a huge page is not repaid by less than a window.
        let is_long = shares.iter().map(Share::len).sum::<usize>() >= window;
        if direction == Direction::Write && is_long {
            turns.iter().for_each(|turn| staging.map_image(turn.window));
        }
        let is_aligned = (window as u64).is_multiple_of(DIRECT_ALIGNMENT);
        let runway = (is_direct && direction == Direction::Write && is_long && is_aligned)
            .then(|| Runway::new(window))
            .flatten();
        Aggregator {
            context,
            direction,
            is_direct,
            shares,
            turns,
            queue,
            runway,
            coverage: Coverage::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.turns.is_empty()
    }

    pub fn can_step(&self) -> bool {
        self.turns.iter().any(|turn| self.is_ready(turn))
    }

    fn is_ready(&self, turn: &Turn) -> bool {
        match turn.stage {
            Stage::Vacant => true,
            Stage::WithRanks => self.context.staging.slot_of(turn.window).is_deserted(),
            Stage::InKernel => self.queue.is_complete(self.group_of(turn.window)),
        }
    }

    fn group_of(&self, window: u64) -> usize {
        let staging = self.context.staging;
        (window % staging.slots() as u64) as usize / staging.geometry.aggregators
    }

    /// Sleeps until the kernel completes something. Returns false at once if it has nothing.
    pub fn wait_for_kernel(&mut self) -> bool {
        let is_busy = self.queue.is_busy();
        self.queue.wait();
        is_busy
    }

    /// Moves one window on. Other ranks wait for windows to open, so that comes first; the
    /// kernel may keep us for long.
    pub fn step(&mut self) -> Result<()> {
        self.queue.poll();
        self.queue.check()?;
        let enters_kernel = |stage: Stage| match self.direction {
            Direction::Read => stage == Stage::Vacant,
            Direction::Write => stage == Stage::WithRanks,
        };
        let ready = self.turns.iter().enumerate().filter(|(_, turn)| self.is_ready(turn));
        let first = ready.min_by_key(|(_, turn)| (enters_kernel(turn.stage), turn.window));
        let Some(index) = first.map(|(index, _)| index) else { return Ok(()) };
        let mut turn = self.turns.swap_remove(index);
        if turn.stage == Stage::Vacant {
            self.find_visitors(&mut turn);
        }
        turn.stage = match (self.direction, turn.stage) {
            (Direction::Write, Stage::Vacant) | (Direction::Read, Stage::InKernel) => {
                self.open(&turn)
            }
            (Direction::Write, Stage::WithRanks) | (Direction::Read, Stage::Vacant) => {
                self.submit(&turn)
            }
            (Direction::Write, Stage::InKernel) | (Direction::Read, Stage::WithRanks) => {
                let staging = self.context.staging;
                staging.slot_of(turn.window).close();
                match next_window(self.context, &self.shares, turn.window + staging.slots() as u64)
                {
                    Some(window) => turn.window = window,
                    None => return Ok(()),
                }
                Stage::Vacant
            }
        };
        self.turns.push(turn);
        Ok(())
    }

    fn find_visitors(&self, turn: &mut Turn<'a>) {
        let bytes = self.context.staging.bytes_of(turn.window);
        let parts = self.shares.iter().map(|share| share.part(share.bytes_within(&bytes)));
        turn.visitors.clear();
        turn.visitors.extend(parts.enumerate().filter(|(_, part)| !part.is_empty()));
    }

    fn open(&mut self, turn: &Turn) -> Stage {
        let end_of_file = self.queue.take_end_of_file(self.group_of(turn.window));
        self.context.staging.slot_of(turn.window).open(turn.visitors.len(), end_of_file);
        turn.visitors.iter().for_each(|&(rank, _)| self.context.wake(rank));
        Stage::WithRanks
    }

    fn submit(&mut self, turn: &Turn) -> Stage {
        let Context { staging, storage, .. } = self.context;
        let slot = staging.slot_of(turn.window);
        let image = Image { address: slot.image, offset: staging.bytes_of(turn.window).start };
        let timer = storage.report.timer(Phase::Copy);
        if self.direction == Direction::Write {
            for (rank, part) in &turn.visitors {
                let Some(packed) = slot.packed_share(*rank) else { continue };
                let (base, mut cursor) = part.in_image(image);
                // SAFETY: the part lies in the window, and its rank packed as many bytes there.
                unsafe { unpack(base, &mut cursor, packed, part.len()) };
            }
        }
        let mut coverage = std::mem::take(&mut self.coverage);
        coverage.reset(staging.geometry.window);
        self.mark(&mut coverage, turn, image.offset);
        drop(timer);
        coverage.runs().for_each(|run| self.push(turn.window, image, run));
        self.coverage = coverage;
        self.queue.poll();
        Stage::InKernel
    }

    /// Marks what is to be transferred: for a write exactly what the visitors touch, for a read
    /// also the gaps between, unless they cost more than the extra calls.
    fn mark(&self, coverage: &mut Coverage, turn: &Turn, start: u64) {
        let parts = || turn.visitors.iter().map(|(_, part)| part);
        if self.direction == Direction::Read {
            let span =
                parts().map(Share::span).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            let Range { start: first, end } = span.unwrap_or(start..start);
            let calls: usize = parts().map(|part| part.len() / part.average_run()).sum();
            let (offset, len) = ((first - start) as usize, (end - first) as usize);
            if len / CALL_BYTES <= calls {
                return coverage.mark(offset, len, len, 1);
            }
        }
        for batch in parts().flat_map(Share::batches) {
            let offset = batch.offset as usize - start as usize;
            coverage.mark(offset, batch.len, batch.stride as usize, batch.count);
        }
    }

    /// Transfers one run of the image: its whole pages directly if wanted, ragged ends never.
    fn push(&mut self, window: u64, image: Image, run: Range<usize>) {
        const PAGE: usize = DIRECT_ALIGNMENT as usize;
        let pages = run.start.next_multiple_of(PAGE)..run.end / PAGE * PAGE;
        let is_direct =
            self.is_direct && !pages.is_empty() && image.offset.is_multiple_of(DIRECT_ALIGNMENT);
        let pages = if is_direct { pages } else { run.end..run.end };
        let parts =
            [(run.start..pages.start, false), (pages.clone(), true), (pages.end..run.end, false)];
        for (bytes, is_direct) in parts.into_iter().filter(|(bytes, _)| !bytes.is_empty()) {
            let (offset, group) = (image.offset + bytes.start as u64, self.group_of(window));
            let address = match self.runway.as_mut().filter(|_| is_direct) {
                // SAFETY: the run lies in the image, and the group's last window has been written.
                Some(runway) => unsafe { runway.take(group, image.address, bytes.clone()) },
                None => image.address + bytes.start,
            };
            // SAFETY: the run lies in the slot's image or the runway, which outlive the queue.
            let mut operation = unsafe { Operation::new(offset, address, bytes.len()) };
            (operation.group, operation.is_direct) = (group, is_direct);
            self.queue.push(operation);
        }
    }
}

impl Drop for Aggregator<'_> {
    fn drop(&mut self) {
        self.turns.iter().for_each(|turn| self.context.staging.slot_of(turn.window).close());
    }
}

/// The first window that some rank touches among `from` and the later ones of its slot.
fn next_window(context: &Context, shares: &[Share], mut from: u64) -> Option<u64> {
    let staging = context.staging;
    loop {
        let start = staging.bytes_of(from).start;
        let offsets = shares.iter().filter_map(|share| share.offset_of(share.bytes_before(start)));
        let touched = staging.window_at(offsets.min()?);
        if touched == from {
            return Some(from);
        }
        from += (touched - from).next_multiple_of(staging.slots() as u64);
    }
}
