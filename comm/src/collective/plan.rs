//! The three forms of a collective: blocking, nonblocking and persistent.

use std::pin::Pin;
use std::sync::Arc;

use super::fingerprint::Purpose;
use super::operation::Operation;
use super::steps::Steps;
use crate::{Communicator, Request, Result, Status, spawn};

/// A collective whose arguments have been checked, and which has its place in the communicator's
/// order of collectives.
///
/// As in MPI, [`run`](Self::run) matches only `run` on the other ranks. Awaiting a plan counts as
/// the nonblocking form.
#[must_use = "the other ranks wait until the plan is run or started"]
pub struct Plan<'c> {
    steps: Steps<'c>,
    operation: Operation,
}

impl<'c> Plan<'c> {
    #[inline]
    pub(super) fn new(comm: &'c Communicator, operation: Operation) -> Self {
        Plan { steps: Steps::blocking(comm, Purpose::Program), operation }
    }

    /// Blocks until this rank's part is done. It may wait for every other rank to arrive.
    #[inline]
    pub fn run(self) -> Result<()> {
        if crate::check::is_on() {
            return super::types::run_checked(&self.steps, &self.operation);
        }
        self.steps.run(&self.operation)
    }

    /// Starts the collective and returns at once.
    pub fn start(self) -> Request {
        let performance = self.into_nonblocking();
        spawn(async move { performance.await.map(|()| Status::default()) })
    }

    /// Keeps the plan, to be started any number of times.
    pub fn persistent(self) -> Persistent {
        Persistent(Arc::new(Plan { steps: self.steps.nonblocking(), operation: self.operation }))
    }

    fn into_nonblocking(self) -> impl Future<Output = Result<()>> + Send + use<> {
        let (steps, operation) = (self.steps.nonblocking(), self.operation);
        async move { steps.perform(&operation).await }
    }
}

impl IntoFuture for Plan<'_> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.into_nonblocking())
    }
}

/// A collective that can be started again and again, on the same buffers.
#[derive(Clone)]
pub struct Persistent(Arc<Plan<'static>>);

impl Persistent {
    /// Starts the collective. The previous start must have completed.
    pub fn start(&self) -> Request {
        let plan = self.0.clone();
        spawn(async move { plan.steps.perform(&plan.operation).await.map(|()| Status::default()) })
    }
}
