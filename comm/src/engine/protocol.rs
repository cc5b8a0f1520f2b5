//! Hands each incoming record to the part of the engine that it concerns, by its kind.

use rustc_hash::FxHashMap;
use transom_transport::{Header, Host, Record};
use zerocopy::{FromBytes, TryFromBytes};

use super::client::Client;
use super::congestion::Congestion;
use super::faults::Faults;
use super::inbox::{Arrival, Body, Inbox, Receive};
use super::intakes::Intakes;
use super::offers::Offers;
use super::outbox::Outbox;
use super::server::Server;
use super::sharing::CopyPath;
use super::wire::{Envelope, Exported, Handshake, Kind};
use crate::completion::Outcome;
use crate::{Context, Error, Process};

/// Everything that a record's handler may touch while the endpoint lends it the record.
pub struct Protocol {
    host: &'static Host,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub offers: Offers,
    pub intakes: Intakes,
    pub congestion: Congestion,
    pub client: Client,
    pub server: Server,
    pub faults: Faults,
    /// The start of a query or refusal from each peer.
    service_pieces: FxHashMap<Process, Vec<u8>>,
}

impl Protocol {
    pub fn new(host: &'static Host) -> Self {
        Protocol {
            host,
            inbox: Inbox::new(host),
            outbox: Outbox::new(host),
            offers: Offers::new(host),
            intakes: Intakes::new(host),
            congestion: Congestion::new(host),
            client: Client::new(host),
            server: Server::default(),
            faults: Faults::default(),
            service_pieces: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn on_record(&mut self, from: Process, Record { kind, header, payload }: Record<'_>) {
        if kind == Kind::Eager as u8 {
            self.inbox.on_eager(from, header, payload);
            if self.inbox.is_congested() {
                self.congestion.warn(from, &mut self.outbox);
            }
        } else if self.on_other(from, kind, header, payload).is_none()
            && self.host.loss().is_none_or(|loss| loss.peer != from)
            && !self.faults.has_failed(from)
        {
            let peer = self.host.in_words(from);
            self.host
                .life_cycle()
                .fail(&format!("{peer} has sent a record of kind {kind} that fits nothing here"));
        }
    }

    /// `None` if the record names what does not exist, or reaches beyond it.
    #[inline(always)]
    fn on_other(&mut self, from: Process, kind: u8, header: Header, payload: &[u8]) -> Option<()> {
        if kind == Kind::Answer as u8 {
            self.client.on_piece(from, header.note, payload)?;
            return self.client.finish(from, header.note, None);
        }
        if kind == Kind::Query as u8 && self.service_pieces.is_empty() {
            self.server.on_query(from, header, payload, &mut self.outbox);
            return Some(());
        }
        self.on_rare(from, kind, header, payload)
    }

    #[inline(never)]
    fn on_rare(&mut self, from: Process, kind: u8, header: Header, payload: &[u8]) -> Option<()> {
        let (kind, number) = (Kind::try_read_from_bytes(&[kind]).ok()?, header.note);
        match kind {
            Kind::Piece => self.inbox.on_piece(from, header, payload),
            Kind::Data => self.intakes.on_data(from, number as usize, payload)?,
            Kind::Fetched => self.intakes.on_fetched(from, number as usize, &mut self.outbox)?,
            Kind::Part => {
                self.intakes.on_part(from, number as usize, header.context as usize, payload)?
            }
            Kind::ServicePiece => self.service_pieces.entry(from).or_default().extend(payload),
            Kind::Query | Kind::Notice | Kind::Refusal | Kind::Revoke | Kind::Export => {
                let pieces = Some(&mut self.service_pieces).filter(|it| !it.is_empty());
                let start = pieces.and_then(|pieces| pieces.remove(&from));
                let whole = start.map(|start| [&start, payload].concat());
                let whole = whole.as_deref().unwrap_or(payload);
                match kind {
                    Kind::Refusal => self.client.on_refusal(from, header, whole)?,
                    Kind::Export => {
                        self.intakes.on_export(from, Exported::read_from_bytes(whole).ok()?)
                    }
                    Kind::Revoke => {
                        let context = Context(header.context);
                        self.faults.on_revocation(self.host, context, whole, &mut self.outbox);
                    }
                    _ => self.server.on_query(from, header, whole, &mut self.outbox),
                }
            }
            Kind::AnswerPiece => self.client.on_piece(from, number, payload)?,
            _ => {
                self.on_handshake(from, kind, header, Handshake::read_from_bytes(payload).ok()?)?
            }
        }
        Some(())
    }

    fn on_handshake(
        &mut self,
        from: Process,
        kind: Kind,
        header: Header,
        handshake: Handshake,
    ) -> Option<()> {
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
            Kind::Assist => self.offers.on_invitation(from, handshake, CopyPath::Kernel)?,
            Kind::Feed => self.offers.on_invitation(from, handshake, CopyPath::Ring)?,
            Kind::Taken => self.offers.finish(from, handshake.send, Outcome::default())?,
            Kind::Pull => self.offers.on_pull(from, handshake, &mut self.outbox)?,
            Kind::Withdraw => {
                if self.inbox.withdraw(from, header, handshake.send) {
                    self.intakes.take_export(from, handshake.send);
                    self.outbox.push_control(from, Kind::Withdrawn, header, handshake);
                }
            }
            Kind::Withdrawn => self.offers.finish(
                from,
                handshake.send,
                self.faults.withdrawal(Context(header.context)),
            )?,
            _ => return None,
        }
        Some(())
    }

    /// Fails every operation that waits for `peer`.
    #[cold]
    pub fn abandon(&mut self, peer: Process, error: &Error) {
        self.outbox.abandon(peer, error);
        self.inbox.abandon(peer, error);
        self.offers.abandon(peer, error);
        self.intakes.abandon(peer, error);
        self.client.abandon(peer, error);
    }

    pub fn take_offer(
        &mut self,
        from: Process,
        header: Header,
        offer: Handshake,
        receive: Receive,
    ) {
        self.intakes.begin(from, header, offer, receive, &mut self.offers, &mut self.outbox);
    }
}
