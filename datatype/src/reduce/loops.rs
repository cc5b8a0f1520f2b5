//! The loops of the predefined operations, and which scalar has which (section 6.9.2).
//!
//! A loop loads a block from both inputs before it stores, so it vectorises even when the output
//! is one of them. Vectors run across elements, so their width never changes a result.

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitXor};

use super::Builtin;
use super::numbers::{Binary16, Binary128, Extended, Number};
use crate::Primitive;
use crate::primitive::Format;
use crate::racy::{At, Register, Vector, load, load_with, store_with};

/// Takes the addresses of the left input, the right input and the output, and their length in bytes.
pub(super) type Loop = unsafe fn(usize, usize, usize, usize);
/// Takes the addresses of two scalars.
pub(super) type Compare = unsafe fn(usize, usize) -> Option<Ordering>;

trait Operation<T> {
    fn apply(left: T, right: T) -> T;
}

macro_rules! operations {
    ($($name:ident<$operand:ty>: [$($bound:tt)*] |$left:pat_param, $right:pat_param| $body:expr;)*) => {$(
        struct $name;

        impl<T: $($bound)*> Operation<$operand> for $name {
            #[inline(always)]
            fn apply($left: $operand, $right: $operand) -> $operand {
                $body
            }
        }
    )*};
}

trait Truth: Copy + PartialEq + From<bool> {
    #[inline(always)]
    fn is_true(self) -> bool {
        self != false.into()
    }
}

impl<T: Copy + PartialEq + From<bool>> Truth for T {}

trait Bits:
    Number + Truth + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
}

impl Bits for u8 {}
impl Bits for u16 {}
impl Bits for u32 {}
impl Bits for u64 {}
impl Bits for u128 {}

operations! {
    Max<T>: [PartialOrd] |a, b| if a > b { a } else { b };
    Min<T>: [PartialOrd] |a, b| if a < b { a } else { b };
    Sum<T>: [Number] |a, b| a.plus(b);
    Prod<T>: [Number] |a, b| a.times(b);
    ComplexProd<[T; 2]>: [Number] |[a, b], [c, d]| [a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c))];
    Land<T>: [Truth] |a, b| (a.is_true() & b.is_true()).into();
    Lor<T>: [Truth] |a, b| (a.is_true() | b.is_true()).into();
    Lxor<T>: [Truth] |a, b| (a.is_true() ^ b.is_true()).into();
    Band<T>: [Bits] |a, b| a & b;
    Bor<T>: [Bits] |a, b| a | b;
    Bxor<T>: [Bits] |a, b| a ^ b;
}

/// Combines whole blocks of `N` from byte `at` on, and returns where they end.
///
/// # Safety
/// As for [`super::Kernel::combine`]. Any bits must be a `T`, and the processor must have `R`.
#[inline(always)]
unsafe fn blocks<T: Copy, O: Operation<T>, R: Register, const N: usize>(
    [left, right, out]: [usize; 3],
    mut at: usize,
    bytes: usize,
) -> usize {
    while bytes - at >= size_of::<[T; N]>() {
        // SAFETY: the block lies within `bytes`.
        unsafe {
            let a = load_with::<[T; N], R>(At::Sum(left, at as isize));
            let mut b = load_with::<[T; N], R>(At::Sum(right, at as isize));
            for lane in 0..N {
                b[lane] = O::apply(a[lane], b[lane]);
            }
            store_with::<_, R>(At::Sum(out, at as isize), b);
        }
        at += size_of::<[T; N]>();
    }
    at
}

/// # Safety
/// As for [`blocks`].
#[inline(always)]
unsafe fn portable<T: Copy, O: Operation<T>, R: Register>(
    left: usize,
    right: usize,
    out: usize,
    bytes: usize,
) {
    let addresses = [left, right, out];
    // SAFETY: the caller's promise.
    unsafe {
        let done = match size_of::<T>() {
            1 => blocks::<T, O, R, 32>(addresses, 0, bytes),
            2 | 4 => blocks::<T, O, R, 16>(addresses, 0, bytes),
            8 => blocks::<T, O, R, 8>(addresses, 0, bytes),
            _ => 0,
        };
        blocks::<T, O, R, 1>(addresses, done, bytes);
    }
}

/// # Safety
/// As for [`blocks`], and the processor must have AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Copy, O: Operation<T>>(left: usize, right: usize, out: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { portable::<T, O, std::arch::x86_64::__m256i>(left, right, out, bytes) }
}

/// The loop that suits this processor. AArch64 always has its vector unit.
#[inline]
fn best<T: Copy, O: Operation<T>>() -> Option<Loop> {
    #[cfg(target_arch = "x86_64")]
    if const { size_of::<T>() <= 8 } && is_x86_feature_detected!("avx2") {
        return Some(avx2::<T, O>);
    }
    Some(portable::<T, O, Vector>)
}

/// # Safety
/// A `T` must be readable at each address, and any bits must be a `T`.
unsafe fn compare<T: Copy + PartialOrd>(left: usize, right: usize) -> Option<Ordering> {
    // SAFETY: the caller's promise.
    let [left, right] = [left, right].map(|at| unsafe { load::<T>(at) });
    left.partial_cmp(&right)
}

/// Evaluates `$body` with `$T` as the type that has `$size` bytes.
macro_rules! by_size {
    ($size:expr, [$($number:ty),*], |$T:ident| $body:expr) => {
        $(if $size == size_of::<$number>() {
            type $T = $number;
            $body
        } else)* {
            None
        }
    };
}

/// Evaluates `$body` with `$T` as the type that orders `$scalar`.
macro_rules! ordered {
    ($scalar:expr, |$T:ident| $body:expr) => {{
        let size = $scalar.size();
        match $scalar.format() {
            Format::Signed => by_size!(size, [i8, i16, i32, i64, i128], |$T| $body),
            Format::Unsigned => by_size!(size, [u8, u16, u32, u64], |$T| $body),
            Format::Real => by_size!(size, [f64, f32, Binary16, Binary128], |$T| $body),
            Format::Extended => by_size!(size, [Extended], |$T| $body),
            _ => None,
        }
    }};
}

pub(super) fn comparison(scalar: Primitive) -> Option<Compare> {
    ordered!(scalar, |T| Some(compare::<T> as Compare))
}

fn on_bits<T: Bits>(op: Builtin, format: Format) -> Option<Loop> {
    let is_integer = matches!(format, Format::Signed | Format::Unsigned);
    let (has_truth, has_bits) = (format != Format::Bytes, format != Format::Logical);
    match op {
        Builtin::Sum if is_integer => best::<T, Sum>(),
        Builtin::Prod if is_integer => best::<T, Prod>(),
        Builtin::Land if has_truth => best::<T, Land>(),
        Builtin::Lor if has_truth => best::<T, Lor>(),
        Builtin::Lxor if has_truth => best::<T, Lxor>(),
        Builtin::Band if has_bits => best::<T, Band>(),
        Builtin::Bor if has_bits => best::<T, Bor>(),
        Builtin::Bxor if has_bits => best::<T, Bxor>(),
        _ => None,
    }
}

fn on_floats<T: Number + Truth>(op: Builtin, is_complex: bool) -> Option<Loop> {
    match op {
        Builtin::Sum => best::<T, Sum>(),
        Builtin::Prod if is_complex => best::<[T; 2], ComplexProd>(),
        Builtin::Prod => best::<T, Prod>(),
        // The standard does not define these, but programs written for MPICH use them.
        Builtin::Land if !is_complex => Some(portable::<T, Land, Vector>),
        Builtin::Lor if !is_complex => Some(portable::<T, Lor, Vector>),
        Builtin::Lxor if !is_complex => Some(portable::<T, Lxor, Vector>),
        _ => None,
    }
}

/// The loop for `op` on `scalar`, if that is defined.
pub(super) fn find(op: Builtin, scalar: Primitive) -> Option<Loop> {
    let (format, size) = (scalar.format(), scalar.size());
    let is_complex = matches!(format, Format::Complex | Format::ExtendedComplex);
    match format {
        _ if op == Builtin::Max => ordered!(scalar, |T| best::<T, Max>()),
        _ if op == Builtin::Min => ordered!(scalar, |T| best::<T, Min>()),
        Format::Opaque | Format::Text => None,
        Format::Bytes | Format::Logical | Format::Signed | Format::Unsigned => {
            by_size!(size, [u32, u64, u8, u16, u128], |T| on_bits::<T>(op, format))
        }
        Format::Real | Format::Complex => {
            let part = size >> u8::from(is_complex);
            by_size!(part, [f64, f32, Binary16, Binary128], |T| on_floats::<T>(op, is_complex))
        }
        Format::Extended | Format::ExtendedComplex => on_floats::<Extended>(op, is_complex),
    }
}
