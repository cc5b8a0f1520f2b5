//! The state of a persistent request (section 3.9).
//!
//! One thread at a time starts, tests and completes a request, but any other may cancel it. So only
//! a start and a cancellation take the lock, and a finished operation stays until the next start.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{PartitionedReceive, PartitionedSend, Request as Started};

use crate::prelude::*;

pub(super) type Start = Box<dyn Fn() -> Result<Started> + Send + Sync>;

pub(super) struct Persistent {
    pub start: Start,
    pub role: Role,
    is_active: AtomicBool,
    latest: UnsafeCell<Started>,
    replacing: Lock<()>,
}

// SAFETY: see the module's comment. `latest` is replaced under the lock, by the request's one thread.
unsafe impl Sync for Persistent {}

pub(super) enum Role {
    Send,
    Partitioned(Partitioned),
    Other,
}

pub enum Partitioned {
    Send(PartitionedSend),
    Receive(PartitionedReceive),
    /// The peer is `MPI_PROC_NULL`.
    Nobody,
}

impl Persistent {
    pub fn new(start: Start, role: Role) -> Persistent {
        let latest = Started::done(Ok(Status::default())).into();
        Persistent { start, role, is_active: false.into(), latest, replacing: Lock::new(()) }
    }

    /// The operation, for the thread that tests or completes the request.
    #[inline(always)]
    pub fn active(&self) -> Option<&Started> {
        // SAFETY: only that thread replaces it, in another call.
        self.is_active.load(Relaxed).then(|| unsafe { &*self.latest.get() })
    }

    /// The operation, for any thread.
    pub fn share_active(&self) -> Option<Started> {
        let _lock = self.replacing.lock();
        self.active().cloned()
    }

    #[inline(always)]
    pub fn activate(&self) -> Result<()> {
        if self.is_active.load(Relaxed) {
            bail!(Request, "the persistent request is still active: wait for it first");
        }
        let (started, lock) = ((self.start)()?, self.replacing.lock());
        // SAFETY: this is the request's one thread, and the lock keeps the others out.
        let finished = unsafe { self.latest.get().replace(started) };
        self.is_active.store(true, Relaxed);
        drop((lock, finished));
        Ok(())
    }

    #[inline(always)]
    pub fn deactivate(&self) {
        self.is_active.store(false, Relaxed);
    }
}
