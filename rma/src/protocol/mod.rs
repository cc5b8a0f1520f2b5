//! How ranks synchronise, in words of shared memory that the target never has to tend.
//!
//! The protocols see the machine only through [`Word`] and [`Scheduler`], so the code that
//! runs between processes is the code that `model` explores under every interleaving.
//!
//! Every access is sequentially consistent. That gives "publish, then look for sleepers" its
//! ordering without separate fences, and makes each hand-over an acquire/release pair.

mod exposure;
mod gate;
mod lock;
#[cfg(test)]
#[allow(unsafe_code)]
mod model;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub(crate) use exposure::Exposures;
pub use lock::LockMode;
pub(crate) use lock::{Contender, Locks, Scope};

/// Words that different ranks write are kept this far apart: two cache lines, which
/// processors fetch together.
pub(crate) const LINE_WORDS: usize = 16;

/// Nanoseconds on a clock that all ranks of a host share. Never zero.
pub(crate) type Time = u64;

/// A word of shared memory. Each update returns the value it replaced.
pub(crate) trait Word {
    fn get(&self) -> u64;
    fn exchange(&self, value: u64) -> u64;
    fn add(&self, amount: u64) -> u64;
    fn subtract(&self, amount: u64) -> u64;
    fn set_bits(&self, bits: u64) -> u64;
    fn clear_bits(&self, bits: u64) -> u64;
    /// Applies `change` unless it declines, and tells whether it did.
    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> bool;
}

/// Who one rank of a window is, and how it wakes the others.
pub(crate) trait Scheduler {
    fn rank(&self) -> usize;
    fn now(&self) -> Time;
    fn wake(&self, rank: usize);
    /// The same for one that waits for a lock.
    fn wake_contender(&self, rank: usize) {
        self.wake(rank);
    }
}

impl Word for AtomicU64 {
    #[inline]
    fn get(&self) -> u64 {
        self.load(SeqCst)
    }

    #[inline]
    fn exchange(&self, value: u64) -> u64 {
        self.swap(value, SeqCst)
    }

    #[inline]
    fn add(&self, amount: u64) -> u64 {
        self.fetch_add(amount, SeqCst)
    }

    #[inline]
    fn subtract(&self, amount: u64) -> u64 {
        self.fetch_sub(amount, SeqCst)
    }

    #[inline]
    fn set_bits(&self, bits: u64) -> u64 {
        self.fetch_or(bits, SeqCst)
    }

    #[inline]
    fn clear_bits(&self, bits: u64) -> u64 {
        self.fetch_and(!bits, SeqCst)
    }

    #[inline]
    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> bool {
        self.fetch_update(SeqCst, SeqCst, change).is_ok()
    }
}

/// A set of ranks, one bit each.
struct RankSet<'a, W>(&'a [W]);

impl<W: Word> RankSet<'_, W> {
    fn contains(&self, rank: usize) -> bool {
        self.0[rank / 64].get() & bit(rank) != 0
    }

    fn insert(&self, rank: usize) {
        self.0[rank / 64].set_bits(bit(rank));
    }

    fn remove(&self, rank: usize) {
        self.0[rank / 64].clear_bits(bit(rank));
    }

    /// Empties the set into `visit`. An empty set is only read.
    #[inline]
    fn drain(&self, mut visit: impl FnMut(usize)) {
        for (index, word) in self.0.iter().enumerate() {
            if word.get() != 0 {
                set_bits_of(word.exchange(0)).for_each(|place| visit(index * 64 + place));
            }
        }
    }
}

fn bit(rank: usize) -> u64 {
    1 << (rank % 64)
}

/// The places of the bits that are set, lowest first.
fn set_bits_of(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(place)
    })
}
