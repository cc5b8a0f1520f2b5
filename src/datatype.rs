//! Patterns of elements within a slice.

use std::fmt;
use std::marker::PhantomData;
use std::ptr;

use transom_comm::bail;
use transom_datatype::{self as raw, TypeError};

use crate::{Distributed, Element, Order, Result, Source, View};

/// A pattern of elements within a slice of `T`, such as a column or a face of an array.
///
/// Start from [`Element::datatype`], and apply the result with [`over`](Self::over):
///
/// ```
/// use transom::Element;
///
/// let matrix = [[1, 2, 3], [4, 5, 6]];
/// let column = i32::datatype().vector(2, 1, 3)?;
/// let mut copy = [0; 2];
/// let packed = transom::pack(column.over(&matrix.as_flattened()[1..])?);
/// transom::unpack(&packed, &mut copy)?;
/// assert_eq!(copy, [2, 5]);
/// # Ok::<(), transom::Error>(())
/// ```
///
/// An *item* is one instance of a datatype. Nothing is counted in bytes, so a pattern never
/// reaches padding. It needs no commit, and clones are cheap.
pub struct Datatype<T> {
    raw: raw::Datatype,
    of: PhantomData<fn(T) -> T>,
}

impl<T> Datatype<T> {
    /// Every byte of `raw` must be data, not padding, when it is laid over a slice of `T`; and
    /// its extent a multiple of the size of `T`.
    #[inline]
    pub(crate) fn from_raw(raw: raw::Datatype) -> Self {
        Datatype { raw, of: PhantomData }
    }

    #[inline]
    pub(crate) fn raw(&self) -> &raw::Datatype {
        &self.raw
    }

    #[inline]
    pub(crate) fn into_raw(self) -> raw::Datatype {
        self.raw
    }
}

impl<T: Element> Datatype<T> {
    fn built(raw: std::result::Result<raw::Datatype, TypeError>) -> Result<Self> {
        Ok(Self::from_raw(raw?))
    }

    fn bytes(elements: isize) -> Result<isize> {
        Ok(elements.checked_mul(size_of::<T>() as isize).ok_or(TypeError::Overflow)?)
    }

    fn elements(bytes: isize) -> isize {
        bytes / size_of::<T>().max(1) as isize
    }

    /// One field of a `T`, with the extent of a whole `T`: `Datatype::field(|p: &Particle| &p.id)`.
    pub fn field<F: Element>(select: impl FnOnce(&T) -> &F) -> Result<Self> {
        let whole = T::zeroed();
        let offset =
            ptr::from_ref(select(&whole)).addr().wrapping_sub(ptr::from_ref(&whole).addr());
        if offset.saturating_add(size_of::<F>()) > size_of::<T>() {
            bail!(Type, "the closure must return a field of its argument");
        }
        let placed = F::datatype().raw.hindexed_block(1, &[offset as isize])?;
        Self::built(placed.resized(0, size_of::<T>() as isize))
    }

    /// `count` items in a row.
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        Self::built(self.raw.contiguous(count))
    }

    /// `count` blocks of `len` items, whose starts are `stride` items apart.
    pub fn vector(&self, count: usize, len: usize, stride: isize) -> Result<Self> {
        Self::built(self.raw.vector(count, len, stride))
    }

    /// Like [`vector`](Self::vector), with a stride that counts elements.
    pub fn hvector(&self, count: usize, len: usize, stride: isize) -> Result<Self> {
        Self::built(self.raw.hvector(count, len, Self::bytes(stride)?))
    }

    /// Blocks of the given lengths, whose starts count items.
    pub fn indexed(&self, lens: &[usize], starts: &[isize]) -> Result<Self> {
        Self::built(self.raw.indexed(lens, starts))
    }

    /// Blocks of `len` items, whose starts count items.
    pub fn indexed_block(&self, len: usize, starts: &[isize]) -> Result<Self> {
        Self::built(self.raw.indexed_block(len, starts))
    }

    /// Different patterns one after the other, each from a start that counts elements.
    pub fn structure(parts: &[(isize, &Datatype<T>)]) -> Result<Self> {
        let starts: Vec<isize> =
            parts.iter().map(|part| Self::bytes(part.0)).collect::<Result<_>>()?;
        let types: Vec<_> = parts.iter().map(|part| part.1.raw.clone()).collect();
        Self::built(raw::Datatype::structure(&vec![1; parts.len()], &starts, &types))
    }

    /// The box of `subsizes` from `starts` on, in an array of `sizes`. Its extent is the array's.
    pub fn subarray(
        &self,
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
    ) -> Result<Self> {
        Self::built(self.raw.subarray(sizes, subsizes, starts, order))
    }

    /// The share of `rank`, among `size` ranks, in an array that is dealt out as `axes` say.
    pub fn darray(
        &self,
        size: usize,
        rank: usize,
        axes: &[Distributed],
        order: Order,
    ) -> Result<Self> {
        Self::built(self.raw.darray(size, rank, axes, order))
    }

    /// The same pattern, with items `extent` elements apart.
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Self> {
        Self::built(self.raw.resized(Self::bytes(lower_bound)?, Self::bytes(extent)?))
    }

    /// Bytes of data in one item.
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// The element at which an item begins.
    pub fn lower_bound(&self) -> isize {
        Self::elements(self.raw.lower_bound())
    }

    /// The distance from one item to the next, in elements.
    pub fn extent(&self) -> isize {
        Self::elements(self.raw.extent())
    }

    /// One item at the start of `buffer`. It fails if the item does not lie within the buffer.
    pub fn over<B: Source<Element = T>>(&self, buffer: B) -> Result<View<B>> {
        View::new(buffer, 1, self)
    }
}

impl<T> Clone for Datatype<T> {
    fn clone(&self) -> Self {
        Self::from_raw(self.raw.clone())
    }
}

impl<T> fmt::Debug for Datatype<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
