//! Every rank's part in a two-phase access: copying its bytes of each block that it touches.

use std::ops::Range;

use transom_comm::Result;
use transom_datatype::StoreChoice;

use super::Context;
use super::staging::Slot;
use crate::data::Data;
use crate::hints::BLOCKS_PER_AGGREGATOR;
use crate::report::Phase;
use crate::storage::Direction;
use crate::transfer::Strategy;

/// Several ranks storing shorter pieces than this in place would bounce cache lines between
/// their cores. They pack them instead, and the aggregator interleaves them.
pub(super) const SHORT_PIECE: usize = 256;

pub(super) struct Client<'a> {
    context: &'a Context<'a>,
    /// This rank's place among those of its host.
    index: usize,
    data: Data<'a>,
    /// The block that holds byte `passed` of the stream.
    next: Option<u64>,
    passed: usize,
    /// Falls behind `passed` at the end of the file.
    moved: Result<usize>,
    /// One for each way of slots.
    store_choices: Vec<StoreChoice>,
}

impl<'a> Client<'a> {
    pub fn new(context: &'a Context<'a>) -> Client<'a> {
        let Context { open, staging, transfer } = context;
        Client {
            context,
            index: open.placement.near().partition_point(|&rank| rank < open.communicator.rank()),
            data: Data::new(transfer, &open.storage.report, false),
            next: transfer.region().offset_of(0).map(|offset| staging.block_at(offset)),
            passed: 0,
            moved: Ok(0),
            store_choices: (0..staging.slot_count() / BLOCKS_PER_AGGREGATOR)
                .map(|_| StoreChoice::default())
                .collect(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.next.is_none()
    }

    pub fn can_step(&self) -> bool {
        self.next.is_some_and(|block| self.context.staging.slot_of(block).is_open())
    }

    /// Goes through the blocks that are open now.
    pub fn step(&mut self) {
        let Context { open, staging, transfer } = self.context;
        let region = transfer.region();
        while let Some(block) = self.next.filter(|_| self.can_step()) {
            let slot = staging.slot_of(block);
            let stream = self.passed..region.bytes_before(slot.bytes.end);
            self.passed = stream.end;
            if self.moved == Ok(stream.start) {
                self.moved = open.storage.report.time(Phase::Copy, || self.copy(&slot, stream));
            }
            if self.moved.is_err() {
                slot.invalidate_from(0);
            }
            if slot.leave() {
                self.context.wake(staging.owner_of(slot.index));
            }
            self.next = region.offset_of(self.passed).map(|offset| staging.block_at(offset));
        }
    }

    /// Returns how far in the stream it came.
    fn copy(&mut self, slot: &Slot, mut stream: Range<usize>) -> Result<usize> {
        let (transfer, region) = (self.context.transfer, self.context.transfer.region());
        let is_write = transfer.direction == Direction::Write;
        let packed = slot.packed_place(self.index, &region.part(stream.clone()));
        if !is_write && slot.valid_end() < slot.bytes.end {
            stream.end = region.bytes_before(slot.valid_end()).clamp(stream.start, stream.end);
        }
        let may_stream = is_write && (packed.is_some() || region.average_run() >= SHORT_PIECE);
        let place = packed.unwrap_or_else(|| slot.image_place());
        let mut copy = |streamer| self.data.copy(stream.clone(), &place, streamer);
        let store_choice = &self.store_choices[slot.index / BLOCKS_PER_AGGREGATOR];
        if may_stream { store_choice.store(stream.len(), copy) } else { copy(None) }?;
        Ok(stream.end)
    }

    /// Returns the bytes of the buffer that were moved.
    pub fn finish(self) -> Result<usize> {
        self.data.finish(self.moved?, Strategy::TwoPhase)
    }
}
