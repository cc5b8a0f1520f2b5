//! The slab that turns a 32-bit handle into an object.
//!
//! The handle of an object that a program made is `11`, an 8-bit generation and a 22-bit index.
//! No predefined handle of any face begins with `11`; those lie in the first chunk, placed by
//! their low byte. A slot holds its object's whole handle, so one comparison rejects a null, stale
//! or foreign handle. Chunks are never moved or freed.
//!
//! Cost: a look-up is two loads and takes no lock. Inserting and removing take the table's.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use transom_transport::Lock;

const MADE: u32 = 0b11 << 30;
const INDEX_BITS: u32 = 22;
const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;
const CHUNK: usize = 256;
const CHUNKS: usize = (1 << INDEX_BITS) / CHUNK;
/// The last chunk stays unused, so that no handle which leads to a slot is `VACANT`.
pub const CAPACITY: usize = (CHUNKS - 2) * CHUNK;
const VACANT: u32 = u32::MAX;

/// A handle that looks as if a program had made it, for an object that is placed like a predefined one.
pub const fn reserved(number: u8) -> u32 {
    MADE | number as u32
}

#[inline]
pub fn is_predefined(handle: u32) -> bool {
    index(handle) < CHUNK
}

#[inline]
fn index(handle: u32) -> usize {
    // MPICH numbers its pair types from 0 again, under the top bit.
    (if handle >= MADE { handle & INDEX_MASK } else { (handle ^ (handle >> 31 << 7)) & 0xff })
        as usize
}

pub struct Slot<T> {
    handle: AtomicU32,
    /// While the slot is on the free list: the list's rest.
    next_free: AtomicU32,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: `value` is written only while the slot is vacant, by the holder of the table's lock.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    #[inline]
    pub fn handle(&self) -> u32 {
        self.handle.load(Ordering::Relaxed)
    }

    /// # Safety
    /// The slot is occupied, and stays so while the reference lives.
    #[inline]
    pub unsafe fn value(&self) -> &T {
        // SAFETY: an occupied slot's value is initialised and not written.
        unsafe { (*self.value.get()).assume_init_ref() }
    }
}

/// All zero when empty, so that a static table takes no room in the library's file.
pub struct Table<T> {
    chunks: [AtomicPtr<Slot<T>>; CHUNKS],
    free: Lock<FreeList>,
}

struct FreeList {
    /// The next handle of the slot that was vacated last, or 0.
    head: u32,
    /// How many slots have ever been handed out.
    used: usize,
}

impl<T: Send + Sync + 'static> Table<T> {
    pub const fn new() -> Table<T> {
        let chunks = [const { AtomicPtr::new(std::ptr::null_mut()) }; CHUNKS];
        Table { chunks, free: Lock::new(FreeList { head: 0, used: 0 }) }
    }

    #[inline]
    fn slot(&self, index: usize) -> Option<&'static Slot<T>> {
        // Pairs with the Release store in `grow`.
        let chunk = self.chunks[index / CHUNK].load(Ordering::Acquire);
        // SAFETY: a chunk that is not null has CHUNK slots and is never freed.
        (!chunk.is_null()).then(|| unsafe { &*chunk.add(index % CHUNK) })
    }

    #[inline]
    pub fn find(&self, handle: u32) -> Option<&'static Slot<T>> {
        // Pairs with the Release store in `occupy`.
        self.slot(index(handle)).filter(|slot| slot.handle.load(Ordering::Acquire) == handle)
    }

    /// A quicker `find` that may miss a predefined object.
    #[inline(always)]
    pub fn find_made(&self, handle: u32) -> Option<&'static Slot<T>> {
        // Pairs with the Release store in `occupy`.
        self.slot((handle & INDEX_MASK) as usize)
            .filter(|it| it.handle.load(Ordering::Acquire) == handle)
    }

    /// Finds `handle` and keeps every object in its place while `visit` runs, which must be brief.
    pub fn pinned<R>(&self, handle: u32, visit: impl FnOnce(&T) -> R) -> Option<R> {
        let _lock = self.free.lock();
        // SAFETY: the slot is occupied, and vacating it takes the lock.
        self.find(handle).map(|slot| visit(unsafe { slot.value() }))
    }

    /// Changes the object of `handle`, if there is one.
    ///
    /// # Safety
    /// Nobody else uses the object meanwhile.
    pub unsafe fn change(&self, handle: u32, change: impl FnOnce(&mut T)) {
        if let Some(slot) = self.find(handle) {
            // SAFETY: the slot is occupied, and the caller has it alone.
            change(unsafe { (*slot.value.get()).assume_init_mut() });
        }
    }

    /// Gives `None` if the table is full. A slot's first handle has the generation `first`.
    #[inline(always)]
    pub fn insert(&self, value: T, first: u8) -> Option<&'static Slot<T>> {
        let mut free = self.free.lock();
        let handle = match free.head {
            0 if free.used == CAPACITY => return None,
            0 => {
                free.used += 1;
                MADE | u32::from(first) << INDEX_BITS | (CHUNK + free.used - 1) as u32
            }
            recycled => recycled,
        };
        let slot = self.occupy(handle, value, &mut free);
        free.head = slot.next_free.load(Ordering::Relaxed);
        Some(slot)
    }

    /// Places a predefined object, unless it is there already.
    pub fn predefine(&self, handle: u32, value: T) {
        assert!(is_predefined(handle));
        let mut free = self.free.lock();
        if self.slot(index(handle)).is_none_or(|slot| slot.handle() == VACANT) {
            self.occupy(handle, value, &mut free);
        }
    }

    #[inline]
    fn occupy(&self, handle: u32, value: T, _locked: &mut FreeList) -> &'static Slot<T> {
        let slot = self.slot(index(handle)).unwrap_or_else(|| self.grow(index(handle)));
        // SAFETY: the slot is vacant, so nobody reads it, and we hold the lock.
        unsafe { (*slot.value.get()).write(value) };
        // Pairs with the Acquire load in `find`.
        slot.handle.store(handle, Ordering::Release);
        slot
    }

    #[cold]
    fn grow(&self, index: usize) -> &'static Slot<T> {
        let vacant = |_| Slot {
            handle: AtomicU32::new(VACANT),
            next_free: AtomicU32::new(0),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        };
        let chunk: &'static [Slot<T>] = (0..CHUNK).map(vacant).collect::<Vec<_>>().leak();
        // Pairs with the Acquire load in `slot`.
        self.chunks[index / CHUNK].store(chunk.as_ptr().cast_mut(), Ordering::Release);
        &chunk[index % CHUNK]
    }

    /// Takes the object out. Of several threads that try, one gets it.
    #[inline(always)]
    pub fn remove(&self, handle: u32) -> Option<T> {
        let mut free = self.free.lock();
        let slot = self.find(handle)?;
        slot.handle.store(VACANT, Ordering::Relaxed);
        if !is_predefined(handle) {
            slot.next_free.store(free.head, Ordering::Relaxed);
            free.head = MADE | handle.wrapping_add(1 << INDEX_BITS);
        }
        // SAFETY: the slot was occupied, and now that it is vacant nobody else takes its value.
        Some(unsafe { (*slot.value.get()).assume_init_read() })
    }
}
