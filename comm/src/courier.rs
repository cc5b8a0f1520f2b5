//! Messages that the library sends for itself, on a communicator that no program sees.
//!
//! `--check` leaves them alone, and nothing here makes progress, so tasks may use them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use transom_datatype::Buffer;

use crate::engine::{Envelope, Outgoing};
use crate::runtime::engine;
use crate::{Communicator, Rank, Request, Result, Status, Tag, host, spawn_in_background, until};

/// The library's way to the ranks of a communicator. Ranks and tags must be valid.
#[derive(Clone)]
pub struct Courier(pub Communicator);

impl Courier {
    /// Starts to send `buffer`.
    pub fn send(&self, buffer: &Buffer, to: Rank, tag: Tag) -> Request {
        engine().start_send(self.outgoing(to, tag), buffer, Vec::new())
    }

    /// Sends a copy of `bytes`, which needs no waiting for.
    pub fn send_copy(&self, bytes: &[u8], to: Rank, tag: Tag) {
        engine().send_owned(self.outgoing(to, tag), bytes.to_vec());
    }

    /// Starts to receive into `buffer`.
    pub fn receive(&self, buffer: &Buffer, from: Rank, tag: Tag) -> Request {
        let envelope = Envelope::new(self.0.context(), Some(from), Some(tag));
        engine().start_receive(Some(self.0.peers().process(from)), envelope, buffer)
    }

    fn outgoing(&self, to: Rank, tag: Tag) -> Outgoing {
        self.0.outgoing(to, tag).expect("the library names valid ranks and tags")
    }
}

/// A task that answers other ranks even while the program computes. Dropping it lets it go on.
pub struct Service {
    is_stopping: Arc<AtomicBool>,
    task: Request,
}

/// The messages for a [`Service`].
pub struct Inquiries {
    courier: Courier,
    tag: Tag,
    room: Vec<u64>,
    is_stopping: Arc<AtomicBool>,
}

impl Service {
    /// Runs `serve` on the messages with `tag`, which have up to `most_bytes`.
    /// If it fails the job ends, since others would wait for ever.
    pub fn start<F: Future<Output = Result<()>> + Send + 'static>(
        courier: &Courier,
        (tag, most_bytes): (Tag, usize),
        serve: impl FnOnce(Inquiries) -> F,
    ) -> Service {
        let (is_stopping, title) = (Arc::new(AtomicBool::new(false)), courier.0.to_string());
        let room = vec![0; most_bytes.div_ceil(size_of::<u64>())];
        let serving = serve(Inquiries {
            courier: courier.clone(),
            tag,
            room,
            is_stopping: is_stopping.clone(),
        });
        let task = spawn_in_background(async move {
            match serving.await {
                Ok(()) => Ok(Status::default()),
                Err(error) => host().life_cycle().fail(&format!("cannot serve {title}: {error}")),
            }
        });
        Service { is_stopping, task }
    }

    /// Ends it, once no rank has an inquiry for it.
    pub fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        host().doorbell().ring();
        let _ = self.task.wait();
    }
}

impl Inquiries {
    /// The next sender and its bytes, which are aligned to a word; `None` once the service stops.
    pub async fn next(&mut self) -> Result<Option<(Rank, &mut [u8])>> {
        let (address, len) = (self.room.as_mut_ptr().expose_provenance(), size_of_val(&*self.room));
        // SAFETY: the room stays borrowed until the receive has finished, since tasks are never dropped.
        let buffer = unsafe { Buffer::of_bytes(address, len) };
        let envelope = Envelope::new(self.courier.0.context(), None, Some(self.tag));
        let next = engine().start_receive(None, envelope, &buffer);
        until(|| next.has_completed_quietly() || self.is_stopping.load(SeqCst)).await;
        if !next.has_completed_quietly() {
            next.cancel();
        }
        let Status { source, bytes, cancelled, .. } = next.await?;
        let room = zerocopy::IntoBytes::as_mut_bytes(&mut self.room[..]);
        Ok((!cancelled).then(|| (source, &mut room[..bytes])))
    }
}
