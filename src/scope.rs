//! Nonblocking operations on borrowed buffers.
//!
//! The scope, not the request, keeps the list of what is under way, so forgetting a request is harmless.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use transom_comm as raw;

use crate::Result;
use crate::form::Scoped;
use crate::unwind::abort_because;

/// The stretch of a program within which some operations finish. See [`scope`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    pending: Pending,
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

/// Runs `body`, and then waits for every operation that it started [`within`](crate::Communicator::within) the scope.
///
/// ```no_run
/// # fn f(world: &transom::Communicator, left: usize, right: usize) -> transom::Result<()> {
/// let (outgoing, mut incoming) = ([1.0; 100], [0.0; 100]);
/// transom::scope(|scope| {
///     let world = world.within(scope);
///     world.receive(&mut incoming, left, 0)?;
///     world.send(&outgoing, right, 0)?;
///     Ok(())
/// })?;
/// # Ok(()) }
/// ```
///
/// It fails with the first error of an operation that `body` did not wait for. If `body` fails,
/// sends and receives that are not yet matched are cancelled. If it panics while an operation is
/// under way, the job is aborted, because another process may be writing to the buffer.
///
/// A buffer stays borrowed until the scope ends, whatever happens to its request. So it
/// cannot be a local variable of `body`.
pub fn scope<'env, R>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
) -> Result<R> {
    let scope = Scope { pending: Pending::default(), scope: PhantomData, env: PhantomData };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let requests = std::mem::take(&mut scope.pending.lock().requests);
    let outcome = outcome.unwrap_or_else(|panic| {
        if !requests.values().all(raw::Request::is_complete) {
            abort_because("a panic left a scope while operations were using its buffers");
        }
        panic::resume_unwind(panic)
    });
    if outcome.is_err() {
        requests.values().for_each(raw::Request::cancel);
    }
    let _call = raw::Call::enter("the end of a scope");
    let waited =
        requests.values().map(|request| request.wait().map(drop)).fold(Ok(()), Result::and);
    outcome.and_then(|value| waited.map(|()| value))
}

impl<'scope> Scope<'scope, '_> {
    pub(crate) fn form(&'scope self) -> Scoped<'scope> {
        Scoped { pending: &self.pending, invariant: PhantomData }
    }
}

/// The requests whose results nobody has seen.
#[derive(Debug, Default)]
pub(crate) struct Pending(Mutex<Requests>);

#[derive(Debug, Default)]
struct Requests {
    requests: BTreeMap<u64, raw::Request>,
    started: u64,
}

/// A request's place in its scope.
pub(crate) struct Ticket<'scope>(&'scope Pending, u64);

impl Pending {
    fn lock(&self) -> MutexGuard<'_, Requests> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, request: raw::Request) -> Ticket<'_> {
        let mut list = self.lock();
        list.started += 1;
        let number = list.started;
        list.requests.insert(number, request);
        Ticket(self, number)
    }
}

impl Ticket<'_> {
    /// Takes a request that has finished off the list.
    pub fn settle(self) {
        self.0.lock().requests.remove(&self.1);
    }
}
