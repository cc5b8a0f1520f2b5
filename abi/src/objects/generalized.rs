//! Generalized requests (section 13.2): operations that a program carries out itself.

use std::sync::atomic::{AtomicBool, Ordering};

use transom_comm::{Completer, Request};

use crate::prelude::*;

pub struct Generalized {
    query: Callback,
    free: Callback,
    cancel: Callback,
    state: usize,
    request: Request,
    completer: Completer,
    /// One of `MPI_Grequest_complete` and `MPI_Request_free` has been called; the other frees.
    is_half_released: AtomicBool,
}

impl Generalized {
    pub fn new([query, free, cancel]: [Callback; 3], state: usize) -> Generalized {
        let (request, completer) = Request::manual();
        Generalized {
            query,
            free,
            cancel,
            state,
            request,
            completer,
            is_half_released: false.into(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.request.is_complete()
    }

    pub fn complete(&self) {
        self.completer.complete(Ok(Status::default()));
    }

    /// Says whether the caller is the second to let go, and so must free the request.
    pub fn release(&self) -> bool {
        // Pairs with itself in the thread that was first.
        self.is_half_released.swap(true, Ordering::AcqRel)
    }

    pub fn query(&self, status: Statuses) -> Result<()> {
        let mut words = [0_i32; mpi::F_STATUS_SIZE.standard as usize];
        // SAFETY: `words` is as large as a status on either face, and the type is that of a query callback.
        let (own, query) = unsafe {
            let own = Statuses::new(Pointer::new(words.as_mut_ptr().expose_provenance(), "status"));
            (own, self.query.function::<unsafe extern "C" fn(usize, usize) -> i32>())
        };
        own.set(CStatus::empty());
        // SAFETY: it gets its own state, and a status.
        let code = query.map_or(0, |query| unsafe { query(self.state, own.address()) });
        status.set(own.get()?);
        Failure::check_callback(code, "generalized request's query callback")
    }

    pub fn free(&self) -> Result<()> {
        // SAFETY: this is the type of a free callback, and it gets its own state.
        let code = unsafe {
            self.free.function::<unsafe extern "C" fn(usize) -> i32>().map(|free| free(self.state))
        };
        Failure::check_callback(code.unwrap_or(0), "generalized request's free callback")
    }

    pub fn cancel(&self) -> Result<()> {
        type Cancel = unsafe extern "C" fn(usize, i32) -> i32;
        // SAFETY: this is the type of a cancel callback, and it gets its own state.
        let code = unsafe {
            self.cancel
                .function::<Cancel>()
                .map(|cancel| cancel(self.state, self.is_complete().into()))
        };
        Failure::check_callback(code.unwrap_or(0), "generalized request's cancel callback")
    }
}
