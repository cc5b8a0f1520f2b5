//! Keeps a program that polls a window from holding everything else up.
//!
//! Direct operations never wait, so a loop of them would neither advance this rank's messages
//! nor let the rank that it is waiting for have the core. Now and then a completing call does
//! the first, and the second too if the program is only seeing the same thing again and again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use transom_comm::{advance, host, note_rereading};

/// Completing calls between two looks. Loops of up to six calls are then caught at the same step.
const PERIOD: u32 = 120;

const NOTHING: u64 = 0;

/// Threads may lose each other's updates here, which only shifts the next look.
#[derive(Default)]
pub(crate) struct Pace {
    calls_left: AtomicU32,
    has_written: AtomicBool,
    /// The latest read since the last look.
    latest: AtomicU64,
    at_last_look: AtomicU64,
}

impl Pace {
    #[inline(always)]
    pub fn wrote(&self) {
        self.has_written.store(true, Relaxed);
    }

    /// Notes a read by a digest of its place and, where known, its result.
    #[inline(always)]
    pub fn read(&self, digest: u64) {
        self.latest.store(digest, Relaxed);
    }

    #[inline(always)]
    pub fn tick(&self) {
        if !self.skip() {
            self.look();
        }
    }

    /// Counts a call, unless it is the one that must look.
    #[inline(always)]
    pub fn skip(&self) -> bool {
        let left = self.calls_left.load(Relaxed).checked_sub(1);
        left.inspect(|&left| self.calls_left.store(left, Relaxed)).is_some()
    }

    #[cold]
    fn look(&self) {
        self.calls_left.store(PERIOD - 1, Relaxed);
        advance();
        let (latest, has_written) =
            (self.latest.swap(NOTHING, Relaxed), self.has_written.swap(false, Relaxed));
        let is_same = self.at_last_look.swap(latest, Relaxed) == latest;
        note_rereading(is_same && !has_written);
        if is_same && (latest != NOTHING || !has_written) && host().is_oversubscribed() {
            std::thread::yield_now();
        }
    }
}
