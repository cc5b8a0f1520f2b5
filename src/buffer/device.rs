//! Elements in a GPU's memory.

use std::marker::PhantomData;

use transom_comm::bail;
use transom_datatype::Buffer;

use super::sealed::{SealedBuffer, Writable};
use super::{Buffers, Destination, Lease, Source};
use crate::{Element, Result};

/// Elements that lie in a row in CUDA's device or managed memory.
///
/// A reference to it is a [`Source`], and a mutable one a [`Destination`].
#[derive(Debug)]
pub struct DeviceSlice<T> {
    buffer: Buffer,
    elements: PhantomData<T>,
}

impl<T: Element> DeviceSlice<T> {
    /// The `len` elements at `address`, which is a `CUdeviceptr`. It fails unless they lie in one
    /// allocation of a GPU's, and the job has been joined.
    ///
    /// # Safety
    /// The memory stays allocated for as long as the slice. While an operation holds the slice,
    /// nothing else writes to the memory, nor reads it if the slice is the destination.
    pub unsafe fn new(address: u64, len: usize) -> Result<DeviceSlice<T>> {
        let datatype = T::datatype().into_raw();
        let bytes = datatype.checked_len(len)?;
        // SAFETY: the caller's promise.
        let buffer = unsafe { Buffer::new(address as usize, len, datatype) }.located()?;
        if bytes > 0 && buffer.device().is_none() {
            bail!(
                Buffer,
                "the address {address:#x} is not in the memory of a GPU that the job takes"
            );
        }
        Ok(DeviceSlice { buffer, elements: PhantomData })
    }
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<T> SealedBuffer for $reference {}

        impl<T: Element> Buffers for $reference {
            /// The processor cannot touch them.
            type Slices<'a> = () where Self: 'a;

            fn slices(&mut self) -> Self::Slices<'_> {}
        }

        impl<T: Element> Source for $reference {
            type Element = T;

            fn lend(&mut self, _: Lease) -> Buffer {
                self.buffer.clone()
            }
        }
    )*};
}

references!(&DeviceSlice<T>, &mut DeviceSlice<T>);

impl<T> Writable for &mut DeviceSlice<T> {}
impl<T: Element> Destination for &mut DeviceSlice<T> {}
