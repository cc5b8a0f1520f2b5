//! A lock in shared memory for work that is short and waits for nobody.
//!
//! It guards a target's accumulates and its table of attached regions. A holder needs no other
//! rank to finish, so waiters spin and yield, and releasing is one plain store.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::Backoff;
use transom_comm::{Error, Result, host};
use transom_transport::{Process, Shareable};

#[repr(C, align(128))]
pub(crate) struct Latch {
    /// A [`Holder`], or zero.
    held: AtomicU64,
    /// Ranks that have spun in vain. Newcomers let them go first.
    hungry: AtomicU64,
}

// SAFETY: atomics and padding.
unsafe impl Shareable for Latch {}

/// A process, as a latch names it.
#[derive(Clone, Copy)]
pub(crate) struct Holder(u64);

impl Holder {
    pub fn of(process: Process) -> Holder {
        Holder(process.index() as u64 + 1)
    }
}

pub(crate) struct Held<'a>(&'a Latch);

impl Latch {
    /// Fails if the process that has it is lost.
    #[inline]
    pub fn hold(&self) -> Result<Held<'_>> {
        let me = Holder::of(host().me());
        self.try_hold(me).map_or_else(|| self.contend(me), Ok)
    }

    #[inline(always)]
    pub fn try_hold(&self, me: Holder) -> Option<Held<'_>> {
        (self.hungry.load(Relaxed) == 0 && self.try_take(me)).then(|| Held(self))
    }

    #[inline(always)]
    fn try_take(&self, me: Holder) -> bool {
        // Pairs with the Release store in `Held::drop`.
        self.held.compare_exchange(0, me.0, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn contend(&self, me: Holder) -> Result<Held<'_>> {
        let take = || self.held.load(Relaxed) == 0 && self.try_take(me);
        let backoff = Backoff::new();
        while !backoff.is_completed() {
            backoff.snooze();
            if self.hungry.load(Relaxed) == 0 && take() {
                return Ok(Held(self));
            }
        }
        self.hungry.fetch_add(1, Relaxed);
        let mut loss = None;
        while loss.is_none() && !take() {
            backoff.snooze();
            loss = host().is_troubled().then(|| self.loss_of_holder()).flatten();
        }
        self.hungry.fetch_sub(1, Relaxed);
        loss.map_or_else(|| Ok(Held(self)), Err)
    }

    /// It asks the launcher's list, since the caller may be inside the engine.
    fn loss_of_holder(&self) -> Option<Error> {
        let held = || self.held.load(Relaxed);
        let holder = Process::new(held().checked_sub(1)? as usize);
        let lost = host().loss().filter(|loss| loss.peer == holder).map(Error::from);
        let error = lost.or_else(|| host().has_died(holder).then(|| Error::of_failed(holder)));
        // It may have let go before it died.
        error.filter(|_| held() == Holder::of(holder).0)
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.held.store(0, Release);
    }
}
