//! Serves a series of short reads from one trip to the servers, on a file that avoids the page cache.
//!
//! A read must see the writes that MPI has ordered before it. There can be no new one until this
//! host has [news](transom_transport::Host::news), which its own writes and syncs count as.

use std::ops::Range;
use std::time::{Duration, Instant};

use transom_comm::host;
use transom_datatype::Buffer;

use crate::storage::{BounceBuffer, Direction, Operation, Queue, Storage};

/// Moving this much takes about as long as the trip itself.
const BLOCK: usize = 128 << 10;
pub(crate) const SHORT_READ: usize = BLOCK / 8;
/// A program that polls the file sees a change after this long.
const LIFETIME: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// The host's news and the offset at the last short read.
    last: Option<(u64, u64)>,
    /// What has been read since that news, and when it was asked for.
    held: Option<(Range<u64>, Instant)>,
    room: Option<BounceBuffer>,
}

impl ReadAhead {
    /// An image that has all of a short `span`, and its offset. There is none for a lone read.
    pub fn image_of(&mut self, storage: &Storage, span: Range<u64>) -> Option<(Buffer, u64)> {
        let news = host().news()?;
        let last = self.last.replace((news, span.start)).filter(|&(known, _)| known == news);
        self.held.take_if(|(_, time)| last.is_none() || time.elapsed() > LIFETIME);
        let is_near = last.is_some_and(|(_, it)| it.abs_diff(span.start) <= SHORT_READ as u64);
        if is_near && self.holding(&span).is_none() {
            self.held = self.fetch(storage, span.start.saturating_sub(SHORT_READ as u64));
        }
        self.holding(&span)
    }

    fn holding(&self, span: &Range<u64>) -> Option<(Buffer, u64)> {
        let ((held, _), room) = self.held.as_ref().zip(self.room.as_ref())?;
        let image = || (room.for_bytes(held.start, BLOCK), held.start);
        (held.start <= span.start && span.end <= held.end).then(image)
    }

    /// A failure is left for the read itself to find.
    fn fetch(&mut self, storage: &Storage, offset: u64) -> Option<(Range<u64>, Instant)> {
        let time = Instant::now();
        self.room = self.room.take().or_else(|| BounceBuffer::new(BLOCK).ok());
        storage.refresh().ok()?;
        let image = self.room.as_ref()?.for_bytes(offset, BLOCK);
        let mut queue = Queue::new(storage, Direction::Read, false);
        queue.push(Operation::new(offset, &image));
        queue.finish().ok()?;
        Some((offset..queue.take_end_of_file(0).unwrap_or(offset + BLOCK as u64), time))
    }
}
