//! The arithmetic of each kind of scalar.
//!
//! Integers wrap. Formats that Rust lacks are computed in software, correctly rounded, so they
//! give the bits that the processor or the C library would.

use std::cmp::Ordering;
use std::marker::PhantomData;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::{Half, Quad, X87DoubleExtended};

/// Every bit pattern of an implementing type is a value.
pub(super) trait Number: Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($plus:path, $minus:path, $times:path: $($number:ty),*) => {$(
        impl Number for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                $minus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}

numbers!(Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul: u8, u16, u32, u64, u128);
numbers!(std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul: f32, f64);

/// The bits `B` of a float of format `F`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Soft<F, B>(pub B, PhantomData<F>);

pub(super) type Binary16 = Soft<Half, u16>;
pub(crate) type Binary128 = Soft<Quad, u128>;
pub(crate) type Extended = Soft<X87DoubleExtended, u128>;

impl<F: Float, B: Copy + Default + Into<u128> + TryFrom<u128>> Soft<F, B> {
    pub(crate) fn from_bits(bits: B) -> Self {
        Soft(bits, PhantomData)
    }

    pub(crate) fn new(value: F) -> Self {
        Self::from_bits(value.to_bits().try_into().unwrap_or_default())
    }

    pub(crate) fn value(self) -> F {
        F::from_bits(self.0.into() & (u128::MAX >> (128 - F::BITS)))
    }
}

impl<F: Float, B: Copy + Default + Into<u128> + TryFrom<u128>> Number for Soft<F, B> {
    fn plus(self, other: Self) -> Self {
        Self::new((self.value() + other.value()).value)
    }

    fn minus(self, other: Self) -> Self {
        Self::new((self.value() - other.value()).value)
    }

    fn times(self, other: Self) -> Self {
        Self::new((self.value() * other.value()).value)
    }
}

impl<F: Float, B: Copy + Default + Into<u128> + TryFrom<u128>> PartialEq for Soft<F, B> {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl<F: Float, B: Copy + Default + Into<u128> + TryFrom<u128>> PartialOrd for Soft<F, B> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.value().partial_cmp(&other.value())
    }
}

impl<F: Float, B: Copy + Default + Into<u128> + TryFrom<u128>> From<bool> for Soft<F, B> {
    fn from(truth: bool) -> Self {
        Self::new(F::from_u128(truth.into()).value)
    }
}
