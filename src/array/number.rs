//! The element types of arrays.

use transom_array::{Kind, Scalar};

/// A primitive integer of up to 64 bits, a float, or a `num_complex::Complex` of floats.
pub trait Number: sealed::Sealed + crate::Element {}

mod sealed {
    /// Only for types of which every bit pattern is valid, since files and peers supply the bits.
    pub trait Sealed {
        const KIND: transom_array::Kind;
    }
}

macro_rules! numbers {
    ($kind:ident: $($number:ty),*) => {$(
        impl sealed::Sealed for $number {
            const KIND: Kind = Kind::$kind;
        }
        impl Number for $number {}
    )*};
}

numbers!(Signed: i8, i16, i32, i64, isize);
numbers!(Unsigned: u8, u16, u32, u64, usize);
numbers!(Float: f32, f64);
numbers!(Complex: num_complex::Complex<f32>, num_complex::Complex<f64>);

pub(super) fn scalar_of<T: Number>() -> Scalar {
    Scalar { kind: T::KIND, bytes: size_of::<T>() }
}
