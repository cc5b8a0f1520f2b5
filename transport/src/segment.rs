//! The layout of a job's memfd.
//!
//! ```text
//! preamble | a slot per rank | a ring per ordered pair | a pool per rank | a logbook per rank | heap ...
//! ```
//!
//! Zeroes are a valid start for all of it, so ranks need not wait for each other
//! to join, and only pages that are used take memory.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};

use crate::attention::Attention;
use crate::deaths::Deaths;
use crate::extents::Holes;
use crate::pool::{CELL_BYTES, CELLS};
use crate::ring::{Control, Line, MAX_LINES, Ring};
use crate::roster::Spread;
use crate::{Contact, Doorbell, Error, MAX_RANKS, Process, Result};

/// Changes with the layout, so that a launcher and a library that disagree say so.
const MAGIC: u64 = u64::from_le_bytes(*b"transom6");
/// What the rings into one rank take together, until each is down to `MIN_LINES`.
const RING_BUDGET: usize = 512 << 10;
const MIN_LINES: usize = 16;
/// A multiple of every page size.
pub(crate) const ALIGNMENT: usize = 64 << 10;
/// Large buffers start early in a page, and copying is slow between places that lie almost alike in theirs.
const CELL_SHIFT: usize = 2 << 10;
pub(crate) const LOGBOOK_BYTES: usize = 64 << 10;
/// How many long sends of a rank can be copied by both ends at once.
pub const SHARED_COPIES: usize = 8;

/// Facts about the whole job, written once by its maker but for `heap_top` and `needs_every_rank`.
#[repr(C, align(128))]
pub(crate) struct Preamble {
    magic: AtomicU64,
    size: AtomicU32,
    pub cores: AtomicU32,
    pub launcher: AtomicI32,
    pub needs_every_rank: AtomicU32,
    /// A random number that tells this job from any other.
    pub token: AtomicU64,
    pub secret: [AtomicU64; 2],
    pub spread: Spread,
    pub heap_top: AtomicU64,
    pub heap_end: AtomicU64,
    pub holes: Holes,
    pub deaths: Deaths,
}

/// What others need to know about one rank.
#[repr(C, align(128))]
pub(crate) struct Slot {
    pub bell: Doorbell,
    pub congested: AtomicU32,
    pub watched: [AtomicU64; MAX_RANKS / 64],
    pub pid: AtomicI32,
    pub state: AtomicU32,
    pub abort_code: AtomicI32,
    /// Where, in the rank's private memory, a trial copy finds the job's token plus the rank.
    pub probe_address: AtomicU64,
    pub copies: [CachePadded<CopyCounters>; SHARED_COPIES],
    pub attention: Attention,
    pub traffic: Traffic,
}

/// A rank's use of networks.
#[repr(C)]
pub(crate) struct Traffic {
    /// Its rank in the job plus one, once it has joined.
    pub rank: AtomicU32,
    pub listens: AtomicU32,
    /// 1 once it suspects that it has lost a peer, which will end its waits, and 2 once it has.
    pub has_lost_peer: AtomicU32,
    /// The host whose addresses it has last asked for, plus one.
    pub wanted_host: AtomicU32,
    pub news: AtomicU64,
    pub contact: [AtomicU64; size_of::<Contact>() / 8],
}

/// The counters through which a sender and a receiver share the copying of one message.
#[derive(Default)]
#[repr(C)]
pub struct CopyCounters {
    /// Which chunks either end has taken on.
    pub claimed: AtomicU64,
    /// The bytes that the sender has had the kernel copy.
    pub copied: AtomicU64,
    /// Not zero if some bytes could not be copied.
    pub failed: AtomicU32,
}

#[derive(Clone, Copy)]
struct Offsets {
    ring_lines: usize,
    ring_stride: usize,
    rings: usize,
    pools: usize,
    logbooks: usize,
    heap: usize,
}

impl Offsets {
    fn new(size: usize) -> Self {
        let ring_lines = (RING_BUDGET / size_of::<Line>() / size.next_power_of_two())
            .clamp(MIN_LINES, MAX_LINES);
        let ring_stride = size_of::<Control>() + ring_lines * size_of::<Line>();
        let rings = size_of::<Preamble>() + size * size_of::<Slot>();
        let pools = (rings + size * size * ring_stride).next_multiple_of(ALIGNMENT) + CELL_SHIFT;
        let logbooks = (pools + size * CELLS * CELL_BYTES).next_multiple_of(ALIGNMENT);
        Self {
            ring_lines,
            ring_stride,
            rings,
            pools,
            logbooks,
            heap: logbooks + size * LOGBOOK_BYTES,
        }
    }
}

/// A mapping of everything before the heap.
pub(crate) struct Segment {
    pub file: File,
    pub size: usize,
    map: MmapRaw,
    offsets: Offsets,
}

impl Segment {
    /// The bytes that a job of `size` ranks needs before its heap.
    pub fn fixed_bytes(size: usize) -> u64 {
        Offsets::new(size).heap as u64
    }

    /// Lays a job out in an empty memfd of `len` bytes.
    pub fn format(file: File, size: usize, len: u64) -> Result<Self> {
        let segment = Self::map(file, size)?;
        let preamble = segment.preamble();
        preamble.magic.store(MAGIC, Relaxed);
        preamble.size.store(size as u32, Relaxed);
        preamble.heap_top.store(Self::fixed_bytes(size), Relaxed);
        preamble.heap_end.store(len, Relaxed);
        Ok(segment)
    }

    /// Maps a job that the launcher has laid out for `size` ranks.
    pub fn open(file: File, size: usize) -> Result<Self> {
        let segment = Self::map(file, size)?;
        let preamble = segment.preamble();
        if preamble.magic.load(Relaxed) != MAGIC || preamble.size.load(Relaxed) as usize != size {
            return Err(Error::Join(
                "the launcher is from another version of Transom than the library",
            ));
        }
        Ok(segment)
    }

    /// Maps a job of whatever size.
    pub fn open_any(file: File) -> Result<Self> {
        let mut size = [0; size_of::<u32>()];
        file.read_exact_at(&mut size, offset_of!(Preamble, size) as u64)
            .map_err(Error::trying_to("read the job's memory"))?;
        Self::open(file, (u32::from_ne_bytes(size) as usize).min(MAX_RANKS))
    }

    fn map(file: File, size: usize) -> Result<Self> {
        let offsets = Offsets::new(size);
        let map = MmapOptions::new()
            .len(offsets.heap)
            .map_raw(&file)
            .map_err(Error::trying_to("map the job's memory"))?;
        Ok(Self { file, size, map, offsets })
    }

    #[inline]
    pub fn preamble(&self) -> &Preamble {
        // SAFETY: the mapping starts with the preamble, which holds only atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    #[inline]
    pub fn slot(&self, process: Process) -> &Slot {
        // SAFETY: `size` aligned slots follow the preamble, and they hold only atomics.
        let slots: &[Slot] = unsafe { self.slice(size_of::<Preamble>(), self.size) };
        &slots[process.index()]
    }

    pub fn ring(&self, from: Process, to: Process) -> Ring<'_> {
        assert!(from.index() < self.size && to.index() < self.size);
        let start =
            self.offsets.rings + (to.index() * self.size + from.index()) * self.offsets.ring_stride;
        // SAFETY: `Offsets` leaves an aligned control block and its lines here; both hold only atomics.
        unsafe {
            let lines = self.slice(start + size_of::<Control>(), self.offsets.ring_lines);
            Ring { control: &self.slice(start, 1)[0], lines }
        }
    }

    /// The first of the `CELL_BYTES` bytes of one of `owner`'s cells.
    pub fn cell(&self, owner: Process, cell: usize) -> *mut u8 {
        assert!(owner.index() < self.size && cell < CELLS);
        self.map
            .as_mut_ptr()
            .wrapping_add(self.offsets.pools + (owner.index() * CELLS + cell) * CELL_BYTES)
    }

    /// The first of the `LOGBOOK_BYTES` bytes of `owner`'s logbook.
    pub fn logbook(&self, owner: Process) -> *const u8 {
        assert!(owner.index() < self.size);
        self.map.as_ptr().wrapping_add(self.offsets.logbooks + owner.index() * LOGBOOK_BYTES)
    }

    /// # Safety
    /// `count` aligned values of `T`, which holds only atomics, lie at `offset`.
    #[inline]
    unsafe fn slice<T>(&self, offset: usize, count: usize) -> &[T] {
        // SAFETY: the caller's promise; the mapping lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(offset).cast(), count) }
    }
}
