//! Which MPI call each thread is in, for reports. The language bindings say so on entry.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::runtime::try_logbook;

thread_local!(static CURRENT: Cell<&'static str> = const { Cell::new("an MPI call") });

/// Marks the calling thread as inside an MPI call until it is dropped.
#[must_use]
pub struct Call {
    /// The call from whose callback this one is made. `None` if this one did not replace it.
    outer: Option<&'static str>,
    _on_this_thread: PhantomData<*const ()>,
}

impl Call {
    /// Enters the call that the standard names `name`.
    #[inline]
    pub fn enter(name: &'static str) -> Self {
        let mut call = Self::enter_nonblocking(name);
        call.outer = Some(CURRENT.replace(name));
        call
    }

    /// The same for a call that never waits for another rank, which spares it the thread-local access.
    #[inline]
    pub fn enter_nonblocking(name: &'static str) -> Self {
        if let Some(logbook) = try_logbook().filter(|logbook| logbook.wants_sighting()) {
            logbook.sighted(name);
        }
        Self { outer: None, _on_this_thread: PhantomData }
    }

    /// The name of the call that this thread is in.
    pub fn current() -> &'static str {
        CURRENT.get()
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if let Some(outer) = self.outer {
            CURRENT.set(outer);
        }
    }
}
