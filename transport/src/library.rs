//! A system library that is loaded at run time, so that building and small jobs do without it.

use std::error::Error as _;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use nix::sys::signal::Signal;

use crate::{Error, Result};

/// It is never unloaded.
pub(crate) struct Library(&'static libloading::Library);

fn failure(error: libloading::Error) -> Error {
    Error::Library(error.source().map_or_else(|| error.to_string(), ToString::to_string))
}

impl Library {
    /// The program's signal handlers stay as they are, though some libraries bring their own.
    pub fn load(name: &str) -> Result<Library> {
        let action_of = |signal| {
            let mut action = MaybeUninit::zeroed();
            // SAFETY: with no new action the call only fills `action`.
            unsafe { libc::sigaction(signal as i32, null(), action.as_mut_ptr()) };
            (signal, action)
        };
        let before: Vec<_> = Signal::iterator().map(action_of).collect();
        // SAFETY: the library is the system's own, and made to be loaded.
        let library = unsafe { libloading::Library::new(name) };
        for (signal, action) in before {
            // SAFETY: both are zeroes or what the kernel has given, and the first is what it had.
            unsafe {
                let handler = action.assume_init_ref().sa_sigaction;
                if action_of(signal).1.assume_init_ref().sa_sigaction != handler {
                    libc::sigaction(signal as i32, action.as_ptr(), null_mut());
                }
            }
        }
        Ok(Library(Box::leak(Box::new(library.map_err(failure)?))))
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller's promise, and the library stays loaded.
        unsafe { self.0.get::<F>(name) }.map(|function| *function).map_err(failure)
    }
}
