//! Every rank's part in a two-phase access: copying its share of each window that it touches.

use std::ops::Range;

use transom_comm::{Handover, Result};
use transom_datatype::{Streamer, pack};

use super::Context;
use super::staging::Slot;
use crate::data::Data;
use crate::report::Phase;
use crate::storage::Direction;
use crate::transfer::Transfer;
use crate::view::Image;

/// Several ranks storing shorter pieces than this in place would bounce cache lines between
/// their cores. They pack their shares instead, and the aggregator interleaves them.
const SHORT_PIECE: usize = 256;

pub(super) struct Visitor<'a> {
    context: &'a Context<'a>,
    transfer: &'a Transfer,
    data: Data<'a>,
    /// The window that holds byte `visited` of the stream.
    next: Option<u64>,
    visited: usize,
    /// Falls behind `visited` at the end of the file.
    moved: usize,
    /// One for each aggregator.
    handovers: Vec<Handover>,
}

impl<'a> Visitor<'a> {
    pub fn new(context: &'a Context<'a>, transfer: &'a Transfer) -> Visitor<'a> {
        let data = Data::new(transfer, &context.storage.report, false);
        let next = transfer.share().offset_of(0).map(|offset| context.staging.window_at(offset));
        let handovers =
            (0..context.staging.geometry.aggregators).map(|_| Handover::default()).collect();
        Visitor { context, transfer, data, next, visited: 0, moved: 0, handovers }
    }

    pub fn is_done(&self) -> bool {
        self.next.is_none()
    }

    pub fn can_visit(&self) -> bool {
        self.next.is_some_and(|window| self.context.staging.slot_of(window).is_open())
    }

    /// Visits the windows that are open now.
    pub fn visit(&mut self) -> Result<()> {
        let Context { staging, storage, .. } = self.context;
        let share = self.transfer.share();
        while let Some(window) = self.next.filter(|_| self.can_visit()) {
            let slot = staging.slot_of(window);
            let stream = self.visited..share.bytes_before(staging.bytes_of(window).end);
            self.visited = stream.end;
            storage.report.time(Phase::Copy, || self.copy(window, &slot, stream))?;
            if slot.leave() {
                self.context.wake(staging.owner_of(window));
            }
            self.next = share.offset_of(self.visited).map(|offset| staging.window_at(offset));
        }
        Ok(())
    }

    fn copy(&mut self, window: u64, slot: &Slot, mut stream: Range<usize>) -> Result<()> {
        let (staging, rank) = (self.context.staging, self.context.communicator.rank());
        let share = self.transfer.share();
        if self.moved < stream.start {
            return Ok(());
        }
        if let Some(end) = slot.end_of_file() {
            stream.end = share.bytes_before(end).clamp(stream.start, stream.end);
        }
        self.moved = stream.end;
        let image = Image { address: slot.image, offset: staging.bytes_of(window).start };
        let (transfer, data, len) = (self.transfer, &mut self.data, stream.len());
        let handover = &self.handovers[window as usize % self.handovers.len()];
        let (is_write, is_fine) =
            (transfer.direction == Direction::Write, share.average_run() < SHORT_PIECE);
        if is_write
            && let Some(address) =
                slot.place_share(rank, len, is_fine && staging.owner_of(window) != rank)
        {
            // SAFETY: the slot has set room aside for the whole stream.
            return handover
                .store(len, |streamer| unsafe { pack_share(data, stream, address, streamer) });
        }
        // SAFETY: these bytes of the stream lie in the window, and the image holds all of that.
        let exchange = |streamer| unsafe {
            match streamer {
                Some(streamer) => transfer.stream_to(data, stream, image, streamer),
                None => transfer.exchange(data, stream, image),
            }
        };
        if is_write && !is_fine { handover.store(len, exchange) } else { exchange(None) }
    }

    /// Returns the bytes moved: of the stream, and of the buffer.
    pub fn finish(self) -> Result<(usize, usize)> {
        Ok((self.moved, self.data.finish(self.moved)?))
    }
}

/// # Safety
/// There is room for the `stream` at `address`.
unsafe fn pack_share(
    data: &mut Data,
    mut stream: Range<usize>,
    mut address: usize,
    streamer: Option<Streamer>,
) -> Result<()> {
    while !stream.is_empty() {
        let part = data.part(stream.clone())?;
        let ((base, mut cursor), len) = (part.in_memory(), part.stream.len());
        // SAFETY: the part lies in a buffer, and the caller vouches for the room.
        unsafe {
            match &streamer {
                Some(streamer) => streamer.pack(address, base, &mut cursor, len),
                None => pack(address, base, &mut cursor, len),
            }
        }
        (address, stream.start) = (address + len, part.stream.end);
    }
    Ok(())
}
