//! Messages that the library sends for itself, on a communicator that no program sees.
//!
//! `--check` leaves them alone, and nothing here makes progress, so tasks may use them.

use transom_datatype::Buffer;

use crate::engine::{Envelope, Outgoing};
use crate::state::engine;
use crate::{Communicator, Rank, Request, Tag};

/// The library's way to the ranks of a communicator. Ranks and tags must be valid.
#[derive(Clone)]
pub struct Courier(pub Communicator);

impl Courier {
    /// Starts to send `buffer`.
    pub fn send(&self, buffer: &Buffer, to: Rank, tag: Tag) -> Request {
        engine().start_send(self.outgoing(to, tag), buffer, Vec::new()).into()
    }

    /// Sends a copy of `bytes`, which needs no waiting for.
    pub fn send_copy(&self, bytes: &[u8], to: Rank, tag: Tag) {
        engine().send_owned(self.outgoing(to, tag), bytes.to_vec());
    }

    /// Starts to receive into `buffer`.
    pub fn receive(&self, buffer: &Buffer, from: Rank, tag: Tag) -> Request {
        let envelope = Envelope::new(self.0.context(), Some(from), Some(tag));
        engine().start_receive(Some(self.0.peers().process(from)), envelope, buffer).into()
    }

    fn outgoing(&self, to: Rank, tag: Tag) -> Outgoing {
        self.0.outgoing(to, tag).expect("the library names valid ranks and tags")
    }
}
