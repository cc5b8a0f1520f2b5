//! A receive from any source, whose message a failed rank might have been meant to send.

use std::sync::OnceLock;

use crate::completion::Outcome;
use crate::request::Hook;
use crate::{Communicator, Error, ErrorClass, Request};

/// What such a receive does while a failure has not been acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnFailure {
    Fail,
    /// It looks finished, with `ProcFailedPending`, but stays posted.
    Stay,
}

pub(super) struct Wildcard {
    pub receive: Request,
    pub comm: Communicator,
    pub on_failure: OnFailure,
    pub failure: OnceLock<Outcome>,
}

impl Hook for Wildcard {
    fn outcome(&self) -> Option<&Outcome> {
        if !self.receive.is_complete() {
            let error = self.comm.unacknowledged()?;
            if self.on_failure == OnFailure::Stay {
                let cause = format_args!("{error}; acknowledge that to go on with this receive");
                let pending = || Err(Error::new(ErrorClass::ProcFailedPending, cause)).into();
                return Some(self.failure.get_or_init(pending));
            }
            self.failure.get_or_init(|| Err(error).into());
            self.receive.cancel();
        }
        let outcome = self.receive.outcome()?;
        let has_failed = outcome.status.cancelled && self.on_failure == OnFailure::Fail;
        self.failure.get().filter(|_| has_failed).or(Some(outcome))
    }

    fn cancel(&self) {
        self.receive.cancel();
    }
}
