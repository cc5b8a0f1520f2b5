//! Requests (section 3.7): handles to operations that finish later.
//!
//! Cost: a send that finishes at once, as most short ones do, allocates nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use spin::Yield;
use spin::once::Once;

use crate::check::Checked;
use crate::engine::Envelope;
use crate::runtime::engine;
use crate::{Error, Process, Rank, Result, Tag, host, progress, wait_until, witness};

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

static BLANK: Outcome = Outcome {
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
    Task,
    Manual,
}

/// The state that a request shares with whoever finishes it.
#[derive(Debug)]
pub(crate) struct Completion {
    pub operation: Operation,
    /// The standard library's cell would add three calls to every receive.
    outcome: Once<Outcome, Yield>,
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
        Arc::new(Self { operation, outcome: Once::new(), _copy: copy })
    }

    pub fn is_finished(&self) -> bool {
        self.outcome.get().is_some()
    }

    #[inline(always)]
    pub fn finish(&self, outcome: Outcome) {
        self.outcome.call_once(|| outcome);
    }
}

/// An operation that has started. Dropping the request lets it go on unobserved.
#[derive(Clone, Debug)]
pub struct Request(State);

/// Two words, so that a request travels in registers.
#[derive(Clone, Debug)]
enum State {
    /// Finished, with nothing to report.
    Blank,
    Shared(Arc<Completion>),
    Checked(Arc<Checked>),
    Pair(Arc<Pair>),
}

#[derive(Debug)]
struct Pair {
    send: Request,
    receive: Request,
}

impl Pair {
    #[inline(never)]
    fn outcome(&self) -> Option<&Outcome> {
        // Both are asked, so that a report names whichever is missing.
        let (sent, received) = self.send.outcome().zip(self.receive.outcome())?;
        Some(if sent.error.is_some() { sent } else { received })
    }
}

impl Request {
    /// A request that has already finished.
    #[inline]
    pub fn done(result: Result<Status>) -> Self {
        Self::finished(result.into())
    }

    /// A request that finishes with both, and has the receive's status. Cancelling it cancels both.
    pub fn pair(send: Request, receive: Request) -> Self {
        Self(State::Pair(Arc::new(Pair { send, receive })))
    }

    /// A request that finishes when its completer says so, from any thread.
    pub fn manual() -> (Self, Completer) {
        Self::completed_by_hand(Operation::Manual)
    }

    /// The same, for work on a thread of the library, which speaks for itself in reports.
    pub fn in_background() -> (Self, Completer) {
        Self::completed_by_hand(Operation::Task)
    }

    pub(crate) fn completed_by_hand(operation: Operation) -> (Self, Completer) {
        let completion = Completion::new(operation);
        (Self::watching(completion.clone()), Completer(completion))
    }

    #[inline]
    pub(crate) fn finished(outcome: Outcome) -> Self {
        if outcome.error.is_none() && outcome.status == Status::default() {
            return Self(State::Blank);
        }
        let (operation, outcome) = (Operation::Manual, Once::initialized(outcome));
        Self::watching(Arc::new(Completion { operation, outcome, _copy: Vec::new() }))
    }

    #[inline]
    pub(crate) fn watching(completion: Arc<Completion>) -> Self {
        Self(State::Shared(completion))
    }

    pub(crate) fn checked(checked: Checked) -> Self {
        Self(State::Checked(Arc::new(checked)))
    }

    /// Whether it has finished. This makes no progress.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.outcome().is_some()
    }

    /// The same for an unchecked receive, which a report then leaves out.
    pub fn has_completed_quietly(&self) -> bool {
        !matches!(&self.0, State::Shared(completion) if !completion.is_finished())
    }

    /// Its status once it has finished, also if it failed.
    #[inline]
    pub fn status(&self) -> Option<Status> {
        self.outcome().map(|outcome| outcome.status)
    }

    /// Its status, if it has finished without an error.
    #[inline]
    pub fn success(&self) -> Option<Status> {
        self.outcome().filter(|outcome| outcome.error.is_none()).map(|outcome| outcome.status)
    }

    /// Its result once it has finished.
    #[inline]
    pub fn result(&self) -> Option<Result<Status>> {
        self.outcome().map(|outcome| outcome.clone().into_result())
    }

    /// Makes progress once, and gives the result if it has finished.
    pub fn test(&self) -> Option<Result<Status>> {
        self.result().or_else(|| {
            progress();
            self.result()
        })
    }

    /// Blocks until it has finished.
    #[inline]
    pub fn wait(&self) -> Result<Status> {
        loop {
            match self.result() {
                Some(result) => return result,
                None => wait_until(|| self.is_complete()),
            }
        }
    }

    /// Withdraws a send or receive that is not yet matched. Its status then tells whether that worked.
    pub fn cancel(&self) {
        match &self.0 {
            State::Blank => {}
            State::Shared(completion) => engine().cancel(completion),
            State::Checked(checked) => checked.cancel(),
            State::Pair(pair) => [&pair.send, &pair.receive].into_iter().for_each(Request::cancel),
        }
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        match &self.0 {
            State::Blank => Some(&BLANK),
            State::Shared(completion) => completion.outcome.get().or_else(|| {
                if witness::is_asked() {
                    witness::explain_operation(completion.operation);
                }
                None
            }),
            State::Checked(checked) => checked.outcome(),
            State::Pair(pair) => pair.outcome(),
        }
    }
}

impl Future for Request {
    type Output = Result<Status>;

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<Self::Output> {
        self.result().map_or(Poll::Pending, Poll::Ready)
    }
}

/// The other half of a [`Request::manual`].
#[derive(Clone, Debug)]
pub struct Completer(Arc<Completion>);

impl Completer {
    /// Finishes the request, unless that has been done, and wakes whoever waits for it.
    pub fn complete(&self, result: Result<Status>) {
        self.0.finish(result.into());
        host().doorbell().ring();
    }
}
