//! The state that a request shares with whoever finishes it.
//!
//! Cost: for a receive or a query, no allocation and no atomic instruction; else one of each. An `Arc`
//! and a `OnceLock` would take five, which is a third of an exchange of short messages.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

use spin::Yield;
use spin::once::Once;

use crate::envelope::Envelope;
use crate::{Context, Error, Process, Rank, Result, Tag};

/// What a finished operation reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender of a received message.
    pub source: Rank,
    /// Its tag.
    pub tag: Tag,
    /// The packed bytes that were stored, or for a probe those that wait.
    pub bytes: usize,
    /// Whether the operation was cancelled instead.
    pub cancelled: bool,
    /// The fingerprint that the sender of a collective's message gave it.
    pub note: u32,
}

impl Status {
    /// The status of an operation that moved this many bytes and has no sender.
    pub fn of_bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }
}

/// A status and perhaps an error: a truncated receive has both.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    pub status: Status,
    pub error: Option<Error>,
}

/// That of an operation that has nothing to report.
pub(crate) static BLANK: Outcome = Outcome {
    status: Status { source: 0, tag: 0, bytes: 0, cancelled: false, note: 0 },
    error: None,
};

impl Outcome {
    pub fn cancelled() -> Self {
        Self { status: Status { cancelled: true, ..Status::default() }, error: None }
    }

    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Result<Status>> for Outcome {
    #[inline]
    fn from(result: Result<Status>) -> Self {
        match result {
            Ok(status) => Self { status, error: None },
            Err(error) => Self { status: Status::default(), error: Some(error) },
        }
    }
}

/// What a pending operation is, to cancel it or to describe it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    Send(Process, Envelope),
    Receive(Option<Process>, Envelope),
    /// A request to the service of this context.
    Query(Process, Context),
    Task,
    Manual,
}

/// A counted reference to the state of one operation. Two are equal if they are of the same.
#[derive(PartialEq)]
pub(crate) struct Completion(NonNull<Shared>);

pub(crate) struct Shared {
    owners: AtomicUsize,
    pub operation: Operation,
    /// Somebody has the right to write the outcome.
    is_claimed: AtomicBool,
    is_finished: AtomicBool,
    /// One of the owners is [`Spares`], which neither clones nor drops it.
    is_spare: AtomicBool,
    outcome: UnsafeCell<Outcome>,
    /// The task that awaits it. It is set under the engine's lock, under which the engine finishes.
    pub waker: Once<Waker, Yield>,
    /// Keeps the private copy that a buffered send reads from.
    _copy: Vec<u8>,
}

// SAFETY: the outcome is written once, by one thread, and read only after `is_finished` says so.
unsafe impl Send for Completion {}
// SAFETY: the same.
unsafe impl Sync for Completion {}

impl Completion {
    /// One reference for the request, and one for whoever finishes it.
    #[inline]
    pub fn pair(operation: Operation) -> [Self; 2] {
        Self::owning(operation, Vec::new())
    }

    #[inline]
    pub fn owning(operation: Operation, copy: Vec<u8>) -> [Self; 2] {
        Self::references(operation, None, copy)
    }

    #[inline]
    pub fn finished(outcome: Outcome) -> Self {
        let [only] = Self::references(Operation::Manual, Some(outcome), Vec::new());
        only
    }

    #[inline(always)]
    fn references<const OWNERS: usize>(
        operation: Operation,
        outcome: Option<Outcome>,
        copy: Vec<u8>,
    ) -> [Self; OWNERS] {
        let shared = NonNull::from(Box::leak(Box::new(Shared {
            owners: OWNERS.into(),
            operation,
            is_claimed: outcome.is_some().into(),
            is_finished: outcome.is_some().into(),
            is_spare: false.into(),
            outcome: outcome.unwrap_or_default().into(),
            waker: Once::new(),
            _copy: copy,
        })));
        std::array::from_fn(|_| Completion(shared))
    }

    #[inline]
    pub fn outcome(&self) -> Option<&Outcome> {
        // SAFETY: pairs with the Release store in `finish`, after which nobody writes.
        self.is_finished.load(Acquire).then(|| unsafe { &*self.outcome.get() })
    }

    /// Only the first call counts. Messages and queries are finished by the engine alone.
    #[inline(always)]
    pub fn finish(&self, outcome: Outcome) {
        let is_late = match self.operation {
            Operation::Task | Operation::Manual => self.is_claimed.swap(true, Relaxed),
            _ => self.is_finished.load(Relaxed),
        };
        if is_late {
            return;
        }
        // SAFETY: the claim or the engine's lock keeps other writers out, and nobody reads yet.
        // An outcome without an error owns nothing.
        unsafe { self.outcome.get().write(outcome) };
        self.is_finished.store(true, Release);
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }

    pub fn fail(&self, error: &Error) {
        self.finish(Err(error.clone()).into());
        // The thread that fails it may be about to sleep.
        crate::host().doorbell().ring();
    }
}

impl Deref for Completion {
    type Target = Shared;

    #[inline(always)]
    fn deref(&self) -> &Shared {
        // SAFETY: this reference is counted, so the box is alive.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Completion {
    #[inline]
    fn clone(&self) -> Self {
        self.owners.fetch_add(1, Relaxed);
        Completion(self.0)
    }
}

impl Drop for Completion {
    #[inline]
    fn drop(&mut self) {
        // Both acquire what the other owners have released here. Nobody can clone the only reference.
        let (is_spare, owners) = (self.is_spare.load(Acquire), self.owners.load(Acquire));
        if is_spare && owners == 2 {
            self.owners.store(1, Release);
        } else if owners == 1 || self.owners.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: `references` has leaked this box, and this was the last of them.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

impl std::fmt::Debug for Completion {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Completion").field(&self.operation).field(&self.outcome()).finish()
    }
}

/// Finished operations, whose memory serves again once their requests are gone. It is never dropped.
#[derive(Default)]
pub(crate) struct Spares(VecDeque<Completion>);

impl Spares {
    const MOST: usize = 256;

    #[inline(always)]
    pub fn keep(&mut self, completion: Completion) {
        if self.0.len() < Self::MOST && !completion.waker.is_completed() {
            completion.is_spare.store(true, Release);
            self.0.push_back(completion);
        }
    }

    /// As [`Completion::pair`].
    #[inline(always)]
    pub fn pair(&mut self, operation: Operation) -> [Completion; 2] {
        // Pairs with the release in `drop`.
        let Some(mut spare) = self.0.pop_front_if(|it| it.owners.load(Acquire) == 1) else {
            self.0.rotate_left(self.0.len().min(1));
            return Completion::pair(operation);
        };
        // SAFETY: this is the only reference.
        let shared = unsafe { spare.0.as_mut() };
        (shared.owners, shared.operation, shared.is_finished) = (2.into(), operation, false.into());
        (shared.is_spare, shared.outcome.get_mut().error) = (false.into(), None);
        [Completion(spare.0), spare]
    }
}

/// An operation as the engine hands it out: `None` if it has finished with nothing to report.
pub(crate) type Started = Option<Completion>;

#[inline]
pub(crate) fn finished(outcome: Outcome) -> Started {
    (outcome.error.is_some() || outcome.status != Status::default())
        .then(|| Completion::finished(outcome))
}
