//! A lock in shared memory for work that is short and waits for nobody.
//!
//! It guards a target's accumulates and its table of attached regions. A holder needs no other
//! rank to finish, so waiters spin and yield, and releasing is one plain store.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::Backoff;
use transom_transport::Shareable;

#[repr(C, align(128))]
pub(crate) struct Latch {
    held: AtomicU64,
    /// Ranks that have spun in vain. Newcomers let them go first.
    hungry: AtomicU64,
}

// SAFETY: atomics and padding.
unsafe impl Shareable for Latch {}

pub(crate) struct Held<'a>(&'a Latch);

impl Latch {
    #[inline]
    pub fn hold(&self) -> Held<'_> {
        self.try_hold().unwrap_or_else(|| {
            self.contend();
            Held(self)
        })
    }

    #[inline(always)]
    pub fn try_hold(&self) -> Option<Held<'_>> {
        (self.hungry.load(Relaxed) == 0 && self.try_take()).then(|| Held(self))
    }

    #[inline(always)]
    fn try_take(&self) -> bool {
        // Pairs with the Release store in `Held::drop`.
        self.held.swap(1, Acquire) == 0
    }

    #[cold]
    fn contend(&self) {
        let take = || self.held.load(Relaxed) == 0 && self.try_take();
        let backoff = Backoff::new();
        while !backoff.is_completed() {
            backoff.snooze();
            if self.hungry.load(Relaxed) == 0 && take() {
                return;
            }
        }
        self.hungry.fetch_add(1, Relaxed);
        while !take() {
            backoff.snooze();
        }
        self.hungry.fetch_sub(1, Relaxed);
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.held.store(0, Release);
    }
}
