//! The message engine: plain `&mut` state that matches messages and moves their data.
//!
//! It never waits, and calls out only to the handlers of services. Incoming records put their
//! answers in the outbox, and every entry point flushes that before it returns.
//!
//! Cost: a short send is one record and no allocation. So is its receive, if it
//! blocks while nothing else is pending.

mod client;
mod congestion;
mod copy_paths;
mod faults;
mod inbox;
mod intakes;
mod matching;
mod offers;
mod outbox;
mod protocol;
mod queries;
mod server;
mod sharing;
mod wire;

pub use client::{Query, Stretch};
pub use copy_paths::CopyPaths;
pub(crate) use inbox::Arrival;
use inbox::{Body, Receive, deliver};
use outbox::Payload;
use protocol::Protocol;
pub(crate) use server::Members;
use server::Server;
pub use server::{Answers, Handler, Requester};
pub use sharing::CopyPath;
use sharing::Turn;
use transom_datatype::Buffer;
use transom_transport::Urgency::Soon;
use transom_transport::{Endpoint, Host, MAX_PAYLOAD, Record};
pub(crate) use wire::{Envelope, Outgoing};
use wire::{Kind, status_of};

use crate::completion::{Completion, Operation, Outcome, Started, finished};
use crate::{Process, Status};

/// How many records one peer may deliver before the next has its turn.
const RECORDS_PER_TURN: usize = 64;
/// A congested receiver would spend as much on keeping an offer as on keeping this much data.
const ALWAYS_EAGER: usize = 128;

/// The longest message that is sent without asking its receiver first.
#[inline]
pub(crate) fn eager_limit(host: &Host, outgoing: Outgoing) -> usize {
    let peer = host.capabilities(outgoing.to);
    // Beyond a run, asking first adds under a quarter to a message's time.
    peer.longest_record.max(if outgoing.is_cancellable { 0 } else { peer.longest_run })
}

/// What a look at one ring has found.
pub(crate) enum Direct<Arrival> {
    Received(Status),
    /// With a test of whether something has come since.
    Nothing(Arrival),
    /// Something needs the full engine.
    OtherWork,
}

/// How much a step takes in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Haste {
    Thorough,
    /// One record of a dialogue. To look for a second would take its line away from the writer.
    Brief,
}

pub(crate) struct Engine {
    host: &'static Host,
    endpoint: Endpoint,
    protocol: Protocol,
}

impl Engine {
    pub fn new(host: &'static Host, endpoint: Endpoint) -> Self {
        Self { host, endpoint, protocol: Protocol::new(host) }
    }

    pub fn endpoint(&mut self) -> &mut Endpoint {
        &mut self.endpoint
    }

    pub fn server(&mut self) -> &mut Server {
        &mut self.protocol.server
    }

    /// Makes sure that what this process has asked for is served while it sleeps.
    pub fn prepare_to_sleep(&mut self) {
        if self.host.is_troubled() {
            self.sweep();
        }
        self.protocol.client.alert(true);
        self.host.watch_sockets();
    }

    /// Sends a short message now, if that is possible.
    #[inline]
    pub fn try_send(&mut self, outgoing: Outgoing, buffer: &Buffer) -> bool {
        let fill = |payload: &mut [u8]| self.protocol.outbox.pack(outgoing.to, buffer, 0, payload);
        // The outbox sends a longer one from where it lies.
        buffer.len() <= MAX_PAYLOAD
            && self.is_eager(outgoing, buffer)
            && self.protocol.outbox.is_clear_to(outgoing.to)
            && {
                let (to, kind, header) = (outgoing.to, Kind::Eager as u8, outgoing.header());
                // A send with a request may be one of a burst, which a network takes together.
                match outgoing.is_cancellable && !self.endpoint.can_watch(to) {
                    true => {
                        self.endpoint.try_send_far(to, (kind, header), Soon, buffer.len(), fill)
                    }
                    false => self.endpoint.try_send(to, kind, header, buffer.len(), fill),
                }
            }
    }

    /// The same for one cache line, of which `fill` writes `len` bytes.
    #[inline(always)]
    pub fn try_send_line(
        &mut self,
        outgoing: Outgoing,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let head = (Kind::Eager as u8, outgoing.header());
        self.protocol.outbox.is_empty() && self.endpoint.try_send_line(outgoing.to, head, len, fill)
    }

    /// Starts a send, which keeps `copy` alive until it has finished.
    #[inline]
    pub fn start_send(&mut self, outgoing: Outgoing, buffer: &Buffer, copy: Vec<u8>) -> Started {
        if self.try_send(outgoing, buffer) { None } else { self.queue_send(outgoing, buffer, copy) }
    }

    /// Starts a send that owns its `bytes`, and so needs no waiting for.
    pub fn send_owned(&mut self, outgoing: Outgoing, bytes: Vec<u8>) -> Started {
        // SAFETY: the send keeps the vector until it has finished.
        let buffer = unsafe { Buffer::of_bytes(bytes.as_ptr().expose_provenance(), bytes.len()) };
        self.start_send(outgoing, &buffer, bytes)
    }

    fn queue_send(&mut self, outgoing: Outgoing, buffer: &Buffer, copy: Vec<u8>) -> Started {
        let [started, completion] =
            Completion::owning(Operation::Send(outgoing.to, outgoing.envelope), copy);
        if self.is_eager(outgoing, buffer) {
            let pending = Payload::new(
                [Kind::Piece, Kind::Eager],
                outgoing.header(),
                0..buffer.len(),
                buffer.clone(),
            );
            self.protocol
                .outbox
                .push_in_order(outgoing.to, Payload { completion: Some(completion), ..pending });
        } else {
            self.protocol.offers.make(outgoing, buffer, completion, &mut self.protocol.outbox);
        }
        self.flush();
        Some(started)
    }

    #[inline]
    fn is_eager(&self, outgoing: Outgoing, buffer: &Buffer) -> bool {
        let len = buffer.len();
        !outgoing.synchronous
            && (len <= ALWAYS_EAGER
                || (len <= eager_limit(self.host, outgoing)
                    && !self.protocol.congestion.is_at(outgoing.to)))
    }

    /// Hands a short message of up to `room` bytes straight from the head of a ring to `store`, if
    /// nothing is pending that could come first.
    #[inline(always)]
    pub fn receive_directly<F: FnOnce(&[u8])>(
        &mut self,
        from: Process,
        pattern: Envelope,
        room: usize,
        store: F,
    ) -> Direct<impl Fn() -> bool + use<F>> {
        let Protocol { inbox, outbox, offers, intakes, .. } = &self.protocol;
        let is_idle =
            inbox.is_empty() && outbox.is_empty() && offers.is_empty() && intakes.is_empty();
        if !is_idle || !self.endpoint.can_watch(from) {
            return Direct::OtherWork;
        }
        let mut is_other = false;
        let received = self.endpoint.receive(
            from,
            #[inline(always)]
            |Record { kind, header, payload }| {
                is_other = kind != Kind::Eager as u8
                    || !pattern.accepts(Envelope::of(header))
                    || payload.len() > room;
                if is_other {
                    return None;
                }
                store(payload);
                Some(status_of(header, payload.len()))
            },
        );
        match received {
            Some(status) => Direct::Received(status),
            None if is_other || self.endpoint.has_record_except_from(from) => Direct::OtherWork,
            None => Direct::Nothing(self.endpoint.arrival_from(from)),
        }
    }

    #[inline(always)]
    pub fn start_receive(
        &mut self,
        from: Option<Process>,
        pattern: Envelope,
        buffer: &Buffer,
    ) -> Started {
        if let Some(arrival) = self.claim(pattern) {
            return self.accept(arrival, buffer);
        }
        let [started, completion] =
            self.protocol.inbox.spares.pair(Operation::Receive(from, pattern));
        self.protocol.inbox.posted.push(pattern, Receive { buffer: buffer.clone(), completion });
        Some(started)
    }

    /// The sender, envelope and length of each message that no receive has matched.
    pub fn unexpected(&self) -> impl Iterator<Item = (Process, Envelope, usize)> {
        self.protocol
            .inbox
            .unexpected()
            .map(|arrival| (arrival.from, Envelope::of(arrival.header), arrival.status().bytes))
    }

    pub fn probe(&mut self, pattern: Envelope) -> Option<Status> {
        self.protocol.inbox.probe(pattern)
    }

    #[inline]
    pub fn claim(&mut self, pattern: Envelope) -> Option<Arrival> {
        self.protocol.inbox.claim(pattern)
    }

    /// Receives a claimed message.
    pub fn accept(&mut self, Arrival { from, header, body }: Arrival, buffer: &Buffer) -> Started {
        let offer = match body {
            Body::Data(data) => return finished(deliver(header, &data, buffer)),
            Body::Offer(offer) => offer,
        };
        let [started, completion] =
            Completion::pair(Operation::Receive(Some(from), Envelope::of(header)));
        self.protocol.take_offer(
            from,
            header,
            offer,
            Receive { buffer: buffer.clone(), completion },
        );
        self.protocol.intakes.start_fetches(&mut self.endpoint, &mut self.protocol.outbox);
        self.flush();
        // A sleeping thread may have to do the copying, or may be the sender.
        self.host.doorbell().ring();
        Some(started)
    }

    pub fn cancel(&mut self, completion: &Completion) {
        let Protocol { inbox, outbox, offers, .. } = &mut self.protocol;
        match completion.operation {
            Operation::Send(to, _) => {
                offers.withdraw(completion, outbox);
                // A send to this process needs nobody else, so programs expect it to be settled now.
                while to == self.host.me() && completion.outcome().is_none() && self.step() {}
            }
            _ if inbox.unpost(completion) => {
                completion.finish(Outcome::cancelled());
                self.host.doorbell().ring();
            }
            _ => {}
        }
        self.flush();
    }

    /// Takes in what has arrived, sends what has room and copies a chunk. Says whether any of that happened.
    #[inline]
    pub fn step(&mut self) -> bool {
        self.step_as(Haste::Thorough)
    }

    #[inline]
    pub fn step_as(&mut self, haste: Haste) -> bool {
        let mut worked = false;
        let mut next = 0;
        while let Some(from) = self.endpoint.next_sender(next) {
            self.endpoint.prepare_answer(from);
            self.drain(from, haste);
            (next, worked) = (from.index() + 1, true);
        }
        let Self { endpoint, protocol, .. } = self;
        worked |= endpoint.receive_others(|from, record| protocol.on_record(from, record));
        if protocol.server.is_waiting() {
            protocol.server.resume(self.host, &mut protocol.outbox);
        }
        worked |= self.flush();
        if self.is_copying() {
            worked |= self.copy_some();
        }
        if self.protocol.client.has_targets() {
            self.protocol.client.alert(false);
        }
        if self.protocol.offers.has_withdrawn() {
            worked |= self.protocol.offers.cancel_for_departed(&mut self.endpoint);
        }
        if self.host.is_troubled() {
            self.follow_faults();
        }
        worked
    }

    /// After a step that leaves nothing to do, gives a test of whether the near `peer` has sent more.
    #[inline]
    pub fn step_and_watch(&mut self, peer: Process) -> Option<impl Fn() -> bool + use<>> {
        self.step_as(Haste::Brief);
        let is_idle = self.protocol.outbox.is_empty() && !self.is_copying();
        (is_idle && self.endpoint.can_watch(peer)).then(|| self.endpoint.arrival_from(peer))
    }

    /// Takes in what that has found.
    #[inline]
    pub fn take_in(&mut self, peer: Process) {
        self.drain(peer, Haste::Brief);
        self.flush();
    }

    /// What this rank receives goes first.
    fn copy_some(&mut self) -> bool {
        let Protocol { outbox, offers, intakes, .. } = &mut self.protocol;
        intakes.start_fetches(&mut self.endpoint, outbox);
        let worked = match intakes.copy_some(outbox) {
            Turn::Copied => true,
            turn => offers.copy_some(&mut self.endpoint, outbox) || turn == Turn::Expecting,
        };
        self.flush();
        worked
    }

    fn drain(&mut self, from: Process, haste: Haste) {
        for _ in 0..RECORDS_PER_TURN {
            let handle = |record: Record<'_>| {
                self.protocol.on_record(from, record);
                Some(())
            };
            if self.endpoint.receive(from, handle).is_none() {
                break;
            }
            if self.protocol.outbox.has_lone_record() {
                self.flush();
            }
            if haste == Haste::Brief && self.endpoint.is_in_dialogue(from) {
                break;
            }
        }
    }

    #[inline]
    fn flush(&mut self) -> bool {
        let Protocol { outbox, client, .. } = &mut self.protocol;
        !outbox.is_empty() && outbox.flush(&mut self.endpoint, |to| client.note_traffic(to))
    }

    #[inline]
    pub fn is_copying(&self) -> bool {
        self.protocol.intakes.is_copying() || self.protocol.offers.is_copying()
    }

    /// Whether no send to a process of another job needs this one any longer.
    pub fn has_sent_to_other_jobs(&self) -> bool {
        let mut receivers =
            self.protocol.outbox.receivers().chain(self.protocol.offers.receivers());
        receivers.all(|to| self.host.rank_of(to).is_some() || !self.host.depends_on(to))
    }

    /// Whether data waits for a network, or data or a peer's end is expected from one.
    pub fn is_moving_by_network(&mut self) -> bool {
        let mut peers = self.protocol.outbox.receivers().chain(self.protocol.intakes.senders());
        peers.any(|peer| !self.endpoint.can_watch(peer)) || self.endpoint.awaits_departure()
    }

    /// Whether no send needs this process any longer.
    pub fn has_sent_everything(&self) -> bool {
        self.protocol.outbox.is_empty() && self.protocol.offers.receivers().next().is_none()
    }
}
