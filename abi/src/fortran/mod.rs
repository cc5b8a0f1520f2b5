//! The routines that Fortran calls (chapter 19), as gfortran names and passes things.
//!
//! Every argument arrives as an address, and the lengths of strings follow them all. A handle is
//! an integer and a status has C's layout, so most arguments pass straight
//! through to the C entry. `mpi_f08` differs only in an optional `ierror`, which is then null, and
//! in passing buffers by descriptor.
//!
//! # Safety
//! Every `unsafe` function here needs the addresses to be what the standard demands of the argument.

mod arguments;
mod callbacks;
pub(crate) mod descriptors;
mod exports;
#[rustfmt::skip]
mod routines;
mod sections;
mod sentinels;
mod staging;
mod strings;

use arguments::*;
pub(crate) use callbacks::is_no_conversion;
use descriptors::{Converted, forward};
use sections::{Typed, section};
pub use sentinels::Sentinels;
use sentinels::{choice, edge_weights, error_codes, statuses};
use staging::staged;
use strings::{InText, TextLength, TextPlace, Words};

use crate::entries::*;
use crate::errors::{AbortOnPanic, Blame, Errhandler, Result, raise};
use crate::objects::*;

/// Defines a routine, and exports it under each of the names.
macro_rules! routine {
    ($call:literal [$($name:ident)*] $parameters:tt -> $result:ty { $($work:tt)* }) => {
        const _: () = {
            const CALL: &str = $call;
            routine! { @shared $parameters -> $result { $($work)* } }
            $(routine! { @symbol $name $parameters -> $result })*
        };
    };
    (@shared ($($parameter:ident)*) -> $result:ty { $($work:tt)* }) => {
        #[inline(never)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn shared($($parameter: usize),*) -> $result {
            let _call = crate::Call::if_watched(CALL);
            // SAFETY: the program passes what the standard demands of this routine.
            unsafe { $($work)* }
        }
    };
    (@symbol $name:ident ($($parameter:ident)*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: usize),*) -> $result {
            // SAFETY: as in `shared`.
            unsafe { shared($($parameter),*) }
        }
    };
}
use routine;

/// Runs a routine whose arguments may be refused before the C entry sees them.
#[inline]
fn attempt(call: &'static str, blame: Blame, work: impl FnOnce() -> Result<i32>) -> i32 {
    let guard = AbortOnPanic(call);
    let code = work().unwrap_or_else(|failure| raise(call, blame, failure));
    std::mem::forget(guard);
    code
}
