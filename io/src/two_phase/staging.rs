//! The shared memory through which ranks and aggregators hand each other windows of the file.
//!
//! Window `w` always uses slot `w % slots`, and each slot belongs to one aggregator. The owner
//! opens a slot to the ranks that touch its window and takes it back when the last has left.
//! Every rank goes through its windows in ascending order, so the lowest unfinished window can
//! always proceed, and there is no deadlock.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use transom_comm::{Communicator, Error, Result, host};
use transom_transport::SharedMemory;

use crate::hints::{Geometry, WINDOWS_PER_AGGREGATOR};
use crate::storage::DIRECT_ALIGNMENT;

type Header = CachePadded<[AtomicU64; 4]>;
/// The number of the window that is open, plus one.
const OPEN: usize = 0;
/// The ranks that have yet to leave it.
const VISITORS: usize = 1;
/// The bytes taken from the slot's area for packed shares.
const PACKED: usize = 2;
/// Where the read of the window met the end of the file.
const END_OF_FILE: usize = 3;

const PAGE: usize = DIRECT_ALIGNMENT as usize;

pub(super) struct Staging {
    pub geometry: Geometry,
    memory: SharedMemory,
    ranks: usize,
    /// How many accesses have used it, the current one included.
    access: u64,
}

impl Staging {
    /// Collective. Pages take memory only when they are used.
    pub fn new(communicator: &Communicator, geometry: Geometry) -> Result<Staging> {
        let ranks = communicator.size();
        let slots = geometry.aggregators * WINDOWS_PER_AGGREGATOR;
        let len = PAGE + slots * (front_len(ranks) + 2 * geometry.window.next_multiple_of(PAGE));
        let memory = share(communicator, len)?;
        Ok(Staging { geometry, memory, ranks, access: 0 })
    }

    pub fn begin_access(&mut self) {
        self.access += 1;
    }

    pub fn slots(&self) -> usize {
        self.geometry.aggregators * WINDOWS_PER_AGGREGATOR
    }

    /// The bytes of the file that make up a window.
    pub fn bytes_of(&self, window: u64) -> Range<u64> {
        let size = self.geometry.window as u64;
        window * size..(window + 1) * size
    }

    pub fn window_at(&self, offset: u64) -> u64 {
        offset / self.geometry.window as u64
    }

    /// The rank that reads or writes a window. Aggregators are spread evenly over the ranks.
    pub fn owner_of(&self, window: u64) -> usize {
        let aggregators = self.geometry.aggregators;
        (window % aggregators as u64) as usize * self.ranks / aggregators
    }

    pub fn slot_of(&self, window: u64) -> Slot<'_> {
        let (front, area) = (front_len(self.ranks), self.geometry.window.next_multiple_of(PAGE));
        let start = PAGE + (window % self.slots() as u64) as usize * (front + 2 * area);
        let image = self.memory.as_ptr() as usize + start + front;
        Slot {
            window,
            header: &self.memory.atomics::<Header>(start, 1)[0],
            shares: self.memory.atomics(start + size_of::<Header>(), self.ranks),
            image,
            packed: image + area..image + 2 * area,
        }
    }

    /// For the owner of a closed slot: maps the pages that only other ranks may have touched.
    /// If a write faults on its source, ext4 gives up the blocks reserved past the file's end.
    pub fn map_image(&self, window: u64) {
        let image = self.slot_of(window).image;
        for page in (image..image + self.geometry.window).step_by(PAGE) {
            // SAFETY: the byte lies in the image, which nobody writes while the slot is closed.
            unsafe { std::ptr::with_exposed_provenance::<u8>(page).read_volatile() };
        }
    }

    /// Tells every rank to give up this access. The caller wakes them.
    pub fn abandon(&self) {
        self.memory.atomics::<AtomicU64>(0, 1)[0].store(self.access, Relaxed);
    }

    pub fn is_abandoned(&self) -> bool {
        self.memory.atomics::<AtomicU64>(0, 1)[0].load(Relaxed) == self.access
    }
}

/// A slot's header and its table of packed shares.
fn front_len(ranks: usize) -> usize {
    (size_of::<Header>() + ranks * size_of::<usize>()).next_multiple_of(PAGE)
}

/// Collective: rank 0 allocates `len` bytes and all map them.
pub(crate) fn share(communicator: &Communicator, len: usize) -> Result<SharedMemory> {
    let made = (communicator.rank() == 0).then(|| host().allocate(len));
    let id = made.as_ref().and_then(|made| made.as_ref().ok()).map(SharedMemory::id);
    let id = communicator.broadcast_value(id.unwrap_or_default(), 0)?;
    communicator.agree(made.unwrap_or_else(|| host().map(id)).map_err(Error::from))
}

/// The slot of one window.
pub(super) struct Slot<'a> {
    window: u64,
    header: &'a Header,
    /// For each rank, where its packed share starts plus one, or zero if it is in the image.
    shares: &'a [AtomicUsize],
    /// The address of the window's bytes, laid out as in the file.
    pub image: usize,
    packed: Range<usize>,
}

impl Slot<'_> {
    /// For the owner: lets `visitors` ranks in. The caller wakes them.
    pub fn open(&self, visitors: usize, end_of_file: Option<u64>) {
        self.header[VISITORS].store(visitors as u64, Relaxed);
        self.header[PACKED].store(0, Relaxed);
        self.header[END_OF_FILE].store(end_of_file.unwrap_or(u64::MAX), Relaxed);
        // Pairs with the Acquire load in `is_open`.
        self.header[OPEN].store(self.window + 1, Release);
    }

    pub fn is_open(&self) -> bool {
        self.header[OPEN].load(Acquire) == self.window + 1
    }

    pub fn end_of_file(&self) -> Option<u64> {
        Some(self.header[END_OF_FILE].load(Relaxed)).filter(|&end| end != u64::MAX)
    }

    /// For a writer: the address for its share if it `wants_packed` and overlapping writers have
    /// left room. Otherwise the share belongs in the image.
    pub fn place_share(&self, rank: usize, len: usize, wants_packed: bool) -> Option<usize> {
        let start = wants_packed
            .then(|| self.header[PACKED].fetch_add(len as u64, Relaxed) as usize)
            .filter(|start| start + len <= self.packed.len());
        self.shares[rank].store(start.map_or(0, |start| start + 1), Relaxed);
        self.packed_share(rank)
    }

    pub fn packed_share(&self, rank: usize) -> Option<usize> {
        self.shares[rank].load(Relaxed).checked_sub(1).map(|start| self.packed.start + start)
    }

    /// Says whether the caller was the last visitor, who must wake the owner.
    pub fn leave(&self) -> bool {
        // Pairs with the Acquire load in `is_deserted`.
        self.header[VISITORS].fetch_sub(1, AcqRel) == 1
    }

    pub fn is_deserted(&self) -> bool {
        self.header[VISITORS].load(Acquire) == 0
    }

    /// For the owner: makes sure that a later access does not find the slot open.
    pub fn close(&self) {
        self.header[OPEN].store(0, Relaxed);
    }
}
