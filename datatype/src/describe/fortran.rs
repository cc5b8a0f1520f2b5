//! The kinds that gfortran's `selected_int_kind` and `selected_real_kind` choose.

use crate::error::Result;
use crate::{Primitive, TypeError};

pub(super) fn integer(range: i32) -> Result<Primitive> {
    Ok(match range {
        ..=2 => Primitive::Integer1,
        3..=4 => Primitive::Integer2,
        5..=9 => Primitive::Integer4,
        10..=18 => Primitive::Integer8,
        19..=38 => Primitive::Integer16,
        _ => return Err(TypeError::NoSuchKind),
    })
}

pub(super) struct FloatKind {
    pub real: Primitive,
    pub complex: Primitive,
}

pub(super) fn float(precision: Option<i32>, range: Option<i32>) -> Result<FloatKind> {
    let (real, complex) = match (precision.unwrap_or(0), range.unwrap_or(0)) {
        _ if precision.is_none() && range.is_none() => return Err(TypeError::NoSuchKind),
        (..=6, ..=37) => (Primitive::Real4, Primitive::Complex8),
        (..=15, ..=307) => (Primitive::Real8, Primitive::Complex16),
        (..=18, ..=4931) => (Primitive::LongDouble, Primitive::CLongDoubleComplex),
        (..=33, ..=4931) => (Primitive::Real16, Primitive::Complex32),
        _ => return Err(TypeError::NoSuchKind),
    };
    Ok(FloatKind { real, complex })
}
