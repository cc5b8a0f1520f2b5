//! Numbers and handles. The types here stand in for an argument, and store its result when dropped.

use std::marker::PhantomData;
use std::ptr::{from_mut, with_exposed_provenance, with_exposed_provenance_mut};

use smallvec::SmallVec;

use super::sentinels;
use crate::prelude::*;

#[inline(always)]
pub unsafe fn int(place: usize) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { with_exposed_provenance::<i32>(place).read_unaligned() }
}

#[inline(always)]
pub unsafe fn long(place: usize) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { with_exposed_provenance::<i64>(place).read_unaligned() }
}

#[inline(always)]
pub unsafe fn handle<K: Kind>(place: usize) -> Handle<K> {
    // SAFETY: the caller's promise.
    Handle::from_fortran(unsafe { int(place) })
}

/// A handle as C passes it.
#[inline(always)]
pub unsafe fn word<K: Kind>(place: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { handle::<K>(place) }.word()
}

/// Stores a result, unless its optional argument is absent.
#[inline(always)]
pub unsafe fn give<T>(place: usize, value: T) {
    if place != 0 {
        // SAFETY: the caller's promise.
        unsafe { with_exposed_provenance_mut::<T>(place).write_unaligned(value) }
    }
}

#[inline(always)]
pub unsafe fn blame<K: Kind>(place: usize) -> Blame
where
    Handle<K>: Into<Blame>,
{
    // SAFETY: the caller's promise.
    unsafe { handle::<K>(place) }.into()
}

/// Stores a handle only if it has changed, since the variable may be a constant or another thread's.
#[inline(always)]
unsafe fn update<K: Kind>(place: usize, old: Handle<K>, word: usize) {
    let new = Handle::from_word(word);
    if new != old {
        // SAFETY: the caller's promise.
        unsafe { give(place, new.to_fortran()) }
    }
}

/// A handle that a call may change, widened to what C has. Both machines are little-endian.
pub struct HandlePlace<K: Kind> {
    place: usize,
    old: Handle<K>,
    word: usize,
}

impl<K: Kind> HandlePlace<K> {
    #[inline(always)]
    pub unsafe fn new(place: usize) -> Self {
        // SAFETY: the caller's promise.
        let old = unsafe { handle(place) };
        HandlePlace { place, old, word: old.word() }
    }

    #[inline(always)]
    pub fn address(&mut self) -> usize {
        from_mut(&mut self.word).expose_provenance()
    }
}

impl<K: Kind> Drop for HandlePlace<K> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { update(self.place, self.old, self.word) }
    }
}

/// An array of handles. Only MPICH's face needs no wider copy.
pub struct HandleList<K: Kind> {
    place: usize,
    words: SmallVec<[usize; 16]>,
    of: PhantomData<K>,
}

impl<K: Kind> HandleList<K> {
    pub unsafe fn new(place: usize, count: impl TryInto<usize>) -> Self {
        let count = if Face::current() == Face::Mpich { 0 } else { count.try_into().unwrap_or(0) };
        // SAFETY: the caller's promise.
        let words = (0..count).map(|index| unsafe { word::<K>(place + 4 * index) }).collect();
        HandleList { place, words, of: PhantomData }
    }

    pub fn address(&mut self) -> usize {
        let words = self.words.as_mut_ptr().expose_provenance();
        Face::pick(words, self.place, words)
    }
}

impl<K: Kind> Drop for HandleList<K> {
    fn drop(&mut self) {
        for (place, &word) in (self.place..).step_by(4).zip(&self.words) {
            // SAFETY: the promise of `new`.
            unsafe { update(place, handle::<K>(place), word) }
        }
    }
}

/// The number of datatypes that `MPI_Alltoallw` has for `buffer`.
pub unsafe fn peers(comm: usize, buffer: usize) -> usize {
    // SAFETY: the caller's promise.
    let comm = unsafe { handle::<Comm>(comm) }.find();
    comm.filter(|_| buffer != mpi::IN_PLACE.size()).map_or(0, |comm| comm.peers().size())
}

/// The numbers of sources and of destinations. If there are none to be had, the C entry says why.
pub unsafe fn degrees(comm: usize) -> [usize; 2] {
    // SAFETY: the caller's promise.
    let comm = unsafe { handle::<Comm>(comm) }.find();
    let degrees = |comm: Ref<Comm>| {
        comm.neighborhood().ok().map(|around| [around.sources.len(), around.destinations.len()])
    };
    comm.and_then(degrees).unwrap_or_default()
}

/// Positions in an array of requests, which Fortran counts from one.
pub struct Indices {
    place: usize,
    /// Where the call stores their number, if there may be several.
    count: Option<usize>,
}

impl Indices {
    pub unsafe fn one(place: usize) -> Indices {
        // SAFETY: the caller's promise.
        unsafe { give(place, mpi::UNDEFINED.get()) };
        Indices { place, count: None }
    }

    pub unsafe fn many(place: usize, count: usize) -> Indices {
        // SAFETY: the caller's promise.
        unsafe { give(count, 0_i32) };
        Indices { place, count: Some(count) }
    }

    pub fn address(&self) -> usize {
        self.place
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: the constructors' promise; the call has stored this many.
        unsafe {
            let count = self.count.map_or(1, |count| int(count).max(0) as usize);
            let places = (self.place..).step_by(4).take(count);
            places.filter(|&place| int(place) >= 0).for_each(|place| give(place, int(place) + 1));
        }
    }
}

/// The address of a detached buffer. Only `mpi_f08` has a place for it.
pub struct Detached {
    place: usize,
    address: usize,
}

impl Detached {
    pub unsafe fn new(place: usize, is_wanted: bool) -> Detached {
        Detached { place: if is_wanted { place } else { 0 }, address: 0 }
    }

    pub fn address(&mut self) -> usize {
        from_mut(&mut self.address).expose_provenance()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        let is_automatic = self.address == mpi::BUFFER_AUTOMATIC.size();
        // SAFETY: the promise of `new`.
        unsafe {
            give(self.place, if is_automatic { sentinels::automatic() } else { self.address })
        }
    }
}
