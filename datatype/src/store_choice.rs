//! Chooses how to store data that another core will read.
//!
//! Between cores that share a cache, plain stores are best. Between others, each line must first be
//! taken from the reader, and stores that go past the caches are three times as fast. Ranks move,
//! and so do a virtual machine's cores, so both ways are timed now and then.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Instant;

use crate::{Buffer, Streamer};

/// Fewer bytes do not repay the fence after streaming.
const LEAST_BYTES: usize = 2048;
const STORES_PER_TRIAL: u32 = 32;
/// Streaming must be this much faster, since the reader then has to fetch from memory.
const LEAST_GAIN: u64 = 2;

/// The way to one reader. Threads may lose each other's updates, which only spoils a trial.
#[derive(Default)]
pub struct StoreChoice {
    stores: AtomicU32,
    /// Picoseconds for each byte, in the latest trial.
    plain_cost: AtomicU64,
    streams: AtomicBool,
}

impl StoreChoice {
    /// Has `store` write `len` bytes, with the streamer if it gets one.
    pub fn store<R>(&self, len: usize, store: impl FnOnce(Option<Streamer>) -> R) -> R {
        if len < LEAST_BYTES {
            return store(None);
        }
        let number = self.stores.load(Relaxed);
        self.stores.store(number.wrapping_add(1), Relaxed);
        // The trial comes last, so that it meets lines which the reader has had.
        let is_streamed = match STORES_PER_TRIAL - number % STORES_PER_TRIAL {
            2 => false,
            1 => true,
            _ => return store(self.streams.load(Relaxed).then(Streamer::default)),
        };
        let start = Instant::now();
        let result = store(is_streamed.then(Streamer::default));
        let cost = start.elapsed().as_nanos() as u64 * 1000 / len as u64;
        match is_streamed {
            false => self.plain_cost.store(cost, Relaxed),
            true => self.streams.store(self.plain_cost.load(Relaxed) > LEAST_GAIN * cost, Relaxed),
        }
        result
    }

    /// [`Buffer::pack`], in the better way.
    #[inline(always)]
    pub fn pack(&self, buffer: &Buffer, from: usize, into: &mut [u8]) {
        match into.len() {
            ..LEAST_BYTES => buffer.pack(from, into),
            _ => self.pack_many(buffer, from, into),
        }
    }

    #[inline(never)]
    fn pack_many(&self, buffer: &Buffer, from: usize, into: &mut [u8]) {
        let len = into.len();
        assert!(from + len <= buffer.len());
        if buffer.device().is_some() {
            return buffer.pack(from, into);
        }
        self.store(len, |streamer| {
            let Some(streamer) = streamer else { return buffer.pack(from, into) };
            let to = into.as_mut_ptr().expose_provenance();
            // SAFETY: the bytes lie in the buffer, and nothing else refers to the slice.
            unsafe { streamer.pack(to, buffer.address(), &mut buffer.cursor_at(from), len) }
        })
    }
}
