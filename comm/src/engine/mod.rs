//! The message engine: plain `&mut` state that matches messages and moves their data.
//!
//! It never blocks and never calls out. Handlers of incoming records put their
//! answers in the outbox, and every entry point flushes that before it returns.
//!
//! Cost: a short send is one record and no allocation. So is its receive, if it
//! blocks while nothing else is pending.

mod congestion;
mod inbox;
mod intakes;
mod matching;
mod offers;
mod outbox;
mod routes;
mod sharing;
mod wire;

use std::sync::Arc;

use congestion::Congestion;
pub(crate) use inbox::Arrival;
use inbox::{Body, Inbox, Receive, deliver};
use intakes::Intakes;
use offers::Offers;
use outbox::{Outbox, Parcel};
use sharing::{Route, Turn};
use transom_datatype::Buffer;
use transom_transport::net::MAX_FRAME;
use transom_transport::{Endpoint, Header, Host, MAX_PAYLOAD, Record};
pub(crate) use wire::{Envelope, Outgoing};
use wire::{Handshake, Kind, status_of};
use zerocopy::{FromBytes, TryFromBytes};

use crate::request::{Completion, Operation, Outcome};
use crate::{Process, Request, Status};

/// How many records one peer may deliver before the next has its turn.
const RECORDS_PER_TURN: usize = 64;
/// A congested receiver would spend as much on keeping an offer as on keeping this much data.
const ALWAYS_EAGER: usize = 128;
/// From here on, asking a far receiver first adds under a quarter to a message's time.
const LONGEST_FAR_EAGER: usize = 256 << 10;

/// The longest message that is sent without asking its receiver first.
#[inline]
pub(crate) fn eager_limit(host: &Host, outgoing: Outgoing) -> usize {
    match (host.is_near(outgoing.to), outgoing.is_cancellable) {
        (true, _) => MAX_PAYLOAD,
        (false, true) => MAX_FRAME,
        (false, false) => LONGEST_FAR_EAGER,
    }
}

/// What a look at one ring has found.
pub(crate) enum Direct<Arrival> {
    Received(Status),
    /// With a test of whether something has come since.
    Nothing(Arrival),
    /// Something needs the full engine.
    OtherWork,
}

pub(crate) struct Engine {
    host: &'static Host,
    endpoint: Endpoint,
    protocol: Protocol,
}

/// Everything that a record's handler may touch while the endpoint lends it the record.
struct Protocol {
    inbox: Inbox,
    outbox: Outbox,
    offers: Offers,
    intakes: Intakes,
    congestion: Congestion,
}

impl Engine {
    pub fn new(host: &'static Host, endpoint: Endpoint) -> Self {
        let (inbox, outbox) = (Inbox::new(host), Outbox::new(host));
        Self {
            host,
            endpoint,
            protocol: Protocol {
                inbox,
                outbox,
                offers: Offers::new(host),
                intakes: Intakes::new(host),
                congestion: Congestion::new(host),
            },
        }
    }

    /// Sends a short message now, if that is possible.
    #[inline]
    pub fn try_send(&mut self, outgoing: Outgoing, buffer: &Buffer) -> bool {
        let fill = |payload: &mut [u8]| self.protocol.outbox.pack(outgoing.to, buffer, 0, payload);
        // A longer one is for a far receiver, and the outbox sends it from where it lies.
        buffer.len() <= MAX_PAYLOAD
            && self.is_eager(outgoing, buffer)
            && self.protocol.outbox.is_clear_to(outgoing.to)
            && self.endpoint.try_send(
                outgoing.to,
                Kind::Eager as u8,
                outgoing.header(),
                buffer.len(),
                fill,
            )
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
    pub fn start_send(&mut self, outgoing: Outgoing, buffer: &Buffer, copy: Vec<u8>) -> Request {
        if self.try_send(outgoing, buffer) {
            Request::finished(Outcome::default())
        } else {
            self.queue_send(outgoing, buffer, copy)
        }
    }

    /// Starts a send that owns its `bytes`, and so needs no waiting for.
    pub fn send_owned(&mut self, outgoing: Outgoing, bytes: Vec<u8>) -> Request {
        // SAFETY: the send keeps the vector until it has finished.
        let buffer = unsafe { Buffer::of_bytes(bytes.as_ptr().expose_provenance(), bytes.len()) };
        self.start_send(outgoing, &buffer, bytes)
    }

    fn queue_send(&mut self, outgoing: Outgoing, buffer: &Buffer, copy: Vec<u8>) -> Request {
        let completion = Completion::owning(Operation::Send(outgoing.to, outgoing.envelope), copy);
        let request = Request::watching(completion.clone());
        if self.is_eager(outgoing, buffer) {
            let parcel = Parcel {
                header: outgoing.header(),
                buffer: buffer.clone(),
                len: buffer.len(),
                sent: 0,
                completion,
            };
            self.protocol.outbox.push_eager(outgoing.to, parcel);
        } else {
            self.protocol.offers.make(outgoing, buffer, completion, &mut self.protocol.outbox);
        }
        self.flush();
        request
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
        if !is_idle || self.endpoint.is_far(from) {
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
    ) -> Request {
        if let Some(arrival) = self.claim(pattern) {
            return self.accept(arrival, buffer);
        }
        let completion = Completion::new(Operation::Receive(from, pattern));
        self.protocol
            .inbox
            .posted
            .push(pattern, Receive { buffer: buffer.clone(), completion: completion.clone() });
        Request::watching(completion)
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
    pub fn accept(&mut self, Arrival { from, header, body }: Arrival, buffer: &Buffer) -> Request {
        let offer = match body {
            Body::Data(data) => return Request::finished(deliver(header, &data, buffer)),
            Body::Offer(offer) => offer,
        };
        let completion = Completion::new(Operation::Receive(Some(from), Envelope::of(header)));
        self.protocol.take_offer(
            from,
            header,
            offer,
            Receive { buffer: buffer.clone(), completion: completion.clone() },
        );
        self.flush();
        // A sleeping thread may have to do the copying, or may be the sender.
        self.host.doorbell().ring();
        Request::watching(completion)
    }

    pub fn cancel(&mut self, completion: &Arc<Completion>) {
        let Protocol { inbox, outbox, offers, .. } = &mut self.protocol;
        match completion.operation {
            Operation::Send(to, _) => {
                offers.withdraw(completion, outbox);
                // A send to this process needs nobody else, so programs expect it to be settled now.
                while to == self.host.me() && !completion.is_finished() && self.step() {}
            }
            Operation::Receive(_, pattern) => {
                if inbox
                    .posted
                    .take_if(pattern, |receive| Arc::ptr_eq(&receive.completion, completion))
                    .is_some()
                {
                    completion.finish(Outcome::cancelled());
                    self.host.doorbell().ring();
                }
            }
            Operation::Task | Operation::Manual => {}
        }
        self.flush();
    }

    /// Takes in what has arrived, sends what has room and copies a chunk. Says whether any of that happened.
    #[inline]
    pub fn step(&mut self) -> bool {
        let mut worked = false;
        let mut next = 0;
        while let Some(from) = self.endpoint.next_sender(next) {
            self.drain(from);
            (next, worked) = (from.index() + 1, true);
        }
        let Self { endpoint, protocol, .. } = self;
        worked |= endpoint.receive_from_afar(|from, record| protocol.on_record(from, record));
        worked |= self.flush();
        if self.is_copying() {
            worked |= self.copy_some();
        }
        worked
    }

    /// What this rank receives goes first.
    fn copy_some(&mut self) -> bool {
        let Protocol { outbox, offers, intakes, .. } = &mut self.protocol;
        let worked = match intakes.copy_some(outbox) {
            Turn::Copied => true,
            turn => offers.copy_some(&mut self.endpoint, outbox) || turn == Turn::Expecting,
        };
        self.flush();
        worked
    }

    fn drain(&mut self, from: Process) {
        for _ in 0..RECORDS_PER_TURN {
            let handle = |record: Record<'_>| {
                self.protocol.on_record(from, record);
                Some(())
            };
            if self.endpoint.receive(from, handle).is_none() {
                break;
            }
        }
    }

    #[inline]
    fn flush(&mut self) -> bool {
        !self.protocol.outbox.is_empty() && self.protocol.outbox.flush(&mut self.endpoint)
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

    /// See [`Endpoint::take_leave`].
    pub fn take_leave(&mut self, told: &mut Vec<u64>) -> bool {
        self.endpoint.take_leave(told)
    }

    /// Whether no send needs this process any longer.
    pub fn has_sent_everything(&self) -> bool {
        self.protocol.outbox.is_empty() && self.protocol.offers.is_empty()
    }
}

impl Protocol {
    #[inline]
    fn on_record(&mut self, from: Process, Record { kind, header, payload }: Record<'_>) {
        match Kind::try_read_from_bytes(&[kind]).expect("peers send only these kinds") {
            Kind::Eager => {
                self.inbox.on_eager(from, header, payload);
                if self.inbox.is_congested() {
                    self.congestion.warn(from, &mut self.outbox);
                }
            }
            Kind::Piece => self.inbox.on_piece(from, header, payload),
            Kind::Data => self.intakes.on_data(header.note as usize, payload),
            Kind::Part => {
                self.intakes.on_part(header.note as usize, header.context as usize, payload)
            }
            kind => self.on_handshake(
                from,
                kind,
                header,
                Handshake::read_from_bytes(payload).expect("the other kinds carry a handshake"),
            ),
        }
    }

    fn on_handshake(&mut self, from: Process, kind: Kind, header: Header, handshake: Handshake) {
        match kind {
            Kind::Offer => {
                if !self.inbox.is_congested() {
                    self.congestion.relieve(from, &mut self.outbox);
                }
                match self.inbox.posted.take(Envelope::of(header)) {
                    Some(receive) => self.take_offer(from, header, handshake, receive),
                    None => self.inbox.keep(Arrival { from, header, body: Body::Offer(handshake) }),
                }
            }
            Kind::Congested | Kind::Relieved => self.congestion.note(from, kind == Kind::Congested),
            Kind::Assist => self.offers.on_invitation(from, handshake, Route::Kernel),
            Kind::Feed => self.offers.on_invitation(from, handshake, Route::Ring),
            Kind::Taken => self.offers.finish(handshake.send, Outcome::default()),
            Kind::Pull => self.offers.on_pull(from, handshake, &mut self.outbox),
            Kind::Withdraw => {
                if self.inbox.withdraw(from, header, handshake.send) {
                    self.outbox.push_control(from, Kind::Withdrawn, header, handshake);
                }
            }
            Kind::Withdrawn => self.offers.finish(handshake.send, Outcome::cancelled()),
            Kind::Eager | Kind::Piece | Kind::Data | Kind::Part => {
                unreachable!("`on_record` handles message data")
            }
        }
    }

    fn take_offer(&mut self, from: Process, header: Header, offer: Handshake, receive: Receive) {
        self.intakes.begin(from, header, offer, receive, &mut self.offers, &mut self.outbox);
    }
}
