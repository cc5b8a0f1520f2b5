//! The state that a request shares with whoever finishes it.

use std::sync::Arc;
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

#[derive(Debug)]
pub(crate) struct Completion {
    pub operation: Operation,
    /// The standard library's cell would add three calls to every receive.
    outcome: Once<Outcome, Yield>,
    /// The task that awaits it. It is set under the engine's lock, under which the engine finishes.
    pub waker: Once<Waker, Yield>,
    /// Keeps the private copy that a buffered send reads from.
    _copy: Vec<u8>,
}

impl Completion {
    #[inline]
    pub fn new(operation: Operation) -> Arc<Self> {
        Self::owning(operation, Vec::new())
    }

    #[inline]
    pub fn owning(operation: Operation, copy: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { operation, outcome: Once::new(), waker: Once::new(), _copy: copy })
    }

    #[inline]
    pub fn finished(outcome: Outcome) -> Arc<Self> {
        let (operation, outcome) = (Operation::Manual, Once::initialized(outcome));
        Arc::new(Self { operation, outcome, waker: Once::new(), _copy: Vec::new() })
    }

    #[inline]
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.get()
    }

    #[inline(always)]
    pub fn finish(&self, outcome: Outcome) {
        self.outcome.call_once(|| outcome);
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }

    pub fn fail(&self, error: &Error) {
        self.finish(Err(error.clone()).into());
    }
}

/// An operation as the engine hands it out: `None` if it has finished with nothing to report.
pub(crate) type Started = Option<Arc<Completion>>;

#[inline]
pub(crate) fn finished(outcome: Outcome) -> Started {
    (outcome.error.is_some() || outcome.status != Status::default())
        .then(|| Completion::finished(outcome))
}
