//! Receives whose buffers overlap, and receives of other types than were sent.

use std::sync::{Mutex, OnceLock};

use transom_datatype::{Buffer, Footprint, FootprintKey, Footprints};
use transom_transport::locked;

use super::{Signature, Site, error};
use crate::completion::Outcome;
use crate::request::Hook;
use crate::{Request, Status};

/// The buffers of the receives that the program has not yet seen complete.
static PENDING: Mutex<Footprints<Site>> = Mutex::new(Footprints::new());

struct Receive {
    operation: Request,
    seen: OnceLock<()>,
    site: Site,
    buffer: Buffer,
    key: FootprintKey,
}

/// Checks the receive into `buffer` that `start` starts.
#[cold]
pub(crate) fn receive(buffer: &Buffer, start: impl FnOnce() -> Request) -> Request {
    let (site, footprint) = (Site::here(), Footprint::of(buffer));
    let mut pending = locked(&PENDING);
    let rival = pending.find(&footprint).map(|(&other, bytes)| (other, bytes));
    let key = pending.insert(footprint, site);
    drop(pending);
    if let Some((other, bytes)) = rival {
        error("two pending receives write to the same memory", site, || {
            let (len, start) = (bytes.len(), bytes.start);
            format!("the {len} bytes at {start:#x} also belong to the unfinished {other}")
        });
    }
    Request::hooked(Receive {
        operation: start(),
        seen: OnceLock::new(),
        site,
        buffer: buffer.clone(),
        key,
    })
}

impl Hook for Receive {
    fn outcome(&self) -> Option<&Outcome> {
        self.operation
            .outcome()
            .inspect(|outcome| *self.seen.get_or_init(|| self.on_completion(outcome)))
    }

    fn cancel(&self) {
        self.operation.cancel();
    }
}

impl Receive {
    /// The program first sees it complete: the last moment at which its buffer is the library's.
    fn on_completion(&self, outcome: &Outcome) {
        locked(&PENDING).remove(self.key);
        let Status { source, tag, bytes, note, .. } = outcome.status;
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

impl Drop for Receive {
    fn drop(&mut self) {
        locked(&PENDING).remove(self.key);
    }
}
