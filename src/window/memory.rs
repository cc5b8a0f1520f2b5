//! Memory that other processes may be using, held by its address so that nothing frees it by accident.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{ptr, slice};

use transom_rma::{Segment, allocate_memory, free_memory};

use super::{bytes_of, unit};
use crate::{Element, Info, Result};

/// Elements that are leaked unless they are given back.
pub(super) struct Block<T> {
    /// Where the memory was allocated.
    base: usize,
    /// Where the elements start, which is less than one element further on.
    address: usize,
    len: usize,
    /// That of the vector that they came in; `None` for shared memory.
    capacity: Option<usize>,
    of: PhantomData<T>,
}

impl<T: Element> Block<T> {
    pub fn from_vec(elements: Vec<T>) -> Self {
        let mut elements = ManuallyDrop::new(elements);
        let (len, capacity) = (elements.len(), Some(elements.capacity()));
        let base = elements.as_mut_ptr().expose_provenance();
        Block { base, address: base, len, capacity, of: PhantomData }
    }

    /// The same for a dynamic window. There every element's address is a multiple of its size, so
    /// that an origin can tell an address within an element without asking the target.
    pub fn region_from_vec(mut elements: Vec<T>) -> Self {
        if !elements.as_ptr().addr().is_multiple_of(unit::<T>()) {
            elements.reserve_exact(1);
        }
        let mut block = Block::from_vec(elements);
        block.address = block.base.next_multiple_of(unit::<T>());
        // SAFETY: if they move at all, the vector has room for one more.
        unsafe { block.shift(block.base, block.address) };
        block
    }

    /// A region of zeroed elements, in memory that other ranks can map.
    pub fn zeroed_region(len: usize) -> Result<Self> {
        let bytes = bytes_of::<T>(len.saturating_add(1))?;
        let info = Info::from_iter([("mpi_minimum_memory_alignment", align_of::<T>().to_string())]);
        let base = allocate_memory(bytes, &info)?;
        // SAFETY: these bytes have just been allocated.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(base).write_bytes(0, bytes) };
        let address = base.next_multiple_of(unit::<T>());
        Ok(Block { base, address, len, capacity: None, of: PhantomData })
    }

    /// # Safety
    /// The elements must fit in the allocation at both addresses, and nobody else may use it.
    unsafe fn shift(&self, from: usize, to: usize) {
        if from != to {
            let from = ptr::with_exposed_provenance::<T>(from);
            // SAFETY: the caller's promise. A size is a multiple of the alignment, so both are aligned.
            unsafe { from.copy_to(ptr::with_exposed_provenance_mut(to), self.len) };
        }
    }

    pub fn segment(&self) -> Segment {
        Segment { address: self.address, len: self.len * unit::<T>(), unit: unit::<T>() }
    }

    /// # Safety
    /// No rank may access the elements any more.
    pub unsafe fn into_vec(self) -> Result<Vec<T>> {
        let start = ptr::with_exposed_provenance_mut(self.base);
        // SAFETY: these are the parts of a vector, or valid elements, and nobody else uses them.
        unsafe {
            match self.capacity {
                Some(capacity) => {
                    self.shift(self.address, self.base);
                    Ok(Vec::from_raw_parts(start, self.len, capacity))
                }
                None => {
                    let copy = slice_of(self.segment()).to_vec();
                    free_memory(self.base).map(|()| copy)
                }
            }
        }
    }

    /// # Safety
    /// As for [`into_vec`](Self::into_vec).
    pub unsafe fn release(self) -> Result<()> {
        match self.capacity {
            // SAFETY: the caller's promise.
            Some(_) => unsafe { self.into_vec() }.map(drop),
            None => free_memory(self.base),
        }
    }
}

/// # Safety
/// Unless it is empty, the segment must be aligned for `T`, and nothing else may access it during `'a`.
pub(super) unsafe fn slice_of<'a, T: Element>(segment: Segment) -> &'a mut [T] {
    let start = ptr::with_exposed_provenance_mut(segment.address);
    match segment.len / unit::<T>() {
        0 => &mut [],
        // SAFETY: the caller's promise; any bytes are valid elements.
        len => unsafe { slice::from_raw_parts_mut(start, len) },
    }
}
