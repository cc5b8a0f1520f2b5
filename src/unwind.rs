//! Panics that must not unwind, since other processes are using this one's memory or waiting for it.
//!
//! Any blocking call makes progress on every operation. So whatever code of the program's runs
//! during progress, a destructor too, could unwind through a call whose buffers are in use.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};

/// The status of a Rust program that panicked.
const PANIC_STATUS: i32 = 101;

pub(crate) fn abort_because(reason: impl Display) -> ! {
    eprintln!("transom: {reason}");
    crate::abort(PANIC_STATUS)
}

/// Runs `body`, and aborts the job if that panics.
#[inline]
pub(crate) fn or_abort<R>(place: &str, body: impl FnOnce() -> R) -> R {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        abort_because(format_args!("a panic left {place}, on which other ranks may depend"))
    })
}

/// A value of the program's that may be dropped during progress.
pub(crate) struct Entrusted<T>(ManuallyDrop<T>);

impl<T> Entrusted<T> {
    pub fn new(value: T) -> Self {
        Entrusted(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Entrusted<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Entrusted<T> {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        or_abort("a destructor at the end of an operation", || unsafe {
            ManuallyDrop::drop(&mut self.0)
        });
    }
}
