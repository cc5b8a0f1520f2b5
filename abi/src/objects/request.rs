//! `MPI_Request`.
//!
//! Cost: a send that has finished when it returns gets a constant handle and takes no slot.

use std::sync::Arc;

use transom_comm::Request as Started;

use super::persistent::{Persistent, Role, Start};
use crate::handle::kind;
use crate::prelude::*;
use crate::process;

const SENT: u32 = crate::table::reserved(1);

pub struct Request {
    work: Work,
    pub blame: Blame,
}

/// A clone is the same operation. Calls that may race with the waiting thread work on one.
#[derive(Clone)]
enum Work {
    Once(Started),
    Persistent(Arc<Persistent>),
    Generalized(Arc<Generalized>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Null, or persistent and not started.
    Inactive,
    Pending,
    Complete,
}

impl Kind for Request {
    kind!(Request, "request", REQUEST_NULL, Request);
    const LEAK: Option<&str> = Some("a request was never completed or freed");

    fn predefine(_: Handle<Request>) -> Result<()> {
        let work = Work::Once(Started::done(Ok(Status::default())));
        Handle::new(SENT).predefine(Request { work, blame: Blame::Process });
        Ok(())
    }
}

impl Out<Request> {
    /// Stores a handle for an operation that has started. `blame` is a `Ref<Comm>` or an object's handle.
    #[inline(always)]
    pub fn set_started(self, request: Started, blame: impl Into<Blame>) -> Result<()> {
        self.create(Request { work: Work::Once(request), blame: blame.into() })
    }

    /// The same, for an operation whose status says nothing.
    #[inline]
    pub fn set_sent(self, request: Started, blame: impl Into<Blame>) -> Result<()> {
        // The checks examine a send when the program, not the library, finds it complete.
        if !transom_comm::check::is_on() && request.success().is_some() {
            self.set_finished();
            return Ok(());
        }
        self.set_started(request, blame)
    }

    /// Stores the handle of all operations that have succeeded and whose status says nothing.
    #[inline]
    pub fn set_finished(self) {
        self.set(Handle::new(SENT));
    }

    /// Stores a handle for a persistent request, each start of which calls `start`.
    pub fn set_persistent(
        self,
        start: impl Fn() -> Result<Started> + Send + Sync + 'static,
        blame: impl Into<Blame>,
    ) -> Result<()> {
        self.set_boxed(Box::new(start), Role::Other, blame.into())
    }

    /// The same for a send, which `MPI_Startall` lets go first.
    pub fn set_persistent_send(
        self,
        start: impl Fn() -> Result<Started> + Send + Sync + 'static,
        comm: Ref<Comm>,
    ) -> Result<()> {
        self.set_boxed(Box::new(start), Role::Send, comm.into())
    }

    pub fn set_partitioned(self, partitioned: Partitioned, blame: Blame) -> Result<()> {
        let start: Start = match &partitioned {
            Partitioned::Send(send) => {
                let send = send.clone();
                Box::new(move || Ok(send.start()))
            }
            Partitioned::Receive(receive) => {
                let receive = receive.clone();
                Box::new(move || Ok(receive.start()))
            }
            Partitioned::Nobody => Box::new(|| Ok(Request::from_nobody())),
        };
        self.set_boxed(start, Role::Partitioned(partitioned), blame)
    }

    fn set_boxed(self, start: Start, role: Role, blame: Blame) -> Result<()> {
        let persistent = Persistent::new(start, role);
        self.create(Request { work: Work::Persistent(Arc::new(persistent)), blame })
    }

    pub fn set_generalized(
        self,
        callbacks: [Callback; 3],
        poll: Option<Callback>,
        state: usize,
    ) -> Result<()> {
        if !process::has_joined() {
            process::World::current()?;
        }
        let generalized = Generalized::new(callbacks, poll, state);
        self.create(Request {
            work: Work::Generalized(Arc::new(generalized)),
            blame: Blame::Process,
        })
    }

    /// Reports a request that is not pending, then frees it or makes it inactive.
    #[inline]
    pub fn retire(self, status: Statuses) -> Result<()> {
        if self.retire_if_successful(status) { Ok(()) } else { self.retire_any(status) }
    }

    /// Retires a request that has succeeded, or does so as soon as its peer can make it.
    #[inline(always)]
    pub fn retire_soon(self, status: Statuses) -> bool {
        self.retire_if_successful(status)
            || (self.peek().await_briefly() && self.retire_if_successful(status))
    }

    /// The same in the commonest cases. Says whether this was one.
    #[inline(always)]
    pub fn retire_if_successful(self, status: Statuses) -> bool {
        let handle = self.peek();
        if handle.number() == SENT {
            status.set(Status::default());
            self.set_null();
            return true;
        }
        match handle.find_made().as_deref().map(|request| &request.work) {
            Some(Work::Once(started)) if let Some(success) = started.success() => {
                status.set(success);
                self.set_null();
                handle.remove().is_ok()
            }
            Some(Work::Persistent(persistent))
                if let Some(success) = persistent.active().and_then(Started::success) =>
            {
                status.set(success);
                persistent.deactivate();
                true
            }
            _ => false,
        }
    }

    #[inline(never)]
    fn retire_any(self, status: Statuses) -> Result<()> {
        let handle = self.peek();
        let reported = handle.report(status);
        if reported.as_ref().is_err_and(Failure::leaves_pending) {
            return reported;
        }
        if handle.number() == SENT {
            self.set_null();
        } else if let Some(request) = handle.find() {
            if let Work::Persistent(persistent) = &request.work {
                persistent.deactivate();
            } else {
                self.set_null();
                handle.destroy()?;
            }
        }
        reported
    }

    /// `MPI_Request_free`. An operation that has started goes on.
    pub fn release(self) -> Result<()> {
        let (request, handle) = (self.get()?, self.peek());
        self.set_null();
        match &request.work {
            _ if handle.number() == SENT => Ok(()),
            // Its handle must last until the program says that it is complete.
            Work::Generalized(generalized) if !generalized.clone().release() => Ok(()),
            _ => handle.destroy(),
        }
    }
}

impl Handle<Request> {
    /// See [`Started::await_briefly`].
    #[inline(always)]
    pub fn await_briefly(self) -> bool {
        match self.find_made().as_deref().map(|request| &request.work) {
            Some(Work::Once(started)) => started.await_briefly(),
            Some(Work::Persistent(it)) => it.active().is_some_and(Started::await_briefly),
            _ => false,
        }
    }

    /// Makes no progress, but for a request that has its own callback for that.
    #[inline(always)]
    pub fn stage(self) -> Result<Stage> {
        if self.is_null() {
            return Ok(Stage::Inactive);
        }
        let is_complete = match &self.get()?.work {
            Work::Once(request) => Some(request.is_complete()),
            Work::Persistent(persistent) => persistent.active().map(Started::is_complete),
            Work::Generalized(generalized) => Some(generalized.poll()?),
        };
        Ok(is_complete.map_or(Stage::Inactive, |is_complete| {
            if is_complete { Stage::Complete } else { Stage::Pending }
        }))
    }

    /// Stores the status of a request that is not pending, and gives its failure if it has one.
    #[inline]
    pub fn report(self, status: Statuses) -> Result<()> {
        let report = |started: Option<&Started>| match started {
            Some(started) => {
                status.set(started.status().unwrap_or_default());
                // Another thread may have acknowledged the failure for which it looked complete.
                let pending = || bail!(ProcFailedPending, "the receive is still pending");
                started.result().map_or_else(pending, |result| Ok(result.map(drop)?))
            }
            None => {
                status.set_empty();
                Ok(())
            }
        };
        if self.is_null() {
            return report(None);
        }
        let request = self.get()?;
        match &request.work {
            Work::Once(started) => report(Some(started)),
            Work::Persistent(persistent) => report(persistent.active()),
            Work::Generalized(generalized) => generalized.query(status),
        }
        .map_err(|failure| failure.blame(request.blame))
    }

    #[inline]
    fn destroy(self) -> Result<()> {
        match self.remove()?.work {
            Work::Generalized(generalized) => generalized.free(),
            _ => Ok(()),
        }
    }

    /// The operation, safe from a thread that completes and frees the request meanwhile.
    fn shared_work(self) -> Result<Work> {
        self.get()?;
        Request::table()
            .pinned(self.number(), |request| request.work.clone())
            .ok_or_else(|| self.invalid())
    }

    /// Has `follow` take over from each operation of the request, and `prepare` run before each start.
    ///
    /// # Safety
    /// Nobody else knows the handle yet.
    pub unsafe fn surround(
        self,
        prepare: impl Fn() + Send + Sync + 'static,
        follow: impl Fn(Started) -> Started + Send + Sync + 'static,
    ) -> Result<()> {
        let work = match self.shared_work()? {
            Work::Once(started) => Work::Once(follow(started)),
            Work::Persistent(inner) => {
                let start = Box::new(move || {
                    prepare();
                    (inner.start)().map(&follow)
                });
                Work::Persistent(Arc::new(Persistent::new(start, Role::Other)))
            }
            generalized => generalized,
        };
        if self.is_predefined() {
            // It stands for an operation that has finished, and so has what follows that.
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { Request::table().change(self.number(), |request| request.work = work) };
        Ok(())
    }

    pub fn cancel(self) -> Result<()> {
        match self.shared_work()? {
            Work::Once(started) => started.cancel(),
            Work::Persistent(persistent) => {
                let Some(started) = persistent.share_active() else {
                    bail!(Request, "the persistent request has not been started");
                };
                started.cancel();
            }
            Work::Generalized(generalized) => generalized.cancel()?,
        }
        Ok(())
    }

    pub fn complete_generalized(self) -> Result<()> {
        let Work::Generalized(generalized) = self.shared_work()? else {
            bail!(Request, "the request was not made by MPI_Grequest_start");
        };
        if generalized.is_complete() {
            bail!(Request, "the generalized request is complete already");
        }
        let was_freed = generalized.release();
        generalized.complete();
        if was_freed { self.destroy() } else { Ok(()) }
    }

    /// Runs `action` on a partitioned request, and sends its failure to the request's error handler.
    pub fn with_partitioned<R>(self, action: impl FnOnce(&Partitioned) -> Result<R>) -> Result<R> {
        let blame = self.get()?.blame;
        let result = match &self.shared_work()? {
            Work::Persistent(persistent) if let Role::Partitioned(it) = &persistent.role => {
                Some(action(it))
            }
            _ => None,
        };
        let result = result.unwrap_or_else(|| bail!(Request, "the request is not partitioned"));
        result.map_err(|failure| failure.blame(blame))
    }
}

impl Request {
    /// A receive from `MPI_PROC_NULL`.
    pub fn from_nobody() -> Started {
        let CStatus { source, tag, .. } = CStatus::from_nobody();
        Started::done(Ok(Status { source: source as usize, tag, ..Status::default() }))
    }

    #[inline]
    pub fn is_persistent_send(&self) -> bool {
        matches!(&self.work, Work::Persistent(it) if matches!(it.role, Role::Send))
    }

    #[inline]
    pub fn start(&self) -> Result<()> {
        let start = || match &self.work {
            Work::Persistent(persistent) => persistent.activate(),
            _ => bail!(Request, "the request is not persistent"),
        };
        start().map_err(|failure| failure.blame(self.blame))
    }
}
