//! A window's block of shared memory: the words of every protocol, then any data it allocated.
//!
//! Every kind of window has one, which is why synchronisation never needs the target's help on one host.

use std::sync::atomic::{AtomicU8, AtomicU64};

use transom_transport::{Shareable, SharedMemory};

use crate::latch::Latch;
use crate::notification::Counters;
use crate::protocol::{Exposures, Locks};
use crate::regions::Directory;

/// What a rank publishes about its part of the window.
#[repr(C)]
pub(crate) struct Header {
    /// Held by whoever accumulates into this rank's memory, on every route.
    pub accumulating: Latch,
    pub directory: Directory,
    /// How far it moved its allocated memory up to align it.
    pub shift: AtomicU64,
}

// SAFETY: atomics and padding.
unsafe impl Shareable for Header {}

pub(crate) struct ControlBlock {
    memory: SharedMemory,
    ranks: usize,
    /// They have a block of their own, since programs choose their number later.
    pub counters: Counters,
}

impl ControlBlock {
    /// The bytes before the data.
    pub fn bytes(ranks: usize) -> usize {
        holdings_offset(ranks, ranks)
    }

    pub fn new(memory: SharedMemory, ranks: usize) -> Self {
        ControlBlock { memory, ranks, counters: Counters::default() }
    }

    pub fn address(&self) -> usize {
        self.memory.as_ptr().expose_provenance()
    }

    #[inline]
    pub fn header(&self, rank: usize) -> &Header {
        &self.memory.atomics(0, self.ranks)[rank]
    }

    /// Where this process sees the accumulate latch of `rank`.
    pub fn latch_address(&self, rank: usize) -> usize {
        std::ptr::from_ref(&self.header(rank).accumulating).expose_provenance()
    }

    #[inline]
    pub fn locks(&self) -> Locks<'_, AtomicU64> {
        let words = Locks::<AtomicU64>::words(self.ranks);
        Locks::new(self.memory.atomics(locks_offset(self.ranks), words), self.ranks)
    }

    /// What `origin` has at each target, and then at all.
    #[inline]
    pub fn holdings(&self, origin: usize) -> &[AtomicU8] {
        self.memory.atomics(holdings_offset(self.ranks, origin), self.ranks + 1)
    }

    pub fn exposures(&self) -> Exposures<'_, AtomicU64> {
        let words = Exposures::<AtomicU64>::words(self.ranks);
        Exposures::new(self.memory.atomics(exposures_offset(self.ranks), words), self.ranks)
    }
}

fn locks_offset(ranks: usize) -> usize {
    ranks * size_of::<Header>()
}

fn exposures_offset(ranks: usize) -> usize {
    locks_offset(ranks) + Locks::<AtomicU64>::words(ranks) * size_of::<u64>()
}

fn holdings_offset(ranks: usize, origin: usize) -> usize {
    let first = exposures_offset(ranks) + Exposures::<AtomicU64>::words(ranks) * size_of::<u64>();
    first + origin * (ranks + 1).next_multiple_of(align_of::<Header>())
}
