//! Chooses how to store data that another core will read.
//!
//! Between cores that share a cache, plain stores are best. Between others, each line must first be
//! taken from the reader, and stores that go past the caches are three times as fast. Ranks move,
//! and so do a virtual machine's cores, so both ways are timed now and then.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Instant;

use crate::{Buffer, Streamer};

/// Fewer bytes do not repay the fence after streaming.
const LEAST_BYTES: usize = 2048;
const STORES_PER_TRIAL: u32 = 32;
/// Each trial that confirms the last doubles that, up to this often.
const MOST_DOUBLINGS: u32 = 4;
/// Streaming must be this much faster, since the reader then has to fetch from memory.
const LEAST_GAIN: u64 = 2;

/// Short runs are gathered here first. One long copy can claim whole lines from the reader, where
/// short stores must fetch each, and its time does not depend on the datatype.
#[repr(align(64))]
struct Tray(MaybeUninit<[u8; TRAY_BYTES]>);
const TRAY_BYTES: usize = 16 << 10;

/// The way to one reader. Threads may lose each other's updates, which only spoils a trial.
#[derive(Default)]
pub struct StoreChoice {
    stores: AtomicU32,
    doublings: AtomicU32,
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
        let (number, doublings) = (self.stores.load(Relaxed), self.doublings.load(Relaxed));
        let left = (STORES_PER_TRIAL << doublings).saturating_sub(number);
        self.stores.store(if left > 1 { number + 1 } else { 0 }, Relaxed);
        // The trial comes last, so that it meets lines which the reader has had.
        let is_streamed = match left {
            2 => false,
            1 => true,
            _ => return store(self.streams.load(Relaxed).then(Streamer::default)),
        };
        let start = Instant::now();
        let result = store(is_streamed.then(Streamer::default));
        let cost = start.elapsed().as_nanos() as u64 * 1000 / len as u64;
        match is_streamed {
            false => self.plain_cost.store(cost, Relaxed),
            true => {
                let streams = self.plain_cost.load(Relaxed) > LEAST_GAIN * cost;
                let is_confirmed = self.streams.swap(streams, Relaxed) == streams;
                let doublings = if is_confirmed { MOST_DOUBLINGS.min(doublings + 1) } else { 0 };
                self.doublings.store(doublings, Relaxed);
            }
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
        if buffer.device().is_some() {
            return buffer.pack(from, into);
        }
        if buffer.average_run() >= TRAY_BYTES {
            return self.store(len, |streamer| pack_by(streamer, buffer, from, into));
        }
        let mut tray = Tray(MaybeUninit::uninit());
        let tray = tray.0.as_mut_ptr().expose_provenance();
        for (index, part) in into.chunks_mut(TRAY_BYTES).enumerate() {
            // SAFETY: the tray holds a part, and outlasts the buffer.
            let gathered = unsafe {
                buffer.pack_to(from + index * TRAY_BYTES, tray, part.len());
                Buffer::of_bytes(tray, part.len())
            };
            self.store(part.len(), |streamer| pack_by(streamer, &gathered, 0, part));
        }
    }
}

fn pack_by(streamer: Option<Streamer>, buffer: &Buffer, from: usize, into: &mut [u8]) {
    let Some(streamer) = streamer else { return buffer.pack(from, into) };
    buffer.assert_holds(from, into.len());
    let to = into.as_mut_ptr().expose_provenance();
    // SAFETY: the bytes lie in the buffer, and nothing else refers to the slice.
    unsafe { streamer.pack(to, buffer.address(), &mut buffer.cursor_at(from), into.len()) }
}
