//! A buffer seen through a datatype.

use transom_comm::bail;
use transom_datatype::Buffer;

use super::sealed::{SealedBuffer, Writable};
use super::{Buffers, Destination, Lease, Source};
use crate::{Datatype, Element, Result};

/// The part of a buffer that some items of a [`Datatype`] select.
#[derive(Clone, Debug)]
pub struct View<B> {
    buffer: B,
    count: usize,
    datatype: transom_datatype::Datatype,
}

/// Refuses `count` items that do not lie within `buffer`, which must be a plain run of `T`.
pub(super) fn check_within<T: Element>(
    buffer: &mut impl Source<Element = T>,
    count: usize,
    datatype: &Datatype<T>,
) -> Result<()> {
    // SAFETY: the memory is not touched.
    let whole = buffer.lend(unsafe { Lease::new() });
    if !whole.datatype().is(T::datatype().raw()) {
        bail!(Type, "the buffer has a datatype already; build one datatype from both instead");
    }
    let (span, size) = (datatype.raw().span(count)?, size_of::<T>().max(1) as isize);
    if span.start < 0 || span.end as usize > whole.count() * size_of::<T>() {
        let (first, last) = (span.start.div_euclid(size), (span.end - 1).div_euclid(size));
        bail!(
            Buffer,
            "the datatype reaches elements {first} to {last}, but the buffer has {}",
            whole.count()
        );
    }
    Ok(())
}

impl<B: Source> View<B> {
    /// `count` items from the start of `buffer`. It fails if they do not lie within the buffer.
    pub fn new(mut buffer: B, count: usize, datatype: &Datatype<B::Element>) -> Result<Self> {
        check_within(&mut buffer, count, datatype)?;
        Ok(View { buffer, count, datatype: datatype.raw().clone() })
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B> SealedBuffer for View<B> {}

impl<B: Buffers> Buffers for View<B> {
    type Slices<'a>
        = B::Slices<'a>
    where
        Self: 'a;

    fn slices(&mut self) -> Self::Slices<'_> {
        self.buffer.slices()
    }
}

impl<B: Source> Source for View<B> {
    type Element = B::Element;

    #[inline]
    fn lend(&mut self, lease: Lease) -> Buffer {
        // SAFETY: `new` saw that the items lie within the buffer, which the lease keeps valid.
        unsafe { self.buffer.lend(lease).with_items(self.count, self.datatype.clone()) }
    }
}

impl<B: Writable> Writable for View<B> {}
impl<B: Destination> Destination for View<B> {}
