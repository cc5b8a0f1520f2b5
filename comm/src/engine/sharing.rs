//! How a receiver and a waiting sender divide the copying of one message.
//!
//! Each claims chunks from its own end, so that a buffer that is sent again and again keeps each
//! half in the same core's cache. Either can finish the copying alone.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use transom_transport::{CopyCounters, MAX_PAYLOAD};

/// From two records on, both ends have something to do.
pub const SHARED_FROM: usize = MAX_PAYLOAD + 1;
/// Long enough to hide the system call, short enough that neither end waits long for the other.
const LONGEST_CHUNK: usize = 512 << 10;
const PAGE: usize = 4096;
/// Several times what the other end needs for one record.
const GRACE: Duration = Duration::from_micros(10);

/// How the bytes cross while both ends are at work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyPath {
    /// Each end has the kernel copy its chunks.
    Kernel,
    /// The sender fills records and the receiver empties them. An end that is left waiting turns
    /// to the kernel.
    Ring,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Sender,
    Receiver,
}

/// What a turn at copying has come to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Idle,
    /// Nothing was copied, but something will be within [`GRACE`], so this rank must not sleep.
    Expecting,
    Copied,
}

/// How long the other end has left this one waiting.
#[derive(Default)]
pub struct Grace(Option<Instant>);

impl Grace {
    pub fn lasts(&mut self) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() < GRACE
    }
}

/// One message whose copying is shared.
#[derive(Clone, Copy)]
pub struct SharedCopy<'a> {
    pub transfer: &'a CopyCounters,
    pub len: usize,
    pub path: CopyPath,
}

impl SharedCopy<'_> {
    /// Readies the sender's counters. The invitation that follows publishes them.
    pub fn reset(self) {
        self.transfer.claimed.store(0, Relaxed);
        self.transfer.copied.store(0, Relaxed);
        self.transfer.failed.store(0, Relaxed);
    }

    /// The next bytes that `end` should have the kernel copy, if any are left.
    pub fn claim_chunk(self, end: End) -> Option<Range<usize>> {
        self.claim(end, self.len.div_ceil(2).min(LONGEST_CHUNK))
    }

    /// On the ring's path, the next record's bytes. They follow the sender's last claim.
    pub fn claim_record(self) -> Option<Range<usize>> {
        self.claim(End::Sender, MAX_PAYLOAD)
    }

    fn claim(self, end: End, bytes: usize) -> Option<Range<usize>> {
        let (unit, is_front) = match self.path {
            CopyPath::Kernel => (PAGE, end == End::Receiver),
            CopyPath::Ring => (MAX_PAYLOAD, end == End::Sender),
        };
        // The low half counts the units taken from the front, the high half those from the back.
        let next = |claimed: u64| {
            let left = claimed as u32 as usize..self.len.div_ceil(unit) - (claimed >> 32) as usize;
            let count = left.len().min(bytes.div_ceil(unit));
            if is_front { left.start..left.start + count } else { left.end - count..left.end }
        };
        let take = |claimed| {
            let count = next(claimed).len() as u64;
            (count > 0).then_some(claimed + if is_front { count } else { count << 32 })
        };
        let units = next(self.transfer.claimed.fetch_update(Relaxed, Relaxed, take).ok()?);
        Some(units.start * unit..self.len.min(units.end * unit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_in_any_order_tile_the_message() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let path = if random.bool() { CopyPath::Ring } else { CopyPath::Kernel };
            let len = random.usize(SHARED_FROM..3 << 20);
            let share = SharedCopy { transfer: &CopyCounters::default(), len, path };
            let mut chunks = Vec::from_iter(std::iter::from_fn(|| match random.u8(..8) {
                0 => share.claim_chunk(End::Receiver),
                2.. if path == CopyPath::Ring => share.claim_record(),
                _ => share.claim_chunk(End::Sender),
            }));
            chunks.sort_by_key(|chunk| chunk.start);
            let follow = |at, chunk: &Range<usize>| (chunk.start == at).then_some(chunk.end);
            assert_eq!(chunks.iter().try_fold(0, follow), Some(len), "{path:?}: {chunks:?}");
        }
    }
}
