//! The messages of one collective call, kept apart from the user's and from other calls'.

use transom_datatype::Buffer;

use crate::engine::{Envelope, Outgoing};
use crate::runtime::engine;
use crate::{Communicator, Rank, Request, Tag};

/// A private channel among the members of a communicator. Ranks count in [`Communicator::peers`].
#[derive(Clone, Debug)]
pub struct Exchange {
    communicator: Communicator,
    sequence: u32,
    note: u32,
}

impl Communicator {
    /// Opens the channel of the next collective call. Receivers find `fingerprint` in [`Status::note`](crate::Status).
    pub fn exchange(&self, fingerprint: u32) -> Exchange {
        self.exchange_number(self.next_sequence(), fingerprint)
    }

    /// Opens the channel of the collective call that has taken this sequence number.
    pub(crate) fn exchange_number(&self, sequence: u32, fingerprint: u32) -> Exchange {
        Exchange { communicator: self.clone(), sequence, note: fingerprint }
    }
}

impl Exchange {
    /// The communicator of the call.
    pub fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    /// How many collective calls came before this one.
    pub fn sequence(&self) -> u32 {
        self.sequence
    }

    /// Starts to send `buffer`.
    pub fn send(&self, buffer: &Buffer, to: Rank) -> Request {
        self.send_noted(buffer, to, self.note)
    }

    /// Starts to send `buffer` with another note than the fingerprint.
    pub fn send_noted(&self, buffer: &Buffer, to: Rank, note: u32) -> Request {
        let (to, envelope) =
            (self.communicator.peers().process(to), self.envelope_from(self.communicator.rank()));
        engine().start_send(Outgoing { to, envelope, note, synchronous: false }, buffer, Vec::new())
    }

    /// Starts to receive into `buffer`.
    pub fn receive(&self, buffer: &Buffer, from: Rank) -> Request {
        engine().start_receive(self.envelope_from(from), buffer)
    }

    fn envelope_from(&self, source: Rank) -> Envelope {
        Envelope::new(
            self.communicator.context().collective(),
            Some(source),
            Some(self.sequence as Tag & Tag::MAX),
        )
    }
}
