//! Panics that must not unwind, since other processes are using this one's memory or waiting for it.
//!
//! Any blocking call makes progress on every operation. So whatever code of the program's runs
//! during progress, a destructor too, could unwind through a call whose buffers are in use.

use std::mem::ManuallyDrop;
use std::ops::Deref;

pub(crate) use transom_comm::{abort_because, or_abort};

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
