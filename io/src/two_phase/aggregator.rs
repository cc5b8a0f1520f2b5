//! The part of the ranks that own slots.
//!
//! A block of a write goes to the clients, over the network and to the kernel; one of a read the
//! other way round. Only its global aggregator has anything for the kernel, and only with several
//! hosts is there anything for the network. Each aggregator has several blocks under way, so that
//! these stages overlap. It knows the views, and works out by itself which blocks are touched, by
//! whom, and at which bytes.

use std::ops::Range;

use transom_comm::{Error, Request, Result, advance, host};

use super::Context;
use super::client::SHORT_PIECE;
use super::coverage::Coverage;
use super::message::Message;
use super::staging::Slot;
use crate::hints::BLOCKS_PER_AGGREGATOR;
use crate::independent::is_worth_sieving;
use crate::memory::HugePages;
use crate::report::Phase;
use crate::storage::{Direction, Operation, Queue, page_size};
use crate::view::Region;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Vacant,
    WithClients,
    InNetwork,
    InKernel,
}

/// A slot and the block that it is on.
struct Round<'a> {
    block: u64,
    stage: Stage,
    /// Whether this rank is the block's global aggregator.
    is_global: bool,
    /// The ranks of this host that touch the block, with the part of their region that does.
    clients: Vec<(usize, Region<'a>)>,
    /// The messages to come, in batches. The first is under way if there are `requests`.
    batches: Vec<Vec<Message<'a>>>,
    requests: Vec<Request>,
}

impl<'a> Round<'a> {
    /// The first that concerns this rank in a closed slot, from block `from` on. Tells the slot
    /// where each client's bytes go.
    fn first(
        context: &Context,
        regions: &[Vec<Region<'a>>],
        slot: usize,
        mut from: u64,
    ) -> Option<Round<'a>> {
        let Context { open, staging, transfer } = context;
        let (is_global, here) = (staging.is_home(slot), open.placement.here);
        let served = if is_global { regions } else { &regions[here..=here] };
        let block = loop {
            let block = staging.next_block(slot, from)?;
            let start = staging.bytes_of(block).start;
            let offsets =
                served.iter().flatten().filter_map(|it| it.offset_of(it.bytes_before(start)));
            from = staging.block_at(offsets.min()?);
            if from == block {
                break block;
            }
        };
        let aggregator = staging.geometry.aggregator_of(block);
        let (_, global) = staging.aggregators[aggregator];
        let slot = staging.slot_of(block);
        let clients = Vec::from_iter(within(&regions[here], &slot.bytes));
        let batches = if is_global {
            slot.assign(&clients, |client| {
                transfer.direction == Direction::Write
                    && regions[here][client].average_run() < SHORT_PIECE
                    && open.placement.near()[client] != global
            });
            let parts = |regions: &[_]| within(regions, &slot.bytes).map(|it| it.1).collect();
            let local = |host| staging.local(aggregator, &open.placement, host);
            let hosts = regions.iter().enumerate().filter(|&(host, _)| host != here);
            Message::of_hosts(&slot, hosts.map(|(host, all)| (local(host), parts(all))))
        } else {
            vec![vec![Message::of_clients(&slot, &clients, global)]]
        };
        Some(Round { block, stage: Stage::Vacant, is_global, clients, batches, requests: vec![] })
    }
}

pub(super) struct Aggregator<'a> {
    context: &'a Context<'a>,
    direction: Direction,
    is_direct: bool,
    /// Of each rank of each host, as far as they pass through this rank.
    regions: Vec<Vec<Region<'a>>>,
    /// One for each slot that has blocks left.
    rounds: Vec<Round<'a>>,
    /// Also has the first failure of any kind.
    pub queue: Queue<'a>,
    /// After the queue, whose drop waits for the direct writes that leave from here.
    huge_pages: Option<HugePages>,
}

impl<'a> Aggregator<'a> {
    pub fn new(context: &'a Context<'a>, regions: Vec<Vec<Region<'a>>>) -> Aggregator<'a> {
        let Context { open, staging, transfer } = context;
        let (direction, me) = (transfer.direction, open.communicator.rank());
        let rounds: Vec<Round> = (0..staging.slot_count())
            .filter(|&slot| staging.owner_of(slot) == me)
            .filter_map(|slot| Round::first(context, &regions, slot, 0))
            .collect();
        let (is_global, wants_direct) =
            (rounds.iter().any(|it| it.is_global), transfer.is_direct());
        // A ring hands cached writes to a thread of the kernel, which needs a core to be of use.
        let is_local = open.storage.file_system.is_local();
        let overlaps =
            wants_direct || direction == Direction::Read || !is_local || host().has_spare_core();
        let mut queue = Queue::new(&open.storage, direction, overlaps && is_global);
        if is_global
            && direction == Direction::Read
            && let Err(error) = open.storage.refresh()
        {
            queue.fail(error);
        }
        if !wants_direct {
            queue.allow_mapping();
        }
        let is_direct = wants_direct && is_global && open.storage.allows_direct();
        let block = staging.geometry.block;
        // Clearing a huge page is not repaid by less than a block.
        let is_long_write = direction == Direction::Write
            && regions.iter().flatten().map(Region::len).sum::<usize>() >= block;
        // If a write faults on its source, ext4 gives up what it has reserved past the file's end.
        // So map the pages that only other ranks may have touched.
        for round in rounds.iter().filter(|round| is_long_write && round.is_global) {
            let image = staging.slot_of(round.block).image;
            for page in (0..block).step_by(page_size()) {
                image.pack(page, std::hint::black_box(&mut [0]));
            }
        }
        let huge_pages =
            (is_direct && is_local && is_long_write && block.is_multiple_of(page_size()))
                .then(|| HugePages::new(block * BLOCKS_PER_AGGREGATOR))
                .flatten();
        Aggregator { context, direction, is_direct, regions, rounds, queue, huge_pages }
    }

    pub fn is_done(&self) -> bool {
        self.rounds.is_empty()
    }

    pub fn can_step(&self) -> bool {
        self.rounds.iter().any(|round| self.is_ready(round))
    }

    fn is_ready(&self, round: &Round) -> bool {
        let slot = self.context.staging.slot_of(round.block);
        match round.stage {
            Stage::Vacant => true,
            Stage::WithClients => slot.is_deserted(),
            Stage::InNetwork => round.requests.iter().all(Request::is_complete),
            Stage::InKernel => !round.is_global || self.queue.is_complete(self.group_of(&slot)),
        }
    }

    /// Which of its way's slots it is.
    fn group_of(&self, slot: &Slot) -> usize {
        slot.index % BLOCKS_PER_AGGREGATOR
    }

    /// Moves one block on. Other ranks wait for blocks to open, so that comes first; the kernel
    /// may keep us for long.
    pub fn step(&mut self) {
        self.queue.poll();
        if self.rounds.iter().any(|round| round.stage == Stage::InNetwork) {
            advance();
        }
        let enters_kernel = |stage: Stage| match self.direction {
            Direction::Read => stage == Stage::Vacant,
            Direction::Write => matches!(stage, Stage::WithClients | Stage::InNetwork),
        };
        let ready = self.rounds.iter().enumerate().filter(|(_, round)| self.is_ready(round));
        let first = ready.min_by_key(|(_, round)| (enters_kernel(round.stage), round.block));
        let Some(index) = first.map(|(index, _)| index) else { return };
        let mut round = self.rounds.swap_remove(index);
        let slot = self.context.staging.slot_of(round.block);
        round.stage = match (self.direction, round.stage) {
            (Direction::Write, Stage::Vacant) => self.open(&round, &slot),
            (Direction::Read, Stage::Vacant) => self.submit(&round, &slot),
            (Direction::Write, Stage::WithClients) | (Direction::Read, Stage::InKernel) => {
                self.complete_image(&round, &slot);
                self.exchange(&mut round, &slot)
            }
            (_, Stage::InNetwork) => self.exchange(&mut round, &slot),
            (Direction::Write, Stage::InKernel) | (Direction::Read, Stage::WithClients) => {
                slot.close();
                let next = Round::first(self.context, &self.regions, slot.index, round.block + 1);
                return self.rounds.extend(next);
            }
        };
        self.rounds.push(round);
    }

    fn open(&self, round: &Round, slot: &Slot) -> Stage {
        slot.open(round.clients.len());
        let near = self.context.open.placement.near();
        round.clients.iter().for_each(|&(client, _)| self.context.wake(near[client]));
        Stage::WithClients
    }

    /// Takes in what the clients have packed, or what the kernel has to say of a read.
    fn complete_image(&mut self, round: &Round, slot: &Slot) {
        if !round.is_global {
            return;
        }
        let _timer = self.context.open.storage.report.timer(Phase::Copy);
        for (client, part) in &round.clients {
            if let Some(packed) = slot.packed_place(*client, part) {
                slot.image_place().copy_from(&packed, part);
            }
        }
        let end_of_file = self.queue.take_end_of_file(self.group_of(slot)).unwrap_or(u64::MAX);
        slot.invalidate_from(self.queue.check().map_or(0, |()| end_of_file));
    }

    /// Ends a batch of messages and starts the next. After the last, the block goes on.
    fn exchange(&mut self, round: &mut Round<'a>, slot: &Slot) -> Stage {
        let timer = self.context.open.storage.report.timer(Phase::Copy);
        let sends = round.is_global == (self.direction == Direction::Read);
        if !round.requests.is_empty() {
            for (message, request) in round.batches.remove(0).iter().zip(round.requests.drain(..)) {
                match request.wait() {
                    Err(error) => self.fail(slot, error),
                    Ok(_) if sends => {}
                    Ok(_) => message.deliver(slot),
                }
            }
        }
        let start = if sends { Message::send } else { Message::receive };
        let batch = round.batches.first().into_iter().flatten();
        round.requests.extend(batch.map(|message| start(message, self.context, slot)));
        drop(timer);
        match self.direction {
            _ if !round.requests.is_empty() => Stage::InNetwork,
            Direction::Read => self.open(round, slot),
            Direction::Write => self.submit(round, slot),
        }
    }

    fn fail(&mut self, slot: &Slot, error: Error) {
        slot.invalidate_from(0);
        self.queue.fail(error);
    }

    fn submit(&mut self, round: &Round, slot: &Slot) -> Stage {
        if round.is_global && slot.valid_end() > 0 {
            match self.cover(&slot.bytes) {
                Ok(coverage) => coverage.runs().for_each(|run| self.push(slot, run)),
                Err(error) => self.fail(slot, error),
            }
            self.queue.poll();
        }
        Stage::InKernel
    }

    /// What is to be transferred: for a write exactly what the ranks touch, for a read also the
    /// gaps between, unless they cost more than the extra calls.
    fn cover(&self, bytes: &Range<u64>) -> Result<Coverage> {
        let _timer = self.context.open.storage.report.timer(Phase::Copy);
        let mut coverage = Coverage::new(self.context.staging.geometry.block)?;
        let parts =
            Vec::from_iter(self.regions.iter().flat_map(|it| within(it, bytes)).map(|it| it.1));
        let spans = parts.iter().map(Region::span);
        if self.direction == Direction::Read
            && let Some(span) = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            && is_worth_sieving(span.clone(), parts.iter().map(Region::run_count).sum())
        {
            let len = (span.end - span.start) as usize;
            coverage.mark((span.start - bytes.start) as usize, len, len, 1);
            return Ok(coverage);
        }
        for batch in parts.iter().flat_map(Region::batches) {
            let offset = batch.offset as usize - bytes.start as usize;
            coverage.mark(offset, batch.len, batch.stride as usize, batch.count);
        }
        Ok(coverage)
    }

    /// Transfers one run of the image: its whole pages directly if wanted, ragged ends never.
    fn push(&mut self, slot: &Slot, run: Range<usize>) {
        let (start, group) = (slot.bytes.start, self.group_of(slot));
        let pages = self.is_direct.then(|| whole_pages(start, &run, page_size())).flatten();
        let pages = pages.unwrap_or(run.end..run.end);
        let parts =
            [(run.start..pages.start, false), (pages.clone(), true), (pages.end..run.end, false)];
        for (bytes, is_direct) in parts.into_iter().filter(|(bytes, _)| !bytes.is_empty()) {
            let mut memory = slot.image.elements(bytes.clone());
            if let Some(huge_pages) = self.huge_pages.as_ref().filter(|_| is_direct) {
                let at = group * self.context.staging.geometry.block + bytes.start;
                let copy = huge_pages.buffer().elements(at..at + bytes.len());
                copy.copy_from(&memory, bytes.len());
                memory = copy;
            }
            let mut operation = Operation::new(start + bytes.start as u64, &memory);
            (operation.group, operation.is_direct) = (group, is_direct);
            self.queue.push(operation);
        }
    }
}

/// The whole pages of a `run` of the block at offset `start`. A page that a direct write shared
/// with a cached one could not be dropped from the cache, and the next sync would fail.
fn whole_pages(start: u64, run: &Range<usize>, page: usize) -> Option<Range<usize>> {
    let pages = run.start.next_multiple_of(page)..run.end / page * page;
    (start.is_multiple_of(page as u64) && !pages.is_empty()).then_some(pages)
}

/// The part of each region that lies at `bytes`, with the region's index, unless it is empty.
fn within<'a>(
    regions: &[Region<'a>],
    bytes: &Range<u64>,
) -> impl Iterator<Item = (usize, Region<'a>)> {
    let parts = regions.iter().map(|region| region.part(region.bytes_within(bytes)));
    parts.enumerate().filter(|(_, part)| !part.is_empty())
}

#[cfg(test)]
mod tests {
    use super::whole_pages;

    #[test]
    fn direct_and_cached_writes_never_meet_in_a_large_page() {
        const PAGE: usize = 64 << 10;
        assert_eq!(whole_pages(0, &(4096..3 * PAGE + 8192), PAGE), Some(PAGE..3 * PAGE));
        assert_eq!(whole_pages(0, &(4096..PAGE + 4096), PAGE), None);
        assert_eq!(whole_pages(4096, &(0..3 * PAGE), PAGE), None);
    }
}
