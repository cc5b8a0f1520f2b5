//! The datatype constructors (section 5.1.2), and the record that each leaves (section 5.1.13).

use std::slice;
use std::sync::{Arc, OnceLock};

use super::arrays::{self, Distributed, Order};
use super::measure::Measures;
use super::{Datatype, Description, fortran};
use crate::error::Result;
use crate::primitive::Format;
use crate::{Primitive, TypeError};

/// A constructor call with its arguments as they were given. `len` is a block length.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the standard's combiners and their arguments")]
pub enum Constructor {
    Named(Primitive),
    Duplicate {
        old: Datatype,
    },
    Contiguous {
        count: usize,
        old: Datatype,
    },
    Vector {
        count: usize,
        len: usize,
        stride: isize,
        old: Datatype,
    },
    Hvector {
        count: usize,
        len: usize,
        stride: isize,
        old: Datatype,
    },
    Indexed {
        lens: Arc<[usize]>,
        displacements: Arc<[isize]>,
        old: Datatype,
    },
    Hindexed {
        lens: Arc<[usize]>,
        displacements: Arc<[isize]>,
        old: Datatype,
    },
    IndexedBlock {
        len: usize,
        displacements: Arc<[isize]>,
        old: Datatype,
    },
    HindexedBlock {
        len: usize,
        displacements: Arc<[isize]>,
        old: Datatype,
    },
    Struct {
        lens: Arc<[usize]>,
        displacements: Arc<[isize]>,
        types: Box<[Datatype]>,
    },
    Subarray {
        sizes: Arc<[usize]>,
        subsizes: Arc<[usize]>,
        starts: Arc<[usize]>,
        order: Order,
        old: Datatype,
    },
    Darray {
        size: usize,
        rank: usize,
        axes: Arc<[Distributed]>,
        order: Order,
        old: Datatype,
    },
    Resized {
        lower_bound: isize,
        extent: isize,
        old: Datatype,
    },
    F90Integer {
        range: i32,
    },
    F90Real {
        precision: Option<i32>,
        range: Option<i32>,
    },
    F90Complex {
        precision: Option<i32>,
        range: Option<i32>,
    },
    ValueIndex {
        value: Primitive,
        index: Primitive,
    },
}

macro_rules! children {
    ($constructor:expr, $one:path, $none:expr) => {{
        use Constructor::*;
        match $constructor {
            Struct { types, .. } => types,
            Duplicate { old } | Contiguous { old, .. } | Resized { old, .. } => $one(old),
            Vector { old, .. } | Hvector { old, .. } => $one(old),
            Indexed { old, .. } | Hindexed { old, .. } => $one(old),
            IndexedBlock { old, .. } | HindexedBlock { old, .. } => $one(old),
            Subarray { old, .. } | Darray { old, .. } => $one(old),
            Named(_) | ValueIndex { .. } => $none,
            F90Integer { .. } | F90Real { .. } | F90Complex { .. } => $none,
        }
    }};
}

impl Constructor {
    /// The datatypes that it was built from.
    pub fn children(&self) -> &[Datatype] {
        children!(self, slice::from_ref, &[])
    }

    pub(super) fn children_mut(&mut self) -> &mut [Datatype] {
        children!(self, slice::from_mut, &mut [])
    }

    /// Checks the arguments, and gives the expansion of a constructor that needs one.
    fn expand(&self) -> Result<Option<Datatype>> {
        use Constructor::*;
        Ok(match self {
            Indexed { lens, displacements, .. } | Hindexed { lens, displacements, .. } => {
                expect_len("displacements", displacements, lens.len())?;
                None
            }
            Struct { lens, displacements, types } => {
                expect_len("displacements", displacements, lens.len())?;
                expect_len("datatypes", types, lens.len())?;
                None
            }
            Subarray { sizes, subsizes, starts, order, old } => {
                expect_len("subsizes", subsizes, sizes.len())?;
                expect_len("starts", starts, sizes.len())?;
                Some(arrays::subarray(sizes, subsizes, starts, *order, old)?)
            }
            Darray { size, rank, axes, order, old } => {
                Some(arrays::darray(*size, *rank, axes, *order, old)?)
            }
            F90Integer { range } => Some(fortran::integer(*range)?.into()),
            F90Real { precision, range } => Some(fortran::float(*precision, *range)?.real.into()),
            F90Complex { precision, range } => {
                Some(fortran::float(*precision, *range)?.complex.into())
            }
            &ValueIndex { value, index } => {
                let is_integer = |format| matches!(format, Format::Signed | Format::Unsigned);
                let is_real = matches!(value.format(), Format::Real | Format::Extended);
                if !(is_real || is_integer(value.format())) || !is_integer(index.format()) {
                    return Err(TypeError::NoSuchPair { value, index });
                }
                None
            }
            _ => None,
        })
    }
}

fn expect_len<T>(what: &'static str, list: &[T], expected: usize) -> Result<()> {
    if list.len() != expected {
        return Err(TypeError::ListLength { what, found: list.len(), expected });
    }
    Ok(())
}

impl Datatype {
    /// Makes the call that `constructor` records.
    pub fn build(constructor: Constructor) -> Result<Datatype> {
        if let Constructor::Named(primitive) = constructor {
            return Ok(Datatype::of(primitive));
        }
        let mut description = Description {
            measures: Measures::EMPTY,
            counted: true,
            large_counts: false,
            expansion: constructor.expand()?,
            constructor,
            layout: OnceLock::new(),
        };
        description.measures = Measures::of_parts(&description).ok_or(TypeError::Overflow)?;
        Ok(Datatype::share(description))
    }

    /// A new type with the same type map.
    pub fn duplicate(&self) -> Result<Datatype> {
        Datatype::build(Constructor::Duplicate { old: self.clone() })
    }

    /// `count` items in a row.
    pub fn contiguous(&self, count: usize) -> Result<Datatype> {
        Datatype::build(Constructor::Contiguous { count, old: self.clone() })
    }

    /// `count` blocks of `len` items, `stride` items apart.
    pub fn vector(&self, count: usize, len: usize, stride: isize) -> Result<Datatype> {
        Datatype::build(Constructor::Vector { count, len, stride, old: self.clone() })
    }

    /// `count` blocks of `len` items, `stride` bytes apart.
    pub fn hvector(&self, count: usize, len: usize, stride: isize) -> Result<Datatype> {
        Datatype::build(Constructor::Hvector { count, len, stride, old: self.clone() })
    }

    /// Blocks of the given lengths, at displacements counted in items.
    pub fn indexed(&self, lens: &[usize], displacements: &[isize]) -> Result<Datatype> {
        let (lens, displacements) = (lens.into(), displacements.into());
        Datatype::build(Constructor::Indexed { lens, displacements, old: self.clone() })
    }

    /// Blocks of the given lengths, at displacements counted in bytes.
    pub fn hindexed(&self, lens: &[usize], displacements: &[isize]) -> Result<Datatype> {
        let (lens, displacements) = (lens.into(), displacements.into());
        Datatype::build(Constructor::Hindexed { lens, displacements, old: self.clone() })
    }

    /// Blocks of one length, at displacements counted in items.
    pub fn indexed_block(&self, len: usize, displacements: &[isize]) -> Result<Datatype> {
        let displacements = displacements.into();
        Datatype::build(Constructor::IndexedBlock { len, displacements, old: self.clone() })
    }

    /// Blocks of one length, at displacements counted in bytes.
    pub fn hindexed_block(&self, len: usize, displacements: &[isize]) -> Result<Datatype> {
        let displacements = displacements.into();
        Datatype::build(Constructor::HindexedBlock { len, displacements, old: self.clone() })
    }

    /// Blocks of different types, at displacements counted in bytes.
    pub fn structure(
        lens: &[usize],
        displacements: &[isize],
        types: &[Datatype],
    ) -> Result<Datatype> {
        let (lens, displacements) = (lens.into(), displacements.into());
        Datatype::build(Constructor::Struct { lens, displacements, types: types.into() })
    }

    /// A box within an array of these items. Its extent is the whole array's.
    pub fn subarray(
        &self,
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
    ) -> Result<Datatype> {
        let (sizes, subsizes, starts) = (sizes.into(), subsizes.into(), starts.into());
        Datatype::build(Constructor::Subarray { sizes, subsizes, starts, order, old: self.clone() })
    }

    /// The share of `rank`, among `size` processes, in an array of these items.
    pub fn darray(
        &self,
        size: usize,
        rank: usize,
        axes: &[Distributed],
        order: Order,
    ) -> Result<Datatype> {
        let axes = axes.into();
        Datatype::build(Constructor::Darray { size, rank, axes, order, old: self.clone() })
    }

    /// The same data with new bounds.
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Datatype> {
        Datatype::build(Constructor::Resized { lower_bound, extent, old: self.clone() })
    }

    /// The pair for `MPI_MINLOC` and `MPI_MAXLOC`: the named one if there is one.
    pub fn value_index(value: Primitive, index: Primitive) -> Result<Datatype> {
        match (crate::Unit::Pair { value, index }).named() {
            Some(named) => Ok(Datatype::of(named)),
            None => Datatype::build(Constructor::ValueIndex { value, index }),
        }
    }
}
