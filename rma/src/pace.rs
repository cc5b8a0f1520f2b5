//! Keeps a program that polls a window from holding everything else up.
//!
//! Direct operations never wait, so a loop of them would neither advance this rank's messages
//! nor let the rank that it is waiting for have the core. Now and then a completing call does
//! the first, and the second too if the program is only seeing the same thing again and again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use transom_comm::{advance, host};

/// Completing calls between two looks. Loops of up to six calls are then caught at the same step.
const PERIOD: u32 = 120;

const NOTHING: u64 = 0;
const WROTE: u64 = 1;

/// Threads may lose each other's updates here, which only shifts the next look.
#[derive(Default)]
pub(crate) struct Pace {
    calls_left: AtomicU32,
    latest: AtomicU64,
    at_last_look: AtomicU64,
}

impl Pace {
    #[inline(always)]
    pub fn wrote(&self) {
        self.latest.store(WROTE, Relaxed);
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
        if host().is_oversubscribed() {
            let latest = self.latest.swap(NOTHING, Relaxed);
            if self.at_last_look.swap(latest, Relaxed) == latest && latest != WROTE {
                std::thread::yield_now();
            }
        }
    }
}
