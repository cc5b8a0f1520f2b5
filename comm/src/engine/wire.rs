//! What ranks say to each other.
//!
//! A short message is one `Eager` record. A long or synchronous one begins with
//! an `Offer`, and once a receive has matched it goes on in one of five ways:
//!
//! ```text
//! single copy:  Offer →   ← Assist (if long enough to share)   ← Taken
//! shared ring:  Offer →   ← Feed   Part →  Part →  ...         ← Taken
//! RDMA:         Offer →   (the receiver reads the data)        ← Taken
//! two GPUs:     Export →  Offer →  (the receiver copies)        ← Taken
//! pipeline:     Offer →   ← Pull   Data →  Data →  ...
//! ```

use transom_transport::{Header, Remote};
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

pub use crate::envelope::Envelope;
use crate::{Process, Rank, Status};

/// The kind of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    /// A whole message, or the end of one that began with `Piece`s.
    Eager,
    /// The start of a short message that found no cell, or that a socket has cut.
    Piece,
    /// A message is ready at the sender.
    Offer,
    /// How to map the GPU memory of the offer that follows.
    Export,
    /// The receiver invites the sender to share the copying.
    Assist,
    /// The receiver has all that it wants of an offered message.
    Taken,
    /// The receiver asks for an offered message as `Data`.
    Pull,
    /// The next bytes for the receive whose number is in the header's note.
    Data,
    /// The receiver invites the sender to share the copying, by `Part`s where it can.
    Feed,
    /// Like `Data`, for the offset in the header's context.
    Part,
    /// The network has read all of an offer, for the receive whose number is in the note.
    Fetched,
    /// The sender withdraws an offer.
    Withdraw,
    /// The offer had not been matched, and is gone.
    Withdrawn,
    /// A far receiver holds too much that nobody has received, and wants offers.
    Congested,
    /// It no longer does.
    Relieved,
    /// For the handler of the header's context. The note numbers the query at its origin.
    Query,
    /// A query that gets no answer, but for a refusal.
    Notice,
    /// The answer to the query whose number is in the note, or its end.
    Answer,
    /// The start of an answer.
    AnswerPiece,
    /// An error in place of an answer.
    Refusal,
    /// The start of a query, a notice, a refusal, a revocation or an export that found no cell.
    ServicePiece,
    /// The header's context is revoked. The payload has a bit for each rank of the job that shares it.
    Revoke,
}

/// The payload of every record that carries no message data.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Handshake {
    /// The sender's number for the send.
    pub send: usize,
    /// In `Pull` and `Feed`, the receiver's number for the receive. In an `Offer` by RDMA, the key.
    pub receive: usize,
    /// The bytes on offer, or wanted.
    pub len: usize,
    /// Where they lie or go, if that is one run that the other side may copy; otherwise 0.
    pub address: usize,
    /// In `Offer`, which of the sender's transfer counters is set aside; any other number if none.
    pub transfer: usize,
}

impl Handshake {
    /// This offer, for data in a region. Its address may be 0, so the handshake holds one more.
    pub fn in_region(self, Remote { address, key }: Remote) -> Handshake {
        Handshake { address: address as usize + 1, receive: key as usize, ..self }
    }

    /// The region of an offer from a peer that has RDMA.
    pub fn region(&self) -> Option<Remote> {
        Some(Remote { address: self.address.checked_sub(1)? as u64, key: self.receive as u64 })
    }
}

/// The payload of an `Export`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Exported {
    /// The sender's number for the send, and its address of the data.
    pub send: usize,
    pub address: usize,
    pub allocation: transom_gpu::Export,
}

/// The status of a message with this header, of which `bytes` count.
#[inline]
pub fn status_of(header: Header, bytes: usize) -> Status {
    Status {
        source: header.source as Rank,
        tag: header.tag,
        bytes,
        cancelled: false,
        note: header.note,
    }
}

/// A send, but for its data.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    pub to: Process,
    pub envelope: Envelope,
    pub note: u32,
    pub synchronous: bool,
    /// The program has a request for it, and may count on cancelling a long one.
    pub is_cancellable: bool,
    /// The data is wanted in the caches of both ends, which favours the pipeline.
    pub is_hot: bool,
}

impl Outgoing {
    /// A standard send for which the program has no request.
    #[inline]
    pub fn new(to: Process, envelope: Envelope) -> Self {
        Self { to, envelope, note: 0, synchronous: false, is_cancellable: false, is_hot: false }
    }

    #[inline]
    pub fn header(&self) -> Header {
        let Envelope { context, source, tag } = self.envelope;
        Header { note: self.note, context: context.0, source, tag }
    }
}
