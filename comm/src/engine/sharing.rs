//! How a receiver and a waiting sender divide the copying of one message.
//!
//! The receiver takes chunks from the front and the sender from the back, so that a
//! buffer that is sent again and again keeps each half in the same core's cache.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use transom_transport::Transfer;

/// Below this, the receiver has finished before the sender could join in.
pub const SHARED_FROM: usize = 64 << 10;
/// Long enough to hide the system call, short enough that neither end waits long for the other.
const LONGEST_CHUNK: usize = 512 << 10;

/// Readies the sender's counters. The `Assist` record that follows publishes them.
pub fn reset(transfer: &Transfer) {
    transfer.claimed.store(0, Relaxed);
    transfer.copied.store(0, Relaxed);
    transfer.failed.store(0, Relaxed);
}

/// The next bytes of a message of `len` that this end should copy, if any are left.
pub fn claim_chunk(transfer: &Transfer, len: usize, from_back: bool) -> Option<Range<usize>> {
    let chunk = len.div_ceil(2).next_multiple_of(4096).min(LONGEST_CHUNK);
    let chunks = len.div_ceil(chunk);
    // The low half counts the chunks taken from the front, the high half those from the back.
    let halves = |claimed: u64| (claimed as u32 as usize, (claimed >> 32) as usize);
    let take = |claimed| {
        (halves(claimed).0 + halves(claimed).1 < chunks)
            .then_some(claimed + if from_back { 1 << 32 } else { 1 })
    };
    let (front, back) = halves(transfer.claimed.fetch_update(Relaxed, Relaxed, take).ok()?);
    let start = chunk * if from_back { chunks - 1 - back } else { front };
    Some(start..len.min(start + chunk))
}
