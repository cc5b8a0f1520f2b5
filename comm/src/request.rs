//! Requests (section 3.7): handles to operations that finish later.
//!
//! Cost: a send that finishes at once, as most short ones do, allocates nothing.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{self, Poll, Waker};

use crate::collective::Lane;
use crate::completion::{BLANK, Completion, Operation, Outcome, Started, finished};
use crate::progress::watch_peer_of;
use crate::state::{engine, host, state};
use crate::{Result, Status, blocked, progress, wait_until};

/// An operation that has started. Dropping the request lets it go on unobserved.
#[derive(Clone)]
pub struct Request(State);

/// Two words, so that a request travels in registers.
#[derive(Clone)]
enum State {
    /// Finished, with nothing to report.
    Blank,
    Shared(Completion),
    Hooked(Arc<Box<dyn Hook>>),
    /// A collective with this ticket.
    InLane(u32, Arc<Lane>),
}

/// A request that decides for itself when it has finished. No lock of the library is held in a call.
pub(crate) trait Hook: Send + Sync {
    fn outcome(&self) -> Option<&Outcome>;

    fn cancel(&self) {}
}

struct Pair {
    send: Request,
    receive: Request,
}

impl Hook for Pair {
    fn outcome(&self) -> Option<&Outcome> {
        // Both are asked, so that a report names whichever is missing.
        let (sent, received) = self.send.outcome().zip(self.receive.outcome())?;
        Some(if sent.error.is_some() { sent } else { received })
    }

    fn cancel(&self) {
        self.send.cancel();
        self.receive.cancel();
    }
}

struct Polled<F>(F, OnceLock<Outcome>);

impl<F: Fn() -> Option<Result<Status>> + Send + Sync> Hook for Polled<F> {
    fn outcome(&self) -> Option<&Outcome> {
        self.1.get().or_else(|| self.0().map(|result| self.1.get_or_init(|| result.into())))
    }
}

impl From<Started> for Request {
    #[inline]
    fn from(started: Started) -> Self {
        Self(started.map_or(State::Blank, State::Shared))
    }
}

impl Request {
    /// A request that has already finished.
    #[inline]
    pub fn done(result: Result<Status>) -> Self {
        finished(result.into()).into()
    }

    /// A request that finishes with both, and has the receive's status. Cancelling it cancels both.
    pub fn pair(send: Request, receive: Request) -> Self {
        Self::hooked(Pair { send, receive })
    }

    /// A request that calls `poll` whenever it is looked at, until that gives its result.
    pub fn polled(poll: impl Fn() -> Option<Result<Status>> + Send + Sync + 'static) -> Self {
        Self::hooked(Polled(poll, OnceLock::new()))
    }

    /// A request that finishes when its completer says so, from any thread.
    pub fn manual() -> (Self, Completer) {
        Self::completed_by_hand(Operation::Manual)
    }

    /// The same, for work on a thread of the library, which speaks for itself in reports.
    pub fn in_background() -> (Self, Completer) {
        Self::completed_by_hand(Operation::Task)
    }

    fn completed_by_hand(operation: Operation) -> (Self, Completer) {
        let [started, completion] = Completion::pair(operation);
        (Some(started).into(), Completer(completion))
    }

    pub(crate) fn hooked(hook: impl Hook + 'static) -> Self {
        Self(State::Hooked(Arc::new(Box::new(hook))))
    }

    #[inline]
    pub(crate) fn in_lane(lane: Arc<Lane>, ticket: u32) -> Self {
        Self(State::InLane(ticket, lane))
    }

    /// Whether it has finished. This makes no progress.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.outcome().is_some()
    }

    /// The same for an operation of the engine, which a report then leaves out.
    pub fn has_completed_quietly(&self) -> bool {
        !matches!(&self.0, State::Shared(completion) if completion.outcome().is_none())
    }

    /// Its status once it has finished, also if it failed.
    #[inline]
    pub fn status(&self) -> Option<Status> {
        self.outcome().map(|outcome| outcome.status)
    }

    /// Its status, if it has finished without an error.
    #[inline(always)]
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
                None if self.await_briefly() => {}
                None => wait_until(|| self.is_complete()),
            }
        }
    }

    /// Makes progress once, and then watches the one ring that can finish it for as long as a peer
    /// that is ready takes. Says whether that has finished it.
    #[inline]
    pub fn await_briefly(&self) -> bool {
        matches!(&self.0, State::Shared(completion) if watch_peer_of(completion))
    }

    /// Withdraws a send or receive that is not yet matched. Its status then tells whether that worked.
    pub fn cancel(&self) {
        match &self.0 {
            State::Blank | State::InLane(..) => {}
            State::Shared(completion) => engine().cancel(completion),
            State::Hooked(hook) => hook.cancel(),
        }
    }

    #[inline(always)]
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        match &self.0 {
            State::Blank => Some(&BLANK),
            State::Shared(completion) if let Some(outcome) = completion.outcome() => Some(outcome),
            State::Shared(_) if !blocked::is_asked() => None,
            _ => self.any_outcome(),
        }
    }

    #[inline(never)]
    fn any_outcome(&self) -> Option<&Outcome> {
        match &self.0 {
            State::Blank => Some(&BLANK),
            State::Shared(completion) => completion.outcome().or_else(|| {
                if blocked::is_asked() {
                    blocked::explain_operation(completion.operation);
                }
                None
            }),
            State::Hooked(hook) => hook.outcome(),
            State::InLane(ticket, lane) => lane.outcome(*ticket),
        }
    }

    /// Has the engine wake a task when this finishes, and says whether it will or need not.
    /// The task must look at the request afterwards.
    pub(crate) fn wake_when_finished(&self, waker: &Waker) -> bool {
        let completion = match &self.0 {
            State::Blank => return true,
            State::Shared(completion) => completion,
            State::Hooked(_) | State::InLane(..) => return false,
        };
        match completion.operation {
            _ if completion.outcome().is_some() => true,
            Operation::Task | Operation::Manual => false,
            Operation::Send(..) | Operation::Receive(..) | Operation::Query(..) => {
                let _engine = engine();
                completion.waker.call_once(|| waker.clone()).will_wake(waker)
            }
        }
    }
}

/// Whether `waker` is a task's. A blocking call polls on every pass, and its waker does nothing.
#[inline]
pub(crate) fn is_of_task(waker: &Waker) -> bool {
    !waker.data().is_null()
}

impl Future for Request {
    type Output = Result<Status>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        if is_of_task(context.waker()) && !self.wake_when_finished(context.waker()) {
            context.waker().wake_by_ref();
        }
        self.result().map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            State::Shared(completion) => completion.fmt(formatter),
            _ => formatter.write_str("Request"),
        }
    }
}

/// The other half of a [`Request::manual`].
#[derive(Clone, Debug)]
pub struct Completer(Completion);

impl Completer {
    /// Finishes the request, unless that has been done, and wakes whoever waits for it.
    pub fn complete(&self, result: Result<Status>) {
        self.0.finish(result.into());
        host().doorbell().ring();
    }
}

/// Starts `work`, which then advances whenever this process makes progress.
pub fn spawn(work: impl Future<Output = Result<Status>> + Send + 'static) -> Request {
    let mut work = Box::pin(work);
    let poll = || work.as_mut().poll(&mut task::Context::from_waker(Waker::noop()));
    if let Poll::Ready(result) = crate::or_abort("a nonblocking operation", poll) {
        return Request::done(result);
    }
    spawn_later(work)
}

/// The same, but nothing of `work` runs now.
pub(crate) fn spawn_later(
    work: Pin<Box<impl Future<Output = Result<Status>> + Send + 'static>>,
) -> Request {
    let (request, completer) = Request::in_background();
    spawn_detached(async move { completer.complete(work.await) });
    request
}

/// The same for the library's own `work`, which nobody awaits.
pub(crate) fn spawn_detached(work: impl Future<Output = ()> + Send + 'static) {
    state().tasks.add(work);
    // Another thread may have taken in the task's messages and gone to sleep.
    host().doorbell().ring();
}
