//! Messages that the library sends for itself, kept apart from the program's and from other calls'.
//!
//! `--check` leaves them alone, and starting one makes no progress, so tasks may use them.

use transom_datatype::Buffer;

use crate::check::clock;
use crate::engine::{Envelope, Outgoing};
use crate::point_to_point::Pattern;
use crate::state::engine;
use crate::{Communicator, Context, Group, Rank, Request, Result, Tag};

/// A private channel between this rank and the members of a group, whose ranks must be valid.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    group: &'a Group,
    context: Context,
    me: Rank,
    tag: Tag,
    /// See [`Outgoing::is_hot`].
    pub(crate) is_hot: bool,
}

impl Communicator {
    /// The channel with this tag, on a communicator that no program sees.
    pub fn exchange(&self, tag: Tag) -> Exchange<'_> {
        Exchange {
            group: self.peers(),
            context: self.context(),
            me: self.rank(),
            tag,
            is_hot: false,
        }
    }

    /// Waits for the next message that `from` has sent on that channel, whatever its length.
    pub fn receive_bytes(&self, from: Rank, tag: Tag) -> Result<Vec<u8>> {
        let message =
            self.claim_unless(Pattern { source: Some(from), tag: Some(tag) }, || self.fault())?;
        let mut bytes = vec![0; message.status().bytes];
        // SAFETY: the vector outlives the wait.
        let room = unsafe { Buffer::of_bytes(bytes.as_mut_ptr().expose_provenance(), bytes.len()) };
        message.start_unchecked(&room).wait()?;
        Ok(bytes)
    }
}

impl<'a> Exchange<'a> {
    /// The channel to the peers, for the collective call that has taken this `sequence` number.
    pub(crate) fn with_peers(comm: &'a Communicator, sequence: u32) -> Self {
        Exchange {
            context: comm.context().collective(),
            ..comm.exchange(sequence as Tag & Tag::MAX)
        }
    }

    /// The same call's channel within the local group.
    pub(crate) fn with_members(comm: &'a Communicator, sequence: u32) -> Self {
        let peers = Self::with_peers(comm, sequence);
        if !comm.is_inter() {
            return peers;
        }
        let context = Context::named((comm.context(), "members")).collective();
        Exchange { group: comm.group(), context, ..peers }
    }

    /// A second channel beside this one.
    pub(crate) fn aside(self) -> Self {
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

    /// Under `--check`, sends this rank's clock ahead of a message to `to`.
    pub(crate) fn send_clock(&self, to: Rank) {
        clock::send_ahead(self.group.process(to), self.envelope_from(self.me));
    }

    /// Takes in those that have come ahead of the messages of `from`.
    pub(crate) fn take_clock(&self, from: Rank) {
        clock::take_in(self.envelope_from(from));
    }

    fn outgoing(&self, to: Rank, note: u32) -> Outgoing {
        let (to, envelope) = (self.group.process(to), self.envelope_from(self.me));
        Outgoing { note, is_hot: self.is_hot, ..Outgoing::new(to, envelope) }
    }

    fn envelope_from(&self, source: Rank) -> Envelope {
        Envelope::new(self.context, Some(source), Some(self.tag))
    }
}
