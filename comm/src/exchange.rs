//! The messages of one collective call, kept apart from the user's and from other calls'.

use transom_datatype::Buffer;

use crate::engine::{Envelope, Outgoing};
use crate::state::engine;
use crate::{Communicator, Context, Group, Rank, Request, Tag};

/// A private channel between this rank and the members of a group.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    group: &'a Group,
    context: Context,
    me: Rank,
    sequence: u32,
    /// See [`Outgoing::is_hot`].
    pub is_hot: bool,
}

impl<'a> Exchange<'a> {
    /// The channel to the peers, for the call that has taken this `sequence` number.
    pub fn with_peers(comm: &'a Communicator, sequence: u32) -> Self {
        let context = comm.context().collective();
        Exchange { group: comm.peers(), context, me: comm.rank(), sequence, is_hot: false }
    }

    /// The same call's channel within the local group.
    pub fn with_members(comm: &'a Communicator, sequence: u32) -> Self {
        let peers = Self::with_peers(comm, sequence);
        if !comm.is_inter() {
            return peers;
        }
        let context = Context::named((comm.context(), "members")).collective();
        Exchange { group: comm.group(), context, ..peers }
    }

    /// A second channel beside this one.
    pub fn aside(self) -> Self {
        Exchange { context: Context::named((self.context, "aside")).collective(), ..self }
    }

    /// Starts to send `buffer`. The receiver finds `note` in its status.
    pub fn send(&self, buffer: &Buffer, to: Rank, note: u32) -> Request {
        engine().start_send(self.outgoing(to, note), buffer, Vec::new()).into()
    }

    /// Sends `bytes` without waiting for them to leave.
    pub fn send_copy(&self, bytes: &[u8], to: Rank, note: u32) {
        engine().send_owned(self.outgoing(to, note), bytes.to_vec());
    }

    /// Starts to receive into `buffer`.
    pub fn receive(&self, buffer: &Buffer, from: Rank) -> Request {
        engine()
            .start_receive(Some(self.group.process(from)), self.envelope_from(from), buffer)
            .into()
    }

    fn outgoing(&self, to: Rank, note: u32) -> Outgoing {
        let (to, envelope) = (self.group.process(to), self.envelope_from(self.me));
        Outgoing { note, is_hot: self.is_hot, ..Outgoing::new(to, envelope) }
    }

    fn envelope_from(&self, source: Rank) -> Envelope {
        Envelope::new(self.context, Some(source), Some(self.sequence as Tag & Tag::MAX))
    }
}
