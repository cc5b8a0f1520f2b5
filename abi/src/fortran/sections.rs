//! Array sections such as `a(1:n:2, :)`, which the modules pass by descriptor (section 19.1.12).
//!
//! A count and a datatype describe a section as if its elements lay side by side. Where they
//! describe the whole buffer, the three become one datatype, and nothing is copied.

use std::ptr::with_exposed_provenance;

use smallvec::SmallVec;
use transom_datatype::{Constructor, Primitive};

use super::descriptors::{CDimension, Descriptor, Dimension, c_descriptor, has_c_form};
use super::sentinels::f08_choice;
use crate::prelude::*;

/// The number of elements along an axis, and the bytes from each to the next.
type Axis = (usize, isize);

#[derive(Clone, Copy)]
pub struct Section<'a> {
    base: usize,
    element_bytes: usize,
    /// The bytes that a stride of one stands for in `dimensions`.
    unit: isize,
    /// One of the two is empty.
    dimensions: &'a [Dimension],
    c_dimensions: &'a [CDimension],
}

#[inline(always)]
pub unsafe fn section<'a>(place: usize) -> Section<'a> {
    // SAFETY: the caller's promise that this is a descriptor, which lasts for the call.
    unsafe {
        if has_c_form(place) {
            let (descriptor, c_dimensions) = c_descriptor(place);
            let (base, element_bytes) = (descriptor.base, descriptor.element_bytes);
            return Section { base, element_bytes, unit: 1, dimensions: &[], c_dimensions };
        }
        let descriptor = with_exposed_provenance::<Descriptor>(place);
        let Descriptor { base, element_bytes, rank, span, .. } = *descriptor;
        let dimensions = std::slice::from_raw_parts(descriptor.add(1).cast(), rank.into());
        let unit = if span == 0 { element_bytes as isize } else { span };
        Section { base, element_bytes, unit, dimensions, c_dimensions: &[] }
    }
}

impl Section<'_> {
    /// The C address of its first element.
    #[inline(always)]
    pub fn start(self) -> usize {
        f08_choice(self.base)
    }

    /// The last axis of an assumed-size array has no length, and counts as empty.
    #[inline]
    fn axes(self) -> impl Iterator<Item = Axis> {
        let own = |it: &Dimension| (it.upper - it.lower + 1, it.stride);
        let all = self
            .dimensions
            .iter()
            .map(own)
            .chain(self.c_dimensions.iter().map(|it| (it.extent, it.stride_bytes)));
        all.map(move |(len, stride)| (len.max(0) as usize, stride * self.unit))
    }

    #[inline]
    pub fn is_contiguous(self) -> bool {
        let mut bytes = self.element_bytes;
        let mut has_gaps = false;
        for (len, stride) in self.axes() {
            has_gaps |= len != 1 && stride != bytes as isize;
            bytes *= len;
        }
        !has_gaps || bytes == 0
    }

    /// Its address, for a call that keeps using the memory as it lies.
    pub fn contiguous(self, name: &str) -> Result<usize> {
        if !self.is_contiguous() {
            bail!(
                Buffer,
                "`{name}` is an array section with gaps, and this call needs a contiguous one"
            );
        }
        Ok(self.start())
    }

    fn bytes(self) -> usize {
        self.axes().map(|(len, _)| len).product::<usize>() * self.element_bytes
    }

    /// The whole section, given the type of one element.
    fn datatype(self, element: Datatype) -> Result<Datatype> {
        let repeat = |old, (count, stride)| {
            Datatype::build(Constructor::Hvector { count, len: 1, stride, old })
        };
        Ok(self.axes().try_fold(element, repeat)?)
    }

    /// Its bytes, in the order of its elements. The array must outlast the buffer.
    pub unsafe fn buffer(self) -> Result<Buffer> {
        let (count, old) = (self.element_bytes, Datatype::of(Primitive::Byte));
        let datatype = self.datatype(Datatype::build(Constructor::Contiguous { count, old })?)?;
        // SAFETY: the type covers exactly the section's elements.
        Ok(unsafe { Buffer::new(self.base, 1, datatype) }.located()?)
    }

    /// One datatype for `count` items of `item`, laid over the elements.
    fn overlay(self, count: usize, item: Datatype) -> Result<Datatype> {
        let (span, element_bytes, bytes) = (item.span(count)?, self.element_bytes, self.bytes());
        if span.start < 0 || span.end as usize > bytes {
            bail!(
                Buffer,
                "the count and datatype describe bytes {span:?}, but the array section has {bytes}"
            );
        }
        let extent = item.extent();
        let is_inside_extent =
            item.true_lower_bound() >= 0 && item.true_lower_bound() + item.true_extent() <= extent;
        if is_inside_extent
            && extent > 0
            && element_bytes.is_multiple_of(extent as usize)
            && count * extent as usize == bytes
        {
            let count = element_bytes / extent as usize;
            return self.datatype(Datatype::build(Constructor::Contiguous { count, old: item })?);
        }
        self.overlay_scalars(count, &item)
    }

    /// The same for any count and type, at the cost of an entry for each scalar.
    fn overlay_scalars(self, count: usize, item: &Datatype) -> Result<Datatype> {
        let (axes, element_bytes): (SmallVec<[Axis; 4]>, _) =
            (self.axes().collect(), self.element_bytes);
        let (mut displacements, mut types) = (Vec::new(), Vec::new());
        let (mut position, end) = (0, item.checked_len(count)?);
        let mut scalars =
            item.signature(0).flat_map(|(scalar, times)| std::iter::repeat_n(scalar, times));
        while position < end
            && let Some(scalar) = scalars.next()
        {
            let offset = item.layout().offset_of(position) as usize;
            let (mut index, within) = (offset / element_bytes, offset % element_bytes);
            if within + scalar.size() > element_bytes {
                bail!(
                    Type,
                    "a {scalar} of the datatype straddles two elements of the array section"
                );
            }
            let along = |&(len, stride): &Axis| {
                let step = (index % len) as isize * stride;
                index /= len;
                step
            };
            displacements.push(axes.iter().map(along).sum::<isize>() + within as isize);
            types.push(Datatype::of(scalar));
            position += scalar.size();
        }
        let (lens, displacements) = (vec![1; types.len()].into(), displacements.into());
        Ok(Datatype::build(Constructor::Struct { lens, displacements, types: types.into() })?)
    }
}

/// The C arguments for a section with its count and datatype.
pub struct Typed<C> {
    pub address: usize,
    pub count: C,
    pub datatype: usize,
    is_temporary: bool,
}

impl<C: Copy + From<i32> + Into<i64>> Typed<C> {
    #[inline]
    pub unsafe fn new(place: usize, count: C, datatype: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        let section = unsafe { section(place) };
        let address = section.start();
        if section.is_contiguous() || count.into() <= 0 {
            return Ok(Typed { address, count, datatype, is_temporary: false });
        }
        let datatype = temporary_type(section, count.into() as usize, Handle::from_word(datatype))?;
        Ok(Typed { address, count: 1.into(), datatype: datatype.word(), is_temporary: true })
    }
}

#[inline(never)]
fn temporary_type(section: Section, count: usize, item: Handle<Type>) -> Result<Handle<Type>> {
    Type::handle_for(&section.overlay(count, item.get()?.committed()?)?)
}

impl<C> Drop for Typed<C> {
    /// An operation that is still under way has its own reference to the type.
    #[inline]
    fn drop(&mut self) {
        if self.is_temporary {
            drop(Handle::<Type>::from_word(self.datatype).remove());
        }
    }
}
