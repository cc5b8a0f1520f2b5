//! Memory that other processes may be using, held by its address so that nothing frees it by accident.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{ptr, slice};

use transom_rma::{Segment, allocate_memory, free_memory};

use super::{bytes_of, unit};
use crate::{Element, Info, Result};

/// Elements that are leaked unless they are given back.
pub(super) struct Block<T> {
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
        Block { address: elements.as_mut_ptr().expose_provenance(), len, capacity, of: PhantomData }
    }

    /// Zeroed elements in memory that other ranks can map.
    pub fn shared(len: usize) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        let info = Info::from_iter([("mpi_minimum_memory_alignment", align_of::<T>().to_string())]);
        let address = allocate_memory(bytes, &info)?;
        // SAFETY: these bytes have just been allocated.
        unsafe { ptr::with_exposed_provenance_mut::<u8>(address).write_bytes(0, bytes) };
        Ok(Block { address, len, capacity: None, of: PhantomData })
    }

    pub fn segment(&self) -> Segment {
        Segment { address: self.address, len: self.len * unit::<T>(), unit: unit::<T>() }
    }

    /// # Safety
    /// No rank may access the elements any more.
    pub unsafe fn into_vec(self) -> Result<Vec<T>> {
        let start = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: these are the parts of a vector, or valid elements, and nobody else uses them.
        unsafe {
            match self.capacity {
                Some(capacity) => Ok(Vec::from_raw_parts(start, self.len, capacity)),
                None => {
                    let copy = slice_of(self.segment()).to_vec();
                    free_memory(self.address).map(|()| copy)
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
            None => free_memory(self.address),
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
