//! Messages that have arrived, and the receives that wait for them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use transom_datatype::Buffer;
use transom_transport::{Header, Host};

use super::matching::{Posted, Unexpected};
use super::wire::{Envelope, Handshake, status_of};
use crate::completion::{Completion, Operation, Outcome, Spares};
use crate::{Context, Error, ErrorClass, Process, Status};

/// With more unexpected bytes than this, senders are asked to keep their data until it is received.
const UNEXPECTED_BUDGET: usize = 256 << 20;

/// A receive that waits for its message or for the rest of it.
pub struct Receive {
    pub buffer: Buffer,
    pub completion: Completion,
}

/// A message that came before its receive.
pub struct Arrival {
    pub(super) from: Process,
    pub(super) header: Header,
    pub(super) body: Body,
}

pub enum Body {
    Data(SmallVec<[u8; 32]>),
    Offer(Handshake),
}

impl Arrival {
    pub fn status(&self) -> Status {
        let bytes = match &self.body {
            Body::Data(data) => data.len(),
            Body::Offer(offer) => offer.len,
        };
        status_of(self.header, bytes)
    }

    /// Whether all of its data is here.
    pub fn is_whole(&self) -> bool {
        matches!(self.body, Body::Data(_))
    }

    pub fn context(&self) -> Context {
        Context(self.header.context)
    }

    fn held_bytes(&self) -> usize {
        if let Body::Data(data) = &self.body { data.len() } else { 0 }
    }
}

/// What a receive into `buffer` reports for a message of `len` bytes.
#[inline(always)]
pub fn outcome_of(header: Header, len: usize, buffer: &Buffer) -> Outcome {
    let status = status_of(header, len.min(buffer.len()));
    Outcome { status, error: (len > status.bytes).then(|| truncation(header, len, status.bytes)) }
}

#[cold]
fn truncation(Header { context, source, tag, .. }: Header, len: usize, room: usize) -> Error {
    // A collective's tag is its sequence number, which would mean nothing to the reader.
    let is_collective = Context(context).collective() == Context(context);
    let tag = if is_collective { String::new() } else { format!(" with tag {tag}") };
    let cause =
        format_args!("rank {source} sent {len} bytes{tag}, but the receive has room for {room}");
    Error::new(ErrorClass::Truncate, cause)
}

/// Stores as much of a whole message as fits.
#[inline(always)]
pub fn deliver(header: Header, data: &[u8], buffer: &Buffer) -> Outcome {
    let outcome = outcome_of(header, data.len(), buffer);
    buffer.unpack(0, &data[..outcome.status.bytes]);
    outcome
}

/// A short message that is arriving in pieces.
enum Unfinished {
    /// With the bytes so far, which may be more than fit.
    Matched(Receive, usize),
    Kept(Vec<u8>),
}

impl Unfinished {
    fn add(&mut self, data: &[u8]) {
        match self {
            Unfinished::Matched(Receive { buffer, .. }, len) => {
                let at = buffer.len().min(*len);
                buffer.unpack(at, &data[..data.len().min(buffer.len() - at)]);
                *len += data.len();
            }
            Unfinished::Kept(kept) => kept.extend_from_slice(data),
        }
    }
}

/// Both queues. No message in one matches a receive in the other.
pub struct Inbox {
    host: &'static Host,
    pub posted: Posted<Receive>,
    pub spares: Spares,
    unexpected: Unexpected<Arrival>,
    unexpected_bytes: usize,
    pieces: FxHashMap<Process, Unfinished>,
}

impl Inbox {
    pub fn new(host: &'static Host) -> Self {
        Self {
            host,
            posted: Posted::new(),
            spares: Spares::default(),
            unexpected: Unexpected::new(),
            unexpected_bytes: 0,
            pieces: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.posted.is_empty() && self.unexpected.is_empty() && self.pieces.is_empty()
    }

    /// Hands a short message to its receive, or keeps a copy.
    #[inline]
    pub fn on_eager(&mut self, from: Process, header: Header, data: &[u8]) {
        if self.pieces.is_empty() {
            self.on_whole(from, header, data.into());
        } else {
            self.on_last_piece(from, header, data);
        }
    }

    #[inline(always)]
    fn on_whole(&mut self, from: Process, header: Header, data: Cow<[u8]>) {
        match self.posted.take(Envelope::of(header)) {
            Some(Receive { buffer, completion }) => {
                completion.finish(deliver(header, &data, &buffer));
                self.spares.keep(completion);
            }
            None => {
                let data = match data {
                    Cow::Borrowed(data) => SmallVec::from_slice(data),
                    Cow::Owned(data) => SmallVec::from_vec(data),
                };
                self.keep(Arrival { from, header, body: Body::Data(data) })
            }
        }
    }

    pub fn on_piece(&mut self, from: Process, header: Header, data: &[u8]) {
        let begin = || match self.posted.take(Envelope::of(header)) {
            Some(receive) => Unfinished::Matched(receive, 0),
            None => Unfinished::Kept(Vec::new()),
        };
        self.pieces.entry(from).or_insert_with(begin).add(data);
    }

    #[inline(never)]
    fn on_last_piece(&mut self, from: Process, header: Header, data: &[u8]) {
        let Some(mut message) = self.pieces.remove(&from) else {
            return self.on_whole(from, header, data.into());
        };
        message.add(data);
        match message {
            Unfinished::Matched(Receive { buffer, completion }, len) => {
                completion.finish(outcome_of(header, len, &buffer))
            }
            Unfinished::Kept(whole) => self.on_whole(from, header, whole.into()),
        }
    }

    /// Whether senders should keep their data until it is received.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.unexpected_bytes > UNEXPECTED_BUDGET
    }

    pub fn keep(&mut self, arrival: Arrival) {
        self.set_unexpected_bytes(self.unexpected_bytes + arrival.held_bytes());
        self.unexpected.push(Envelope::of(arrival.header), arrival);
    }

    pub fn unexpected(&self) -> impl Iterator<Item = &Arrival> {
        self.unexpected.iter()
    }

    pub fn probe(&mut self, pattern: Envelope) -> Option<Status> {
        self.unexpected.peek(pattern).map(Arrival::status)
    }

    #[inline]
    pub fn claim(&mut self, pattern: Envelope) -> Option<Arrival> {
        let arrival = self.unexpected.take(pattern)?;
        self.set_unexpected_bytes(self.unexpected_bytes - arrival.held_bytes());
        Some(arrival)
    }

    /// Drops an offer that no receive has matched, and says whether there was one.
    pub fn withdraw(&mut self, from: Process, header: Header, send: usize) -> bool {
        let is_it = |arrival: &Arrival| {
            arrival.from == from && matches!(arrival.body, Body::Offer(offer) if offer.send == send)
        };
        self.unexpected.take_if(Envelope::of(header), is_it).is_some()
    }

    /// Takes back a receive that no message has matched, and says whether it was one.
    pub fn unpost(&mut self, completion: &Completion) -> bool {
        let Operation::Receive(_, pattern) = completion.operation else { return false };
        self.posted.take_if(pattern, |receive| receive.completion == *completion).is_some()
    }

    /// Fails each receive that no message has matched, if its source and pattern give an error.
    pub fn fail_posted(&mut self, error_for: impl Fn(Option<Process>, Envelope) -> Option<Error>) {
        let failure = |Receive { completion, .. }: &Receive| {
            let Operation::Receive(from, pattern) = completion.operation else { return None };
            error_for(from, pattern).map(|error| (completion.clone(), error))
        };
        for (completion, error) in Vec::from_iter(self.posted.iter().filter_map(failure)) {
            self.unpost(&completion);
            completion.fail(&error);
        }
    }

    /// Fails the receives from `peer`.
    pub fn abandon(&mut self, peer: Process, error: &Error) {
        self.fail_posted(|from, _| (from == Some(peer)).then(|| error.clone()));
        if let Some(Unfinished::Matched(receive, _)) = self.pieces.remove(&peer) {
            receive.completion.fail(error);
        }
    }

    #[inline]
    fn set_unexpected_bytes(&mut self, bytes: usize) {
        if (bytes > UNEXPECTED_BUDGET) != self.is_congested() {
            self.host.set_congested(bytes > UNEXPECTED_BUDGET);
        }
        self.unexpected_bytes = bytes;
    }
}
