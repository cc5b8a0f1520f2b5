//! A window's block of shared memory: the words of every protocol, then any data it allocated.
//!
//! Every kind of window has one, which is why synchronisation never needs the target's help on one host.
//! It has words only for the ranks of its host, which it numbers by their *places* among those.
//!
//! Cost: each has a byte and a bit for every rank of the window, in pages that take memory once used.

use std::sync::atomic::{AtomicU8, AtomicU64};

use transom_comm::{Communicator, Group, Rank};
use transom_transport::{Shareable, SharedMemory};

use crate::latch::Latch;
use crate::notification::Counters;
use crate::protocol::{Exposures, Locks, Scope};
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
    /// The ranks of this host, by their places.
    pub near: Group,
    /// Their ranks in the window, if that has other hosts.
    ranks: Option<Box<[Rank]>>,
    shape: Shape,
    /// They have a block of their own, since programs choose their number later.
    pub counters: Counters,
}

/// How many ranks a host has, and the whole window.
#[derive(Clone, Copy)]
struct Shape {
    places: usize,
    ranks: usize,
}

impl ControlBlock {
    /// The bytes before the data, for a window over `communicator` of which `near` is here.
    pub fn bytes(communicator: &Communicator, near: &Communicator) -> usize {
        Shape { places: near.size(), ranks: communicator.size() }.holdings_offset(near.size())
    }

    pub fn new(memory: SharedMemory, communicator: &Communicator, near: &Communicator) -> Self {
        ControlBlock {
            memory,
            near: near.group().clone(),
            ranks: communicator.hosts().map(|hosts| hosts.near().into()),
            shape: Shape { places: near.size(), ranks: communicator.size() },
            counters: Counters::default(),
        }
    }

    pub fn address(&self) -> usize {
        self.memory.as_ptr().expose_provenance()
    }

    /// The place of `rank`, if it is on this host.
    #[inline]
    pub fn find(&self, rank: Rank) -> Option<usize> {
        self.ranks.as_ref().map_or(Some(rank), |ranks| ranks.binary_search(&rank).ok())
    }

    /// The same for one that is.
    #[inline]
    pub fn place_of(&self, rank: Rank) -> usize {
        self.find(rank).expect("the rank shares memory")
    }

    pub fn rank_at(&self, place: usize) -> Rank {
        self.ranks.as_ref().map_or(place, |ranks| ranks[place])
    }

    #[inline]
    pub fn header(&self, rank: Rank) -> &Header {
        &self.memory.atomics(0, self.shape.places)[self.place_of(rank)]
    }

    /// Where this process sees the accumulate latch of `rank`.
    pub fn latch_address(&self, rank: Rank) -> usize {
        std::ptr::from_ref(&self.header(rank).accumulating).expose_provenance()
    }

    /// They know only places.
    #[inline]
    pub fn locks(&self) -> Locks<'_, AtomicU64> {
        let words = Locks::<AtomicU64>::words(self.shape.places);
        Locks::new(self.memory.atomics(self.shape.locks_offset(), words), self.shape.places)
    }

    /// `scope`, for those.
    #[inline]
    pub fn placed(&self, scope: Scope) -> Scope {
        match scope {
            Scope::One(rank, mode) => Scope::One(self.place_of(rank), mode),
            Scope::All => Scope::All,
        }
    }

    /// What the origin at `place` has at each target, and then at all.
    #[inline]
    pub fn holdings(&self, place: usize) -> &[AtomicU8] {
        self.memory.atomics(self.shape.holdings_offset(place), self.shape.ranks + 1)
    }

    pub fn exposures(&self) -> Exposures<'_, AtomicU64> {
        let Shape { places, ranks } = self.shape;
        let words = Exposures::<AtomicU64>::words(places, ranks);
        Exposures::new(self.memory.atomics(self.shape.exposures_offset(), words), ranks)
    }
}

impl Shape {
    fn locks_offset(self) -> usize {
        self.places * size_of::<Header>()
    }

    fn exposures_offset(self) -> usize {
        self.locks_offset() + Locks::<AtomicU64>::words(self.places) * size_of::<u64>()
    }

    fn holdings_offset(self, place: usize) -> usize {
        let words = Exposures::<AtomicU64>::words(self.places, self.ranks);
        let first = self.exposures_offset() + words * size_of::<u64>();
        first + place * (self.ranks + 1).next_multiple_of(align_of::<Header>())
    }
}
