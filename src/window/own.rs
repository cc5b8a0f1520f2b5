//! This rank's part of a window as the origin's buffer, so that data moves from window to window.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use transom_comm::bail;
use transom_datatype::Buffer;

use super::{Epoch, unit};
use crate::buffer::Lease;
use crate::buffer::sealed::{SealedBuffer, Writable};
use crate::{Buffers, Destination, Element, Result, Source};

/// Some of this rank's elements of a window, as a buffer to put from or get into. See [`Epoch::own`].
#[derive(Clone, Copy, Debug)]
pub struct Own<'epoch, T> {
    address: usize,
    len: usize,
    of: PhantomData<&'epoch [T]>,
}

impl<T: Element, Mode> Epoch<'_, T, Mode> {
    /// The elements of this rank at `indices`. With a datatype over them they can be a face of a block.
    ///
    /// ```no_run
    /// # fn f(window: &mut transom::Window<f64>, right: usize) -> transom::Result<()> {
    /// window.fence(|epoch| epoch.put(epoch.own(90..100)?, right, 0))
    /// # }
    /// ```
    #[inline]
    pub fn own(&self, indices: impl RangeBounds<usize>) -> Result<Own<'_, T>> {
        let part = self.window.raw.local();
        let len = part.len / unit::<T>();
        let start = match indices.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match indices.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            bail!(
                RmaRange,
                "there are no elements {start}..{end} among this rank's {len} in the window"
            );
        }
        Ok(Own { address: part.address + start * unit::<T>(), len: end - start, of: PhantomData })
    }
}

impl<T> SealedBuffer for Own<'_, T> {}
impl<T> Writable for Own<'_, T> {}

impl<T: Element> Buffers for Own<'_, T> {
    /// Other ranks may be writing, so there is no slice.
    type Slices<'a>
        = ()
    where
        Self: 'a;

    fn slices(&mut self) {}
}

impl<T: Element> Source for Own<'_, T> {
    type Element = T;

    #[inline]
    fn lend(&mut self, _: Lease) -> Buffer {
        // SAFETY: the elements are in the window, of which no slice exists while the epoch borrows it.
        unsafe { Buffer::new(self.address, self.len, T::datatype().into_raw()) }
    }
}

impl<T: Element> Destination for Own<'_, T> {}
