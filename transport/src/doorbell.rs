//! How a sleeping rank is woken, and how it learns which rings to look at.
//!
//! Both follow one pattern: each side stores, fences, then loads what the other
//! side stores, so at least one of them sees the other.
//!
//! Cost: to ring for a rank that is awake and already watching takes one fence
//! and reads one cache line that nobody is writing.

use std::time::Duration;

use crate::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicU32, AtomicU64, fence, futex_wait, futex_wake};

const ARMED: u32 = 1;

/// An event count on which any number of threads may sleep. It can live in shared memory.
///
/// A waiter calls [`arm`](Self::arm), checks its condition once more, and then
/// [`sleep`](Self::sleep)s. Whoever makes the condition true calls [`ring`](Self::ring).
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Doorbell(AtomicU32);

/// The state of a doorbell when it was armed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u32);

impl Doorbell {
    /// Announces that the caller is about to sleep.
    pub fn arm(&self) -> Ticket {
        let ticket = Ticket(self.0.fetch_or(ARMED, SeqCst) | ARMED);
        // Pairs with the fence in `ring`.
        fence(SeqCst);
        ticket
    }

    /// Sleeps unless the bell has rung since `ticket` was taken. May return early.
    pub fn sleep(&self, ticket: Ticket) {
        self.sleep_at_most(ticket, None);
    }

    /// The same, for no longer than `limit`.
    pub fn sleep_at_most(&self, ticket: Ticket, limit: Option<Duration>) {
        futex_wait(&self.0, ticket.0, limit);
    }

    /// Whether the bell has stayed silent since `ticket` was taken.
    pub fn is_silent_since(&self, ticket: Ticket) -> bool {
        self.0.load(SeqCst) == ticket.0
    }

    /// Wakes every sleeper. What the caller stored before is visible to them.
    #[inline]
    pub fn ring(&self) {
        fence(SeqCst);
        self.ring_after_fence();
    }

    #[inline]
    pub(crate) fn ring_after_fence(&self) {
        let word = self.0.load(Relaxed);
        if word & ARMED != 0 {
            self.wake_sleepers(word);
        }
    }

    #[cold]
    fn wake_sleepers(&self, word: u32) {
        // Adding one disarms the bell and starts a new generation. If that fails, another ringer did it.
        if self.0.compare_exchange(word, word.wrapping_add(1), SeqCst, Relaxed).is_ok() {
            futex_wake(&self.0);
        }
    }
}

/// One sender's bit in the map of rings that a receiver polls.
pub(crate) struct Watch<'a> {
    pub word: &'a AtomicU64,
    pub bit: u64,
}

impl Watch<'_> {
    /// Called by the sender after it has published a record.
    #[inline]
    pub fn announce(&self, bell: &Doorbell) {
        // Pairs with the fences in `forget` and `Doorbell::arm`.
        fence(SeqCst);
        if self.word.load(Relaxed) & self.bit == 0 {
            // Pairs with the Acquire load in `watched`.
            self.word.fetch_or(self.bit, Release);
            fence(SeqCst);
        }
        bell.ring_after_fence();
    }

    /// Called by the receiver to stop polling a ring, unless a record has just arrived in it.
    pub fn forget(&self, has_record: impl FnOnce() -> bool) {
        self.word.fetch_and(!self.bit, Relaxed);
        fence(SeqCst);
        if has_record() {
            self.word.fetch_or(self.bit, Relaxed);
        }
    }

    /// The senders, out of 64, whose rings the receiver must poll.
    #[inline]
    pub fn watched(word: &AtomicU64) -> u64 {
        word.load(Acquire)
    }
}
