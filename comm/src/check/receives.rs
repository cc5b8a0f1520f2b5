//! Receives whose buffers overlap, and receives of other types than were sent.

use std::sync::Mutex;

use transom_datatype::Buffer;
use transom_transport::locked;

use super::{Loan, Signature, Site, Use, clock, error};
use crate::completion::Outcome;
use crate::engine::Envelope;
use crate::request::Hook;
use crate::{Context, Request, Status};

struct Receive {
    operation: Request,
    context: Context,
    site: Site,
    buffer: Buffer,
    /// Until the program has seen it complete.
    loan: Mutex<Option<Loan>>,
}

/// Checks the receive into `buffer` that `start` starts.
pub(crate) fn receive(
    context: Context,
    buffer: &Buffer,
    start: impl FnOnce() -> Request,
) -> Request {
    let site = Site::here();
    let loan = Mutex::new(Some(Loan::new(buffer, buffer.len(), Use::Receive, site)));
    Request::hooked(Receive { operation: start(), context, site, buffer: buffer.clone(), loan })
}

impl Hook for Receive {
    fn outcome(&self) -> Option<&Outcome> {
        let outcome = self.operation.outcome()?;
        if locked(&self.loan).take().is_some() && !outcome.status.cancelled {
            self.on_completion(outcome);
        }
        Some(outcome)
    }

    fn cancel(&self) {
        self.operation.cancel();
    }
}

impl Receive {
    fn on_completion(&self, outcome: &Outcome) {
        let Status { source, tag, bytes, note, .. } = outcome.status;
        clock::take_in(Envelope::new(self.context, Some(source), Some(tag)));
        let (sent, wanted) = (Signature(note), Signature::of_start(self.buffer.datatype(), bytes));
        if outcome.error.is_none() && sent.contradicts(wanted) {
            error("the types of sender and receiver do not match", self.site, || {
                format!(
                    "rank {source} sent {bytes} bytes of {sent} with tag {tag}, but they are received as {wanted}"
                )
            });
        }
    }
}
