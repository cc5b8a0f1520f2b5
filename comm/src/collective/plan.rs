//! The three forms of a collective: blocking, nonblocking and persistent.

use std::sync::Arc;

use super::board::Lazy;
use super::fingerprint::Purpose;
use super::lane::{Lane, Work};
use super::operation::{Call, Operation};
use super::reduce::Run;
use super::steps::Steps;
use crate::{Communicator, Request, Result, Status, spawn};

/// A collective whose arguments have been checked, and which has its place in the communicator's
/// order of collectives.
///
/// As in MPI, [`run`](Self::run) matches only `run` on the other ranks.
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
        let prepared = self.prepare();
        prepared.start(&prepared.steps.comm().collective_state().lane)
    }

    /// Keeps the plan, to be started any number of times.
    pub fn persistent(self) -> Persistent {
        Persistent { prepared: self.prepare(), lane: Lazy::default() }
    }

    fn prepare(self) -> Arc<Prepared> {
        let (call, operation) = (self.steps.describe(&self.operation), self.operation);
        let run = match &operation {
            Operation::Reduce(reduce) => reduce.as_run(self.steps.comm().size()),
            _ => None,
        };
        Arc::new(Prepared { steps: self.steps.nonblocking(), call, operation, run })
    }
}

/// A plan with all that a start needs.
pub(super) struct Prepared {
    steps: Steps<'static>,
    call: Call,
    pub operation: Operation,
    run: Option<Run>,
}

impl Prepared {
    #[inline]
    fn start(self: &Arc<Self>, lane: &Lazy<Arc<Lane>>) -> Request {
        let (steps, call) = (&self.steps, &self.call);
        let make = || Ok(Some(Lane::new(steps)));
        if call.may_meet()
            && steps.comm().damage().is_none()
            && let Ok(Some(lane)) = lane.get(steps.comm(), make)
            && !lane.is_closed()
        {
            if lane.takes(call) {
                let run = self.run.filter(|_| lane.board().is_some());
                let work = run.map_or_else(|| Work::Any(self.clone()), Work::Run);
                return lane.start(call.clone(), steps.sequence(), work);
            }
            lane.start(call.clone(), steps.sequence(), Work::Elsewhere);
        }
        let prepared = self.clone();
        spawn(async move { prepared.exchange().await.map(|()| Status::default()) })
    }

    /// Does the collective by messages.
    pub async fn exchange(&self) -> Result<()> {
        self.steps.exchange(&self.operation, self.call.clone(), true).await
    }
}

/// A collective that can be started again and again, on the same buffers.
pub struct Persistent {
    prepared: Arc<Prepared>,
    /// Its own, since ranks may start persistent collectives in different orders.
    lane: Lazy<Arc<Lane>>,
}

impl Persistent {
    /// Starts the collective. The previous start must have completed.
    #[inline]
    pub fn start(&self) -> Request {
        self.prepared.start(&self.lane)
    }
}
