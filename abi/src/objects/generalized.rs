//! Generalized requests (section 13.2): operations that a program carries out itself.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use transom_comm::{Completer, Request};

use crate::prelude::*;

/// How many requests with a poll callback are neither complete nor freed.
static POLLED: AtomicUsize = AtomicUsize::new(0);

pub struct Generalized {
    query: Callback,
    free: Callback,
    cancel: Callback,
    /// Advances the operation, and in the end completes it. It is an extension of MPICH.
    poll: Option<Callback>,
    state: usize,
    request: Request,
    completer: Completer,
    /// One of `MPI_Grequest_complete` and `MPI_Request_free` has been called; the other frees.
    is_half_released: AtomicBool,
}

impl Generalized {
    pub fn new(
        [query, free, cancel]: [Callback; 3],
        poll: Option<Callback>,
        state: usize,
    ) -> Generalized {
        POLLED.fetch_add(poll.is_some().into(), Ordering::Relaxed);
        let (request, completer) = Request::manual();
        Generalized {
            query,
            free,
            cancel,
            poll,
            state,
            request,
            completer,
            is_half_released: false.into(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.request.is_complete()
    }

    /// Nothing wakes a wait for such a request, so meanwhile no wait for requests may sleep.
    #[inline]
    pub fn is_any_polled() -> bool {
        POLLED.load(Ordering::Relaxed) > 0
    }

    /// Lets the program advance it, and says whether it is complete.
    pub fn poll(&self) -> Result<bool> {
        if let Some(poll) = self.poll.filter(|_| !self.is_complete()) {
            self.ask(poll, "generalized request's poll callback")?.1?;
        }
        Ok(self.is_complete())
    }

    pub fn complete(&self) {
        self.completer.complete(Ok(Status::default()));
    }

    /// Says whether the caller is the second to let go, and so must free the request.
    pub fn release(&self) -> bool {
        // Pairs with itself in the thread that was first.
        let is_second = self.is_half_released.swap(true, Ordering::AcqRel);
        POLLED.fetch_sub((self.poll.is_some() && !is_second).into(), Ordering::Relaxed);
        is_second
    }

    pub fn query(&self, status: Statuses) -> Result<()> {
        let (answer, outcome) = self.ask(self.query, "generalized request's query callback")?;
        status.set(answer);
        outcome
    }

    /// Runs a callback that fills in a status, which counts even if it fails.
    fn ask(&self, callback: Callback, name: &'static str) -> Result<(CStatus, Result<()>)> {
        let mut words = [0_u64; mpi::F_STATUS_SIZE.standard as usize / 2];
        // SAFETY: `words` is as large as a status on any face, and the type is that of a query or poll callback.
        let (own, function) = unsafe {
            let own = Statuses::new(Pointer::new(words.as_mut_ptr().expose_provenance(), "status"));
            (own, callback.function::<unsafe extern "C" fn(usize, usize) -> i32>())
        };
        own.set(CStatus::empty());
        // SAFETY: it gets its own state, and a status.
        let code = function.map_or(0, |function| unsafe { function(self.state, own.address()) });
        Ok((own.get()?, Failure::check_callback(code, name)))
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
