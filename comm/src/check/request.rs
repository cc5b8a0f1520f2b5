//! A request that is examined when the program first sees it complete: the last moment at which
//! its buffer is still the library's.

use std::sync::OnceLock;

use crate::Request;
use crate::completion::Outcome;
use crate::request::Hook;

/// What is to be checked about one operation.
pub(super) trait Duty: Send + Sync {
    /// Whether the program may go on although the operation has not finished.
    fn lets_go(&self) -> bool {
        false
    }

    fn on_cancel(&self) {}

    fn on_completion(&self, outcome: &Outcome);
}

pub(super) struct Checked {
    operation: Request,
    duty: Box<dyn Duty>,
    seen: OnceLock<Outcome>,
}

impl Checked {
    pub(super) fn request(operation: Request, duty: impl Duty + 'static) -> Request {
        Request::hooked(Checked { operation, duty: Box::new(duty), seen: OnceLock::new() })
    }
}

impl Hook for Checked {
    fn outcome(&self) -> Option<&Outcome> {
        self.seen.get().or_else(|| {
            let outcome = self.operation.outcome().cloned();
            let outcome = outcome.or_else(|| self.duty.lets_go().then(Outcome::default))?;
            Some(self.seen.get_or_init(|| {
                self.duty.on_completion(&outcome);
                outcome
            }))
        })
    }

    fn cancel(&self) {
        if self.seen.get().is_none() {
            self.duty.on_cancel();
            self.operation.cancel();
        }
    }
}
