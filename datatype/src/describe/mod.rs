//! A datatype as it was described: a graph of constructors over primitives.
//!
//! A constructor shares its children and costs time in proportion to its own arguments.
//! The predefined types are static, so handing them around touches no counter.

mod arrays;
mod constructors;
mod fortran;
mod measure;
mod parts;
mod signature;

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

pub use arrays::{Distributed, Distribution, Order};
pub use constructors::Constructor;
use measure::Measures;
pub use signature::Signature;

use crate::error::Result;
use crate::{Layout, Primitive, TypeError, Unit};

pub(crate) struct Description {
    measures: Measures,
    /// Whether this lives in an `Arc` and not in `PREDEFINED`.
    counted: bool,
    large_counts: bool,
    constructor: Constructor,
    /// The same type map from simpler constructors, for those that have no parts of their own.
    expansion: Option<Datatype>,
    layout: OnceLock<Layout>,
}

static PREDEFINED: [Description; Primitive::ALL.len()] = {
    const fn named(primitive: Primitive) -> Description {
        Description {
            measures: Measures::of(primitive),
            counted: false,
            large_counts: false,
            constructor: Constructor::Named(primitive),
            expansion: None,
            layout: OnceLock::new(),
        }
    }
    let mut table = [const { named(Primitive::Byte) }; Primitive::ALL.len()];
    let mut index = 0;
    while index < table.len() {
        std::mem::forget(std::mem::replace(&mut table[index], named(Primitive::ALL[index])));
        index += 1;
    }
    table
};

/// An immutable description of where data lies and what it is. Clones are cheap.
pub struct Datatype(NonNull<Description>);

// SAFETY: it is a `&'static Description` or an `Arc<Description>`, and nothing in a description
// changes but its `OnceLock`.
unsafe impl Send for Datatype {}
// SAFETY: as for `Send`.
unsafe impl Sync for Datatype {}

impl Datatype {
    /// A predefined type.
    #[inline]
    pub const fn of(primitive: Primitive) -> Datatype {
        Datatype(NonNull::from_ref(&PREDEFINED[primitive as usize]))
    }

    fn share(description: Description) -> Datatype {
        let shared = Arc::into_raw(Arc::new(description));
        Datatype(NonNull::new(shared.cast_mut()).expect("an Arc is never null"))
    }

    #[inline]
    pub(crate) fn description(&self) -> &Description {
        // SAFETY: the description is static, or this handle holds a count on it.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn measures(&self) -> &Measures {
        &self.description().measures
    }

    /// Gives up this handle, and returns the description if it was the last.
    fn into_description(self) -> Option<Description> {
        let this = ManuallyDrop::new(self);
        if !this.description().counted {
            return None;
        }
        // SAFETY: a counted pointer came from `Arc::into_raw`, and `this` is never dropped.
        Arc::into_inner(unsafe { Arc::from_raw(this.0.as_ptr()) })
    }

    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.measures().size
    }

    /// Where an item begins, markers included.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.measures().lower_bound
    }

    /// The distance from one item to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.measures().extent
    }

    /// The offset of the lowest byte of data.
    #[inline]
    pub fn true_lower_bound(&self) -> isize {
        self.measures().data.start
    }

    /// The distance from the lowest byte of data to the end of the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.measures().data.end - self.measures().data.start
    }

    /// The strictest alignment among its primitives.
    pub fn alignment(&self) -> usize {
        self.measures().alignment
    }

    /// Bytes of one item in the external32 representation.
    pub fn external_size(&self) -> usize {
        self.measures().external_size
    }

    /// Scalars in one item; a value-index pair counts as two.
    pub fn elements(&self) -> usize {
        self.measures().elements
    }

    /// Whether `count` items are one run of bytes in type-map order.
    #[inline]
    pub fn is_contiguous(&self, count: usize) -> bool {
        count <= self.measures().contiguous_items
    }

    /// The packed size of `count` items, if that and their bounds can be expressed.
    #[inline]
    pub fn checked_len(&self, count: usize) -> Result<usize> {
        if count > self.measures().max_items {
            return Err(self.count_overflow(count));
        }
        Ok(count * self.size())
    }

    /// The packed size of `count` items, if they are one run that starts at their address.
    #[inline]
    pub fn plain_len(&self, count: usize) -> Option<usize> {
        let Measures { contiguous_items, max_items, data, size, .. } = self.measures();
        (count <= *contiguous_items && count <= *max_items && data.start == 0).then(|| count * size)
    }

    #[cold]
    fn count_overflow(&self, count: usize) -> TypeError {
        TypeError::CountOverflow { count, size: self.size(), extent: self.extent() }
    }

    /// The smallest range of offsets that holds all data of `count` items; `0..0` for no data.
    #[inline]
    pub fn span(&self, count: usize) -> Result<Range<isize>> {
        if self.checked_len(count)? == 0 {
            return Ok(0..0);
        }
        let (data, last) = (&self.measures().data, (count - 1) as isize * self.extent());
        Ok(data.start + last.min(0)..data.end + last.max(0))
    }

    /// The primitive that this is, if it is a named predefined type.
    #[inline]
    pub fn as_primitive(&self) -> Option<Primitive> {
        match self.description().constructor {
            Constructor::Named(primitive) => Some(primitive),
            _ => None,
        }
    }

    /// Whether it is named, a Fortran kind or a value-index pair: a type that users cannot free.
    #[inline]
    pub fn is_predefined(&self) -> bool {
        use Constructor::*;
        matches!(
            self.contents(),
            Named(_) | F90Integer { .. } | F90Real { .. } | F90Complex { .. } | ValueIndex { .. }
        )
    }

    /// The one predefined type that all its data has.
    #[inline]
    pub fn unit(&self) -> Option<Unit> {
        self.measures().unit
    }

    /// The one named type that all its data has.
    #[inline]
    pub fn sole_primitive(&self) -> Option<Primitive> {
        self.unit()?.named()
    }

    /// The constructor call that made it.
    #[inline]
    pub fn contents(&self) -> &Constructor {
        &self.description().constructor
    }

    /// The same type, noting that a large-count call made it, which its envelope has to show.
    pub fn with_large_counts(self) -> Datatype {
        let Description { measures, constructor, expansion, .. } = self.description();
        Datatype::share(Description {
            measures: measures.clone(),
            counted: true,
            large_counts: true,
            constructor: constructor.clone(),
            expansion: expansion.clone(),
            layout: OnceLock::new(),
        })
    }

    /// Whether it came from [`Datatype::with_large_counts`].
    pub fn has_large_counts(&self) -> bool {
        self.description().large_counts
    }

    /// Where its bytes lie. The first call compiles it, which is all that committing does.
    #[inline]
    pub fn layout(&self) -> &Layout {
        self.description().layout.get_or_init(|| Layout::compile(self.description()))
    }

    /// Whether both are handles of one and the same type.
    #[inline]
    pub fn is(&self, other: &Datatype) -> bool {
        self.0 == other.0
    }

    /// Frees with a list for a stack, since types may be nested to any depth.
    #[inline(never)]
    fn release(self) {
        let mut orphans = Vec::new();
        let mut next = Some(self);
        while let Some(datatype) = next {
            if let Some(mut description) = datatype.into_description() {
                orphans.extend(description.expansion.take());
                let children = description.constructor.children_mut().iter_mut();
                let derived = children.filter(|child| child.description().counted);
                orphans
                    .extend(derived.map(|child| std::mem::replace(child, Primitive::Byte.into())));
            }
            next = orphans.pop();
        }
    }
}

impl From<Primitive> for Datatype {
    #[inline]
    fn from(primitive: Primitive) -> Datatype {
        Datatype::of(primitive)
    }
}

impl Clone for Datatype {
    #[inline]
    fn clone(&self) -> Datatype {
        if self.description().counted {
            // SAFETY: a counted pointer came from `Arc::into_raw`, and `self` keeps it alive.
            unsafe { Arc::increment_strong_count(self.0.as_ptr()) };
        }
        Datatype(self.0)
    }
}

impl Drop for Datatype {
    #[inline]
    fn drop(&mut self) {
        if self.description().counted {
            Datatype(self.0).release();
        }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_primitive() {
            Some(primitive) => f.write_str(primitive.name()),
            None => f
                .debug_struct("Datatype")
                .field("size", &self.size())
                .field("lower_bound", &self.lower_bound())
                .field("extent", &self.extent())
                .finish(),
        }
    }
}
