//! The heap: memory that one rank allocates and any other can map.
//!
//! It is the rest of the job's memfd, so no descriptor changes hands. A block
//! ends in a count of its holders, and the last of them gives its pages back.
//!
//! Cost: a system call or two per allocation, mapping and drop. So that small windows need none, a
//! process keeps the last few small blocks mapped, and their allocator uses them again.

use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};
use nix::fcntl::{FallocateFlags, fallocate};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::extents::Extents;
use crate::segment::{ALIGNMENT, Segment};
use crate::{Doorbell, Error, Host, Result, locked};

const MOST_SPARES: usize = 8;

/// Names a block of shared memory to the other ranks of the job.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct SharedId {
    pub(crate) offset: u64,
    len: u64,
}

impl SharedId {
    fn holders_offset(self) -> usize {
        (self.len as usize).next_multiple_of(size_of::<u64>())
    }

    fn mapped_bytes(self) -> usize {
        (self.holders_offset() + size_of::<u64>()).next_multiple_of(ALIGNMENT)
    }

    fn is_small(self) -> bool {
        self.mapped_bytes() == ALIGNMENT
    }
}

/// A type that several processes may use through shared references.
///
/// # Safety
/// It consists of atomics and padding alone, and every bit pattern is valid.
pub unsafe trait Shareable: Sync {}

macro_rules! shareable {
    ($($atomic:ty),*) => {$(
        // SAFETY: an atomic integer.
        unsafe impl Shareable for $atomic {}
    )*};
}
shareable!(AtomicU8, AtomicU32, AtomicI32, AtomicU64, AtomicI64, AtomicUsize, Doorbell);
// SAFETY: `T` and padding.
unsafe impl<T: Shareable + Send> Shareable for CachePadded<T> {}
// SAFETY: nothing but `T`s.
unsafe impl<T: Shareable, const N: usize> Shareable for [T; N] {}

/// A mapped block of the heap. It is page-aligned, starts as zeroes, and lasts until its last holder drops it.
pub struct SharedMemory {
    host: &'static Host,
    id: SharedId,
    map: ManuallyDrop<MmapRaw>,
    /// A forked child has the mapping too, but is not counted among the holders.
    holder: u32,
    is_own: bool,
}

/// The mapping of a small block that this process has dropped.
pub(crate) struct Spare {
    id: SharedId,
    map: MmapRaw,
    /// This process has allocated it, and still counts among its holders.
    is_own: bool,
}

impl Host {
    /// Refuses a length that the host could never fill.
    pub fn check_memory(&self, len: usize) -> Result<()> {
        let system = nix::sys::sysinfo::sysinfo()
            .map_err(Error::trying_to("read the host's memory size"))?;
        let total = system.ram_total() + system.swap_total();
        if len as u64 > total {
            return Err(Error::TooLarge { wanted: len, total });
        }
        Ok(())
    }

    /// Allocates `len` bytes. Pages take memory when first touched.
    pub fn allocate(&'static self, len: usize) -> Result<SharedMemory> {
        // Pairs with the AcqRel subtraction in `let_go`.
        let is_free =
            |it: &Spare| it.id.len == len as u64 && holders(&it.map, it.id).load(Acquire) == 1;
        if let Some(Spare { id, map, .. }) = self.take_spare(|it| it.is_own && is_free(it)) {
            // SAFETY: the block has that many bytes, and no other holder.
            unsafe { map.as_mut_ptr().write_bytes(0, len) };
            return Ok(self.hold(id, map, true));
        }
        self.check_memory(len)?;
        let preamble = self.segment.preamble();
        let mut id = SharedId { offset: 0, len: len as u64 };
        let (bytes, end) = (id.mapped_bytes() as u64, preamble.heap_end.load(Relaxed));
        id.offset = self.extents().take(bytes, end).ok_or(Error::FileSizeLimit(end))?;
        let give_back = |_: &Error| self.extents().give_back(id.offset..id.offset + bytes);
        let map = self.map_block(id).inspect_err(give_back)?;
        holders(&map, id).store(1, Relaxed);
        Ok(self.hold(id, map, true))
    }

    /// Maps a block that some rank still holds.
    pub fn map(&'static self, id: SharedId) -> Result<SharedMemory> {
        let top = self.segment.preamble().heap_top.load(Relaxed);
        if !(Segment::fixed_bytes(self.segment.size)..top).contains(&id.offset)
            || id.len >= top - id.offset
        {
            return Err(Error::Freed);
        }
        let spare = self.take_spare(|it| !it.is_own && it.id.offset == id.offset && id.is_small());
        let map = spare.map_or_else(|| self.map_block(id), |spare| Ok(spare.map))?;
        let held = holders(&map, id)
            .fetch_update(Relaxed, Relaxed, |count| (count > 0).then_some(count + 1));
        held.map_err(|_| Error::Freed)?;
        Ok(self.hold(id, map, false))
    }

    fn hold(&'static self, id: SharedId, map: MmapRaw, is_own: bool) -> SharedMemory {
        let (map, holder) = (ManuallyDrop::new(map), std::process::id());
        SharedMemory { host: self, id, map, holder, is_own }
    }

    fn take_spare(&self, is_wanted: impl Fn(&Spare) -> bool) -> Option<Spare> {
        let mut spares = locked(&self.spares);
        spares.iter().rposition(is_wanted).map(|index| spares.remove(index))
    }

    fn keep_spare(&self, spare: Spare) {
        let mut spares = locked(&self.spares);
        spares.push(spare);
        if spares.len() > MOST_SPARES
            && let Spare { id, map, is_own: true } = spares.remove(0)
        {
            self.let_go(id, &map);
        }
    }

    fn let_go(&self, id: SharedId, map: &MmapRaw) {
        // Pairs with itself: the last holder comes after every other holder's accesses.
        if holders(map, id).fetch_sub(1, AcqRel) != 1 {
            return;
        }
        let (start, bytes) = (id.offset, id.mapped_bytes() as u64);
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        if fallocate(&self.segment.file, punch, start as i64, bytes as i64).is_ok() {
            self.extents().give_back(start..start + bytes);
        }
    }

    fn extents(&self) -> Extents<'_> {
        let preamble = self.segment.preamble();
        Extents::lock(&preamble.holes, &preamble.heap_top, self.me())
    }

    fn map_block(&self, id: SharedId) -> Result<MmapRaw> {
        let map =
            MmapOptions::new().offset(id.offset).len(id.mapped_bytes()).map_raw(&self.segment.file);
        map.map_err(Error::trying_to("map shared memory"))
    }
}

fn holders(map: &MmapRaw, id: SharedId) -> &AtomicU64 {
    // SAFETY: `mapped_bytes` leaves an aligned word here, beyond what the block lends out.
    unsafe { AtomicU64::from_ptr(map.as_mut_ptr().add(id.holders_offset()).cast()) }
}

impl SharedMemory {
    /// What another rank passes to [`Host::map`].
    pub fn id(&self) -> SharedId {
        self.id
    }

    /// The first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    /// The bytes that were asked for.
    #[inline]
    pub fn len(&self) -> usize {
        self.id.len as usize
    }

    /// Whether no bytes were asked for.
    pub fn is_empty(&self) -> bool {
        self.id.len == 0
    }

    /// The `count` values at byte `offset`. Panics unless they are aligned and inside the block.
    #[inline]
    pub fn atomics<T: Shareable>(&self, offset: usize, count: usize) -> &[T] {
        let end = count.checked_mul(size_of::<T>()).and_then(|bytes| bytes.checked_add(offset));
        assert!(end.is_some_and(|end| end <= self.len()) && offset.is_multiple_of(align_of::<T>()));
        // SAFETY: the range is aligned and mapped as long as `self` lives, and `T` is valid whatever peers store.
        unsafe { std::slice::from_raw_parts(self.as_ptr().add(offset).cast(), count) }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let (id, map) = (self.id, unsafe { ManuallyDrop::take(&mut self.map) });
        if self.holder != std::process::id() {
            return;
        }
        if !(self.is_own && id.is_small()) {
            self.host.let_go(id, &map);
        }
        if id.is_small() {
            self.host.keep_spare(Spare { id, map, is_own: self.is_own });
        }
    }
}
