//! What operations read from and write to.
//!
//! Every buffer is a pointer to memory that stays in place when the buffer moves, and whose
//! length cannot change while an operation holds it. The traits are sealed to keep it so.

mod blocks;
mod device;
mod view;

use std::slice;
use std::sync::Arc;

pub use blocks::{Blocks, DestinationBlocks, SourceBlocks};
pub use device::DeviceSlice;
use transom_datatype::Buffer;
pub use view::View;

use crate::Element;
use crate::element::NotArray;

pub(crate) mod sealed {
    pub trait SealedBuffer {}

    pub trait SealedMemory {}

    /// A buffer that has its memory to itself. `SealedBuffer` is not enough to keep a destination so:
    /// `&Theirs` has it, and is a type for which another crate may implement our traits.
    pub trait Writable {}

    /// Permission to turn a buffer into an address, which only this crate can have.
    #[derive(Clone, Copy)]
    pub struct Lease(());

    impl Lease {
        /// # Safety
        /// A buffer lent with it must stay alive and otherwise unused for as long as the raw buffer
        /// is in use. Only a `Destination` may be written to.
        #[inline]
        pub(crate) unsafe fn new() -> Lease {
            Lease(())
        }
    }
}

pub(crate) use sealed::Lease;
use sealed::{SealedBuffer, SealedMemory, Writable};

/// Elements that lie in a row: one element, an array, a slice or a vector.
pub trait Memory: SealedMemory + Send + Sync {
    /// What it holds.
    type Element: Element;

    #[doc(hidden)]
    fn elements(&self) -> &[Self::Element];

    #[doc(hidden)]
    fn elements_mut(&mut self) -> &mut [Self::Element];
}

macro_rules! memory {
    ($([$($generics:tt)*] $memory:ty: $shared:expr, $exclusive:expr;)*) => {$(
        impl<$($generics)*> SealedMemory for $memory {}

        impl<$($generics)*> Memory for $memory {
            type Element = T;

            #[inline]
            fn elements(&self) -> &[T] {
                $shared(self)
            }

            #[inline]
            fn elements_mut(&mut self) -> &mut [T] {
                $exclusive(self)
            }
        }
    )*};
}

memory! {
    [T: NotArray] T: slice::from_ref, slice::from_mut;
    [T: Element] [T]: AsRef::as_ref, AsMut::as_mut;
    [T: Element, const N: usize] [T; N]: AsRef::as_ref, AsMut::as_mut;
    [T: Element] Vec<T>: AsRef::as_ref, AsMut::as_mut;
    [T: Element] Box<[T]>: AsRef::as_ref, AsMut::as_mut;
}

/// Whatever an operation holds while it runs: one buffer, a pair of them, or none.
pub trait Buffers: SealedBuffer + Send {
    /// The elements as slices, mutable where the buffer is.
    type Slices<'a>
    where
        Self: 'a;

    #[doc(hidden)]
    fn slices(&mut self) -> Self::Slices<'_>;
}

/// A buffer to read from.
///
/// That is a reference, `Box` or `Arc` to any [`Memory`]; a `Vec`; a [`View`]; a reference to a
/// [`DeviceSlice`]; or an `Option` of these, where `None` is empty.
///
/// Nothing else can claim to be one.
#[diagnostic::on_unimplemented(note = "pass `&value`, `&slice`, a `Vec`, or `datatype.over(..)`")]
pub trait Source: Buffers {
    /// What it holds.
    type Element: Element;

    #[doc(hidden)]
    fn lend(&mut self, lease: Lease) -> Buffer;

    /// The address and bytes of its data, if that is a row of numbers.
    #[doc(hidden)]
    #[inline]
    fn lend_numbers(&mut self, _: Lease) -> Option<(usize, usize)> {
        None
    }
}

/// A buffer to write to: any [`Source`] but a shared reference or an `Arc`.
///
/// Nothing else can claim to be one.
#[diagnostic::on_unimplemented(note = "pass `&mut value`, `&mut slice` or a `Vec`")]
pub trait Destination: Source + Writable {}

macro_rules! pointers {
    ($([$($generics:tt)*] $pointer:ty => $memory:ty: $elements:ident $start:ident $($exclusive:ident)?;)*) => {$(
        impl<$($generics)*> SealedBuffer for $pointer {}

        impl<$($generics)*> Buffers for $pointer {
            type Slices<'a> = &'a $($exclusive)? [<$memory as Memory>::Element] where Self: 'a;

            #[inline]
            fn slices(&mut self) -> Self::Slices<'_> {
                <$memory>::$elements(self)
            }
        }

        impl<$($generics)*> Source for $pointer {
            type Element = <$memory as Memory>::Element;

            #[inline]
            fn lend(&mut self, _: Lease) -> Buffer {
                let elements = self.slices();
                let (count, start) = (elements.len(), elements.$start());
                // SAFETY: the datatype describes the slice, and the lease keeps it valid.
                unsafe { Buffer::new(start.expose_provenance(), count, Self::Element::datatype().into_raw()) }
            }

            #[inline]
            fn lend_numbers(&mut self, _: Lease) -> Option<(usize, usize)> {
                let elements = self.slices();
                let (len, start) = (size_of_val(elements), elements.$start());
                Self::Element::NUMBER.map(|_| (start.expose_provenance(), len))
            }
        }
    )*};
}

pointers! {
    [M: Memory + ?Sized] &M => M: elements as_ptr;
    [M: Memory + ?Sized] Arc<M> => M: elements as_ptr;
    [M: Memory + ?Sized] &mut M => M: elements_mut as_mut_ptr mut;
    [M: Memory + ?Sized] Box<M> => M: elements_mut as_mut_ptr mut;
    [T: Element] Vec<T> => [T]: elements_mut as_mut_ptr mut;
}

impl<M: Memory + ?Sized> Writable for &mut M {}
impl<M: Memory + ?Sized> Writable for Box<M> {}
impl<T: Element> Writable for Vec<T> {}
impl<B: Writable> Writable for Option<B> {}

impl<M: Memory + ?Sized> Destination for &mut M {}
impl<M: Memory + ?Sized> Destination for Box<M> {}
impl<T: Element> Destination for Vec<T> {}
impl<B: Destination> Destination for Option<B> {}

impl<B> SealedBuffer for Option<B> {}

impl<B: Buffers> Buffers for Option<B> {
    type Slices<'a>
        = Option<B::Slices<'a>>
    where
        Self: 'a;

    fn slices(&mut self) -> Self::Slices<'_> {
        self.as_mut().map(B::slices)
    }
}

impl<B: Source> Source for Option<B> {
    type Element = B::Element;

    #[inline]
    fn lend(&mut self, lease: Lease) -> Buffer {
        match self {
            Some(buffer) => buffer.lend(lease),
            None => (&[] as &[B::Element]).lend(lease),
        }
    }
}

impl<A, B> SealedBuffer for (A, B) {}

impl<A: Buffers, B: Buffers> Buffers for (A, B) {
    type Slices<'a>
        = (A::Slices<'a>, B::Slices<'a>)
    where
        Self: 'a;

    fn slices(&mut self) -> Self::Slices<'_> {
        (self.0.slices(), self.1.slices())
    }
}

impl SealedBuffer for () {}

impl Buffers for () {
    type Slices<'a> = ();

    fn slices(&mut self) {}
}

/// In place of what a collective sends: this rank's data is in the receive buffer already.
#[derive(Clone, Copy, Debug)]
pub struct InPlace;

impl SealedBuffer for InPlace {}

impl Buffers for InPlace {
    type Slices<'a> = ();

    fn slices(&mut self) {}
}

/// A [`Source`] of `T`, or [`InPlace`].
pub trait Operand<T>: Buffers {
    #[doc(hidden)]
    fn lend_operand(&mut self, lease: Lease) -> Option<Buffer>;
}

impl<B: Source> Operand<B::Element> for B {
    #[inline]
    fn lend_operand(&mut self, lease: Lease) -> Option<Buffer> {
        Some(self.lend(lease))
    }
}

impl<T> Operand<T> for InPlace {
    #[inline]
    fn lend_operand(&mut self, _: Lease) -> Option<Buffer> {
        None
    }
}
