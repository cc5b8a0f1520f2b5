//! The functions that C calls. The modules are generated; this file holds the macros that they use.
//!
//! Every handle and every pointer arrives as a `usize`. On x86-64 and AArch64 Linux an `int` fills
//! the low half of such a word, so one entry serves every face, which then decodes the handle.

#![allow(missing_docs, clippy::missing_safety_doc, clippy::too_many_arguments)]

use crate::bodies;
use crate::errors::{AbortOnPanic, raise};
use crate::prelude::*;

/// Exports a function under its name and its twin's. Each is a test and a jump, so that neither
/// calls the other and a profiling library sees every call once.
#[doc(hidden)]
#[macro_export]
macro_rules! export {
    ([] $($rest:tt)*) => {};
    ([$name:ident $($twin:ident)?] $entry:path => $parameters:tt -> $result:ty) => {
        const _: () = {
            #[used]
            #[unsafe(link_section = "transom_calls")]
            static LABEL: $crate::Label = $crate::Label($entry as *const (), stringify!($name));
            $crate::export! { @watched $name $entry => $parameters -> $result }
            $crate::export! { @symbol $name $entry => $parameters -> $result }
            $($crate::export! { @symbol $twin $entry => $parameters -> $result })?
        };
    };
    (@watched $name:ident $entry:path => ($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[cold]
        #[inline(never)]
        unsafe extern "C" fn watched($($parameter: $type),*) -> $result {
            let _call = $crate::Call::enter(stringify!($name));
            // SAFETY: the program passes what the standard demands of this function.
            unsafe { $entry($($parameter),*) }
        }
    };
    (@symbol $name:ident $entry:path => ($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            $crate::door!($name $($parameter)*);
            // With two calls in place of this choice, the compiler would copy arguments on the stack.
            let target = if $crate::Call::is_watched() { watched } else { $entry };
            // SAFETY: the program passes what the standard demands of this function.
            unsafe { target($($parameter),*) }
        }
    };
}

macro_rules! entry {
    ($names:tt $entry:ident($($parameter:ident: $type:ty),*) -> $result:ty { $work:expr }) => {
        #[inline(never)]
        #[allow(unused_variables, unused_unsafe)]
        pub unsafe extern "C" fn $entry($($parameter: $type),*) -> $result {
            // SAFETY: the program passes what the standard demands of this function, which is all
            // that the constructors of the argument types ask.
            unsafe { $work }
        }
        export! { $names $entry => ($($parameter: $type),*) -> $result }
    };
}

/// Runs a body and returns its error code.
macro_rules! checked {
    ($call:literal, $blame:expr, $body:expr) => {{
        let guard = AbortOnPanic($call);
        #[allow(clippy::redundant_closure_call)]
        let code = match (|| -> Result<()> { $body })() {
            Ok(()) => 0,
            Err(failure) => raise($call, $blame, failure),
        };
        std::mem::forget(guard);
        code
    }};
}

pub mod arrays;
#[rustfmt::skip]
pub mod attributes;
#[rustfmt::skip]
pub mod collectives;
#[rustfmt::skip]
pub mod communicators;
#[rustfmt::skip]
pub mod constructors;
#[rustfmt::skip]
pub mod datatypes;
#[rustfmt::skip]
pub mod environment;
#[rustfmt::skip]
pub mod errors;
#[rustfmt::skip]
pub mod extensions;
#[rustfmt::skip]
pub mod faults;
#[rustfmt::skip]
pub mod files;
#[rustfmt::skip]
pub(crate) mod fortran;
#[rustfmt::skip]
pub mod groups;
#[rustfmt::skip]
pub mod handles;
#[rustfmt::skip]
pub mod info;
#[rustfmt::skip]
pub mod messages;
#[rustfmt::skip]
pub mod notifications;
#[rustfmt::skip]
pub mod operations;
#[rustfmt::skip]
pub mod processes;
#[rustfmt::skip]
pub mod requests;
#[rustfmt::skip]
pub mod tools;
#[rustfmt::skip]
pub mod topologies;
#[rustfmt::skip]
pub mod windows;
