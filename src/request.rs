//! Operations that are under way.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use transom_comm as raw;

use crate::form::Lent;
use crate::scope::{Pending, Ticket};
use crate::{Result, Status};

/// An operation that is under way, and that gives its buffers `B` back when it is done.
///
/// Dropping a request neither waits nor cancels: the operation goes on, and buffers that it owns
/// are freed when it ends. A request is also a future, with the result of [`wait`](Self::wait).
pub struct Request<'scope, B: Send> {
    raw: raw::Request,
    /// `None` once they have been given back.
    buffers: Option<Lent<B>>,
    has_source: bool,
    ticket: Option<Ticket<'scope>>,
}

impl<'scope, B: Send> Request<'scope, B> {
    #[inline]
    pub(crate) fn new(raw: raw::Request, buffers: Lent<B>, has_source: bool) -> Self {
        Request { raw, buffers: Some(buffers), has_source, ticket: None }
    }

    #[inline]
    pub(crate) fn watched_by(mut self, pending: &'scope Pending) -> Self {
        if !matches!(self.raw.result(), Some(Ok(_))) {
            self.ticket = Some(pending.add(self.raw.clone()));
        }
        self
    }

    /// Blocks until the operation is done, and gives the buffers back.
    #[inline]
    pub fn wait(mut self) -> Result<B> {
        Ok(self.finish()?.0)
    }

    /// Like [`wait`](Self::wait), and also tells what was received.
    #[inline]
    pub fn wait_with_status(mut self) -> Result<(B, Status)> {
        self.finish()
    }

    /// Makes progress, and says whether waiting would return at once.
    pub fn test(&self) -> bool {
        let _call = raw::Call::enter("Request::test");
        self.raw.test().is_some()
    }

    /// Withdraws a send or receive that is not yet matched. Its status tells whether that worked.
    pub fn cancel(&self) {
        self.raw.cancel();
    }

    #[inline]
    fn finish(&mut self) -> Result<(B, Status)> {
        let _call = raw::Call::enter("Request::wait");
        let result = self.raw.wait();
        if let Some(ticket) = self.ticket.take() {
            ticket.settle();
        }
        let buffers =
            self.buffers.take().expect("a future is not polled after its end").into_inner();
        Ok((buffers, Status::from_raw(result?, self.has_source)))
    }
}

impl<B: Send> Drop for Request<'_, B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(buffers) = self.buffers.take() {
            buffers.release_after(&self.raw);
        }
    }
}

// The buffers' memory is never inside the request.
impl<B: Send> Unpin for Request<'_, B> {}

/// Only polling makes progress, so a pending request asks to be polled again at once. That keeps
/// any executor but [`block_on`] busy.
impl<B: Send> Future for Request<'_, B> {
    type Output = Result<B>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<B>> {
        if self.test() {
            return Poll::Ready(self.finish().map(|finished| finished.0));
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<B: Send> fmt::Debug for Request<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("result", &self.raw.result()).finish_non_exhaustive()
    }
}

/// Waits for all `requests`, also after one has failed, and gives their buffers in order.
pub fn wait_all<'scope, B: Send>(
    requests: impl IntoIterator<Item = Request<'scope, B>>,
) -> Result<Vec<B>> {
    // An iterator may start its operations lazily, and one may depend on a later one.
    let started: Vec<_> = requests.into_iter().collect();
    let results: Vec<_> = started.into_iter().map(Request::wait).collect();
    results.into_iter().collect()
}

/// Waits until one of `requests` is done and gives its index; `None` if there are none.
pub fn wait_any<B: Send>(requests: &[Request<'_, B>]) -> Option<usize> {
    let _call = raw::Call::enter("wait_any");
    let find = || requests.iter().position(|request| request.raw.is_complete());
    if !requests.is_empty() {
        raw::wait_until(|| find().is_some());
    }
    find()
}

/// Runs a future on this thread, which sleeps while no message arrives.
///
/// The future must wait for nothing but requests.
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let _call = raw::Call::enter("block_on");
    let mut future = std::pin::pin!(future.into_future());
    // A future that awaits no request needs no session.
    match future.as_mut().poll(&mut Context::from_waker(std::task::Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => raw::block_on(future),
    }
}
