//! Checks and converts arguments. The type that a body declares chooses the conversion:
//!
//! | Kind in the table | A body may take |
//! | --- | --- |
//! | `int`, `flag`, `rank`, `tag` | `i32`, `bool`, `usize` (not negative) |
//! | `aint`, `offset`, `large` | `i64`, `isize`, `usize` or `u64` (not negative) |
//! | `count`, `displ`, `extent` | the same, or [`Count`], which knows whether the call is the `_c` one |
//! | any of those, out | [`OutInt`], `Option<OutInt>` |
//! | an array of those | [`Integers`] |
//! | a handle | `Ref<K>`, or `Handle<K>` unchecked; `Datatype` (committed); `Info` (empty if null) |
//! | a handle, out; an array of handles | `Out<K>`; `Handles<K>` |
//! | `buffer, count, datatype` in a row | `Buffer`, or [`Data`] unchecked |
//! | `buffer, count[], displ[], datatype` in a row | [`BlockList`] |
//! | `buffer` alone; `pointer`; `out pointer` | [`Address`]; `usize`; [`OutPointer`] |
//! | `string`; `out string`; `strings` | `String` or `PathBuf`; [`OutText`]; [`Texts`] |
//! | `status` | [`Statuses`] |
//! | a function | [`Callback`] |
//!
//! A collective's body takes a [`Form`] last.

mod data;
mod numbers;
mod pointer;
mod status;
mod text;

pub use data::{Address, BlockList, Data};
pub use numbers::{Count, Integers, OutInt};
pub use pointer::{Callback, FIRST_MAPPED_ADDRESS, OutPointer, Pointer};
pub use status::{CStatus, Statuses};
pub use text::{OutText, Text, Texts};

use crate::errors::Result;
use crate::handle::Out;
use crate::objects::Request;
use transom_comm::Info;

/// A body's parameter that can be made from the raw argument `Raw`.
pub trait FromC<Raw>: Sized {
    /// `name` is the parameter's name in the standard, for messages.
    fn from_c(raw: Raw, name: &'static str) -> Result<Self>;
}

#[inline(always)]
pub fn argument<Raw, T: FromC<Raw>>(raw: Raw, name: &'static str) -> Result<T> {
    T::from_c(raw, name)
}

macro_rules! unchecked {
    ($($raw:ty),*) => {$(
        impl FromC<$raw> for $raw {
            #[inline]
            fn from_c(raw: $raw, _: &'static str) -> Result<$raw> {
                Ok(raw)
            }
        }
    )*};
}
unchecked!(
    i32, i64, usize, Count, Integers, Address, Data, BlockList, Callback, Text, Texts, OutText
);

/// Which of a collective's three functions was called.
pub enum Form {
    Blocking,
    Immediate(Out<Request>),
    Persistent(Info, Out<Request>),
}

/// An argument of a collective call whose body must tell the other ranks if it is bad.
pub struct Deferred<T>(pub Result<T>);

impl<C, T: FromC<C>> FromC<C> for Deferred<T> {
    fn from_c(value: C, name: &'static str) -> Result<Self> {
        Ok(Deferred(T::from_c(value, name)))
    }
}
