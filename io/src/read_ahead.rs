//! Lets short reads that lie close share a trip to the servers, on a file that avoids the page cache.
//!
//! A read must see the writes that MPI has ordered before it. There can be no new one until this
//! host has [news](transom_transport::Host::news), which its own writes and syncs count as. The
//! page cache cannot serve for this, since no call is sure to empty it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::time::{Duration, Instant};

use transom_comm::host;
use transom_datatype::Buffer;

use crate::storage::{BounceBuffer, Direction, Operation, Queue, Storage};

/// Moving this much takes less time than the trip itself.
const BLOCK: u64 = 32 << 10;
pub(crate) const SHORT_READ: usize = 4 << 10;
/// An image has every short read that starts in its block.
const IMAGE_BYTES: usize = BLOCK as usize + SHORT_READ;
/// A program may read hundreds of datasets side by side.
const MOST_BLOCKS: usize = 512;
/// Bounds how late a write is seen that nothing in MPI has told of.
const LIFETIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// The host's news and the offset at the last short read.
    last: Option<(u64, u64)>,
    /// Those that have been read from since that news, by offset. A lone read gets no image.
    blocks: BTreeMap<u64, Option<Image>>,
}

struct Image {
    room: BounceBuffer,
    end: u64,
    asked: Instant,
}

impl ReadAhead {
    /// An image that has all of a short `span`, and its offset.
    pub fn image_of(&mut self, storage: &Storage, span: Range<u64>) -> Option<(Buffer, u64)> {
        let (news, start) = (host().news()?, span.start - span.start % BLOCK);
        let last = self.last.replace((news, span.start));
        // A program that reads the same place again is polling it.
        let is_current = last.is_some_and(|(known, offset)| known == news && offset != span.start);
        if !is_current || self.blocks.len() > MOST_BLOCKS {
            self.blocks.clear();
        }
        if let Entry::Vacant(entry) = self.blocks.entry(start) {
            entry.insert(None);
            // A series that has come from the block before is done with that, and will go on here.
            self.blocks.remove(&start.checked_sub(BLOCK)?)??;
        }
        let image = self.blocks.get_mut(&start)?;
        if image.as_ref().is_none_or(|it| it.asked.elapsed() > LIFETIME) {
            *image = Image::fetch(storage, start);
        }
        let image = image.as_ref().filter(|it| span.end <= it.end)?;
        Some((image.room.for_bytes(start, IMAGE_BYTES), start))
    }
}

impl Image {
    /// A failure is left for the read itself to find.
    fn fetch(storage: &Storage, start: u64) -> Option<Image> {
        let (asked, room) = (Instant::now(), BounceBuffer::new(IMAGE_BYTES).ok()?);
        storage.refresh().ok()?;
        let mut queue = Queue::new(storage, Direction::Read, false);
        queue.push(Operation::new(start, &room.for_bytes(start, IMAGE_BYTES)));
        queue.finish().ok()?;
        let end = queue.take_end_of_file(0).unwrap_or(start + IMAGE_BYTES as u64);
        Some(Image { room, end, asked })
    }
}
