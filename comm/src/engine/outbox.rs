//! Records that wait for room in a ring, in order for each peer.

use std::collections::VecDeque;
use std::sync::Arc;

use transom_datatype::Buffer;
use transom_transport::net::MAX_RUN;
use transom_transport::{Endpoint, Header, Host};
use zerocopy::IntoBytes;

use super::wire::{Handshake, Kind};
use crate::request::{Completion, Outcome};
use crate::{Handover, Process};

/// Message data on its way through a ring, a record at a time.
pub struct Parcel {
    pub header: Header,
    pub buffer: Buffer,
    pub len: usize,
    pub sent: usize,
    pub completion: Arc<Completion>,
}

impl Parcel {
    /// Sends the next record, as `last` if it is the last one and otherwise as `more`, if there is room.
    fn try_send(&mut self, endpoint: &mut Endpoint, way: Way, more: Kind, last: Kind) -> Step {
        let to = way.to;
        let left = self.len - self.sent;
        let address = self.buffer.contiguous().filter(|_| left > 0 && endpoint.is_far(to));
        let len = left.min(if address.is_some() { MAX_RUN } else { endpoint.payload_limit(to) });
        let kind = if len == left { last } else { more } as u8;
        let is_sent = match address {
            Some(address) => {
                let start = std::ptr::with_exposed_provenance(address + self.sent);
                // SAFETY: these bytes lie in the buffer, which nobody changes while it is being sent.
                let run = unsafe { std::slice::from_raw_parts(start, len) };
                endpoint.try_send_run(to, [more as u8, kind], self.header, run)
            }
            None => endpoint.try_send(to, kind, self.header, len, |payload| {
                way.pack(&self.buffer, self.sent, payload)
            }),
        };
        if is_sent { self.count_sent(len) } else { Step::NoRoom }
    }

    fn count_sent(&mut self, len: usize) -> Step {
        self.sent += len;
        if self.sent < self.len {
            return Step::Advanced;
        }
        self.completion.finish(Outcome::default());
        Step::Finished
    }
}

/// A peer, and how to store for it if it is near.
#[derive(Clone, Copy)]
struct Way<'a> {
    to: Process,
    handover: Option<&'a Handover>,
}

impl<'a> Way<'a> {
    #[inline(always)]
    fn new(to: Process, handovers: &'a [Handover]) -> Self {
        Way { to, handover: handovers.get(to.index()) }
    }

    #[inline(always)]
    fn pack(self, buffer: &Buffer, from: usize, payload: &mut [u8]) {
        match self.handover {
            Some(handover) => handover.pack(buffer, from, payload),
            None => buffer.pack(from, payload),
        }
    }
}

enum Step {
    NoRoom,
    Advanced,
    Finished,
}

enum Letter {
    Eager(Parcel),
    Control(Kind, Header, Handshake),
}

#[derive(Default)]
struct Backlog {
    letters: VecDeque<Letter>,
    /// Long messages that the peer has pulled. Letters go first, so that they need not wait behind these.
    streams: VecDeque<Parcel>,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.letters.is_empty() && self.streams.is_empty()
    }

    /// Sends one record if there is one and it has room.
    fn send_next(&mut self, endpoint: &mut Endpoint, way: Way) -> bool {
        let step = match (self.letters.front_mut(), self.streams.front_mut()) {
            (Some(Letter::Eager(parcel)), _) => {
                parcel.try_send(endpoint, way, Kind::Piece, Kind::Eager)
            }
            (Some(Letter::Control(kind, header, handshake)), _) => {
                let bytes = handshake.as_bytes();
                let sent =
                    endpoint.try_send(way.to, *kind as u8, *header, bytes.len(), |payload| {
                        payload.copy_from_slice(bytes)
                    });
                if sent { Step::Finished } else { Step::NoRoom }
            }
            (None, Some(stream)) => stream.try_send(endpoint, way, Kind::Data, Kind::Data),
            (None, None) => return false,
        };
        if matches!(step, Step::Finished) && self.letters.pop_front().is_none() {
            self.streams.pop_front();
        }
        !matches!(step, Step::NoRoom)
    }
}

/// The backlogs of all peers.
pub struct Outbox {
    /// One for each near peer.
    handovers: Box<[Handover]>,
    backlogs: Vec<Backlog>,
    /// The peers whose backlog is not empty.
    waiting: Vec<Process>,
}

impl Outbox {
    pub fn new(host: &Host) -> Self {
        let handovers = (0..host.observer().size()).map(|_| Handover::default()).collect();
        Self { handovers, backlogs: Vec::new(), waiting: Vec::new() }
    }

    /// Fills the `payload` of a record for `to`, from packed offset `from` on.
    #[inline(always)]
    pub fn pack(&self, to: Process, buffer: &Buffer, from: usize, payload: &mut [u8]) {
        Way::new(to, &self.handovers).pack(buffer, from, payload);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn receivers(&self) -> impl Iterator<Item = Process> {
        self.waiting.iter().copied()
    }

    /// Whether a new message to `to` would overtake none.
    #[inline]
    pub fn is_clear_to(&self, to: Process) -> bool {
        self.is_empty() || self.backlogs.get(to.index()).is_none_or(|it| it.letters.is_empty())
    }

    pub fn push_eager(&mut self, to: Process, parcel: Parcel) {
        self.backlog(to).letters.push_back(Letter::Eager(parcel));
    }

    pub fn push_control(&mut self, to: Process, kind: Kind, header: Header, handshake: Handshake) {
        self.backlog(to).letters.push_back(Letter::Control(kind, header, handshake));
    }

    pub fn push_stream(&mut self, to: Process, parcel: Parcel) {
        self.backlog(to).streams.push_back(parcel);
    }

    /// Sends what has room, and says whether anything had. A peer whose ring is full will ring the bell.
    pub fn flush(&mut self, endpoint: &mut Endpoint) -> bool {
        let mut sent = false;
        self.waiting.retain(|&to| {
            let backlog = &mut self.backlogs[to.index()];
            while backlog.send_next(endpoint, Way::new(to, &self.handovers)) {
                sent = true;
            }
            !backlog.is_empty()
        });
        sent
    }

    fn backlog(&mut self, to: Process) -> &mut Backlog {
        if self.backlogs.len() <= to.index() {
            self.backlogs.resize_with(to.index() + 1, Backlog::default);
        }
        let backlog = &mut self.backlogs[to.index()];
        if backlog.is_empty() {
            self.waiting.push(to);
        }
        backlog
    }
}
