//! Operations for reductions and one-sided accumulation.
//!
//! Which operation applies to which element is checked when the program is compiled.
//!
//! Arrays are combined member by member. In a reduction, any associative closure
//! `Fn(T, T) -> T` is an operation too; lower ranks are on its left, so it need not commute.

use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::Arc;

use transom_comm::bail;
use transom_datatype::{self as raw, Buffer, Builtin, Op, Reduction, UserOp};

use crate::buffer::Lease;
use crate::element::{Named, NotArray, described_once};
use crate::unwind::{Entrusted, or_abort};
use crate::{Complex, Datatype, Destination, Element, Result, Source};

mod sealed {
    pub trait Sealed<T> {}
}

use sealed::Sealed;

/// An operation that reductions can apply to `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot reduce elements of type `{T}`")]
pub trait Operator<T>: Sealed<T> {
    #[doc(hidden)]
    fn into_raw(self, operand: &Buffer) -> Result<Op>;
}

/// An operation that one-sided accumulation can apply to `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot accumulate elements of type `{T}`")]
pub trait Accumulator<T>: Sealed<T> {
    #[doc(hidden)]
    const BUILTIN: Builtin;
}

macro_rules! families {
    ($($(#[$doc:meta])* $family:ident: $($member:ty),*;)*) => {$(
        $(#[$doc])*
        pub trait $family: Element {}

        $(impl $family for $member {})*
        impl<T: $family, const N: usize> $family for [T; N] {}
    )*};
}

mod family {
    use super::{Complex, Element, Located, Named};

    families! {
        Integer: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize;
        Ordered: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize, f32, f64;
        Number: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize, f32, f64, Complex<f32>, Complex<f64>;
        Pair: ;
    }

    impl<T: Ordered + Named> Pair for Located<T> {}
}

use family::{Integer, Number, Ordered, Pair};

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident = $builtin:ident on $family:ident $(and in $reductions:ident)?;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: $family> Sealed<T> for $name {}

        impl<T: $family> Accumulator<T> for $name {
            const BUILTIN: Builtin = Builtin::$builtin;
        }

        $(impl<T: $family> $reductions<T> for $name {
            #[inline]
            fn into_raw(self, _: &Buffer) -> Result<Op> {
                Ok(Op::Builtin(Builtin::$builtin))
            }
        })?
    )*};
}

operations! {
    /// The sum. Integers wrap around.
    Sum = Sum on Number and in Operator;
    /// The product. Integers wrap around.
    Product = Prod on Number and in Operator;
    /// The least value.
    Min = Min on Ordered and in Operator;
    /// The greatest value.
    Max = Max on Ordered and in Operator;
    /// The bits that all integers have.
    BitAnd = Band on Integer and in Operator;
    /// The bits that any integer has.
    BitOr = Bor on Integer and in Operator;
    /// The bits that an odd number of integers have.
    BitXor = Bxor on Integer and in Operator;
    /// 1 if no integer is zero, else 0.
    LogicalAnd = Land on Integer and in Operator;
    /// 1 if any integer is not zero, else 0.
    LogicalOr = Lor on Integer and in Operator;
    /// 1 if an odd number of integers are not zero, else 0.
    LogicalXor = Lxor on Integer and in Operator;
    /// The least [`Located`] value; among equals, the one with the lowest index.
    MinLoc = MinLoc on Pair and in Operator;
    /// The greatest [`Located`] value; among equals, the one with the lowest index.
    MaxLoc = MaxLoc on Pair and in Operator;
    /// Stores the origin's value: an atomic put.
    Replace = Replace on Element;
    /// Keeps the target's value: with a fetch, an atomic get.
    NoOp = NoOp on Element;
}

/// A value and where it was found, for [`MinLoc`] and [`MaxLoc`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Located<T> {
    /// An integer or a real number.
    pub value: T,
    /// Its rank, or any other index.
    pub index: usize,
}

// SAFETY: both fields are elements, and a value-index pair is laid out as C lays out this struct.
unsafe impl<T: Ordered + Named> Element for Located<T> {
    fn datatype() -> Datatype<Self> {
        const { assert!(offset_of!(Self, index) == size_of::<T>().next_multiple_of(8)) };
        described_once(|| raw::Datatype::value_index(T::PRIMITIVE, usize::PRIMITIVE))
    }
}

impl<T: Ordered + Named> NotArray for Located<T> {}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync + 'static> Sealed<T> for F {}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync + 'static> Operator<T> for F {
    fn into_raw(self, operand: &Buffer) -> Result<Op> {
        if !operand.datatype().is(T::datatype().raw()) {
            bail!(
                Op,
                "a closure reduces plain slices of its elements, not a buffer with a datatype"
            );
        }
        Ok(Op::User(Arc::new(Closure(Entrusted::new(self), PhantomData))))
    }
}

struct Closure<T, F>(Entrusted<F>, PhantomData<T>);

/// A closure's operands are copied this many bytes at a time, so as to stay in the cache.
const CHUNK_BYTES: usize = 4096;

impl<T: Element, F: Fn(T, T) -> T> Closure<T, F> {
    /// Works on copies: a buffer may be unaligned, have no room for padding, or be part of a window.
    fn combine_buffers(&self, input: &Buffer, inout: &Buffer) {
        let count = inout.count();
        assert!(input.count() == count && input.datatype().is(inout.datatype()));
        let chunk = CHUNK_BYTES.div_ceil(size_of::<T>().max(1));
        let mut copies = vec![T::zeroed(); 2 * chunk.min(count)];
        for start in (0..count).step_by(chunk) {
            let len = chunk.min(count - start);
            let (mut left, mut right) = copies[..2 * len].split_at_mut(len);
            let [input, inout] = [input, inout].map(|it| it.elements(start..start + len));
            // SAFETY: each buffer that is lent lasts for one statement.
            let lease = unsafe { Lease::new() };
            left.lend(lease).copy_from(&input, inout.len());
            right.lend(lease).copy_from(&inout, inout.len());
            left.iter()
                .zip(&mut *right)
                .for_each(|(left, right)| *right = (*self.0)(*left, *right));
            inout.copy_from(&right.lend(lease), inout.len());
        }
    }
}

impl<T: Element, F: Fn(T, T) -> T + Send + Sync> UserOp for Closure<T, F> {
    fn apply(&self, input: &Buffer, inout: &Buffer) {
        or_abort("a reduction's closure", || self.combine_buffers(input, inout));
    }

    fn is_commutative(&self) -> bool {
        false
    }
}

/// Sets each element of `inout` to `input op inout`, within this process.
pub fn reduce_local<T: Element>(
    mut input: impl Source<Element = T>,
    mut inout: impl Destination<Element = T>,
    op: impl Operator<T>,
) -> Result<()> {
    // SAFETY: both buffers outlive this call.
    let lease = unsafe { Lease::new() };
    let (input, inout) = (input.lend(lease), inout.lend(lease));
    if input.count() != inout.count() || !input.datatype().is(inout.datatype()) {
        bail!(
            Count,
            "the operands differ in their datatypes or their counts, {} and {}",
            input.count(),
            inout.count()
        );
    }
    Reduction::new(&op.into_raw(&inout)?, inout.datatype())?.apply(&input, &inout);
    Ok(())
}
