//! Frames out and frames in: the state that the endpoint and the tender drive in turn, under one lock.
//!
//! Invariant: a slot belongs to the provider, to the endpoint, or to one of the two free lists.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;
use zerocopy::{FromBytes, IntoBytes};

use super::abi::CqEntry;
use super::link::{ANSWER, End, FAREWELL, HEAD, HELLO, Head, Link, PING};
use super::port::{Failure, Port, Posted};
use super::slots::{RECEIVING, SLOT_BYTES, SLOTS, Slots};
use super::transfers::{Moving, Part};
use crate::contact::Contact;
use crate::{Header, Host, Process, RankState, Result};

/// One peer that has stopped cannot take all slots.
const SLOTS_PER_PEER: usize = RECEIVING / 4;

/// A record for the endpoint.
pub struct Arrival {
    pub from: Process,
    pub kind: u8,
    pub header: Header,
    pub frame: Frame,
}

/// A head and a payload.
pub enum Frame {
    /// So many bytes in a slot, which is the endpoint's until it gives it back.
    InSlot {
        slot: usize,
        len: usize,
    },
    Copied(Vec<u8>),
    /// The record only says that a transfer has ended.
    None,
}

/// What a slot has been given to the provider for.
#[derive(Clone, Copy)]
pub struct Errand {
    pub peer: Process,
    pub part: Option<Part>,
}

pub struct Carrier {
    pub host: &'static Host,
    pub port: Port,
    pub slots: &'static Slots,
    contact: Contact,
    /// What all heads of this rank start from.
    head: Head,
    pub links: FxHashMap<Process, Link>,
    /// The peers, in the order in which they are to be looked after.
    pub rota: VecDeque<Process>,
    /// Those with something that the provider has yet to take.
    pub listed: Vec<Process>,
    /// Those whose contact the tender has yet to fetch.
    pub wanted: Vec<Process>,
    /// Those that may owe an answer.
    pub asked: FxHashSet<Process>,
    pub moving: Slab<Moving>,
    pub arrived: Vec<Arrival>,
    /// Receiving slots that are to be posted again.
    pub empty: Vec<usize>,
    pub free: Vec<usize>,
    pub errands: [Option<Errand>; SLOTS],
    /// Something has changed for which a thread may be waiting.
    pub has_news: bool,
    /// Until then, a long transfer is probably under way.
    pub busy_until: Option<Instant>,
    outgoing: Box<[u8]>,
}

impl Carrier {
    pub fn new(host: &'static Host, mut port: Port, contact: Contact) -> Result<Carrier> {
        let token = crate::net::token_of(&host.secret());
        Ok(Carrier {
            host,
            slots: Slots::new(&mut port)?,
            port,
            contact,
            head: Head::of(token, host.rank() as u32),
            links: FxHashMap::default(),
            rota: VecDeque::new(),
            listed: Vec::new(),
            wanted: Vec::new(),
            asked: FxHashSet::default(),
            moving: Slab::new(),
            arrived: Vec::new(),
            empty: (0..RECEIVING).collect(),
            free: (RECEIVING..SLOTS).collect(),
            errands: [None; SLOTS],
            has_news: false,
            busy_until: None,
            outgoing: vec![0; SLOT_BYTES].into(),
        })
    }

    /// The link to `peer`, who is called if it is new.
    #[inline]
    pub fn link(&mut self, peer: Process) -> &mut Link {
        if !self.links.contains_key(&peer) {
            self.call(peer);
        }
        self.links.get_mut(&peer).expect("it has been called")
    }

    #[cold]
    fn call(&mut self, peer: Process) {
        self.links.entry(peer).or_default().is_calling = true;
        self.rota.push_back(peer);
        self.wanted.push(peer);
        let contact = self.contact;
        let fill = &mut |payload: &mut [u8]| payload.copy_from_slice(contact.as_bytes());
        self.emit(peer, (HELLO, Header::default()), size_of::<Contact>(), fill);
        self.asked.insert(peer);
    }

    /// Learns where `peer` is, unless that is known.
    pub fn introduce(&mut self, peer: Process, contact: &Contact) {
        if self.link(peer).address.is_none() {
            self.host.note_address(peer, contact.socket);
            match self.port.insert(&contact.port) {
                Ok(address) => self.link(peer).address = Some(address),
                Err(cause) => self.give_up(peer, &cause),
            }
        }
    }

    /// Says whether the record was accepted. If not, there is news once it would be.
    #[inline]
    pub fn send(
        &mut self,
        to: Process,
        head: (u8, Header),
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> bool {
        let link = self.link(to);
        if let Some(end) = link.end {
            return end == End::Departed;
        }
        if !link.has_credit() {
            link.is_stalled = true;
            return false;
        }
        self.emit(to, head, len, fill);
        true
    }

    /// Sends a frame that is nothing but its kind.
    pub fn say(&mut self, to: Process, kind: u8) {
        if self.link(to).end.is_none() {
            self.emit(to, (kind, Header::default()), 0, &mut |_| {});
            if matches!(kind, PING | FAREWELL) {
                self.asked.insert(to);
            }
        }
    }

    /// Writes a frame where the provider takes it from. It is copied only if it has to wait.
    #[inline]
    fn emit(
        &mut self,
        to: Process,
        (kind, header): (u8, Header),
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) {
        let (mut head, slots) = (self.head, self.slots);
        (head.kind, head.header) = (kind, header);
        let link = self.link(to);
        let (head, is_first) = (link.stamp(head, len), link.unsent.is_empty());
        let slot = (HEAD + len > self.port.longest_inject).then(|| self.free_slot(to)).flatten();
        let mut outgoing = std::mem::take(&mut self.outgoing);
        // SAFETY: the slot is free, and the provider only reads it.
        let frame = slot
            .map_or(&mut outgoing[..HEAD + len], |slot| unsafe { slots.bytes(slot, HEAD + len) });
        frame[..HEAD].copy_from_slice(head.as_bytes());
        fill(&mut frame[HEAD..]);
        if !(is_first && self.post(to, frame, slot)) {
            self.link(to).unsent.push_back(frame.to_vec());
            self.list(to);
        }
        self.outgoing = outgoing;
    }

    /// The slot that the next operation for `peer` may take.
    pub fn free_slot(&self, peer: Process) -> Option<usize> {
        self.free.last().copied().filter(|_| self.links[&peer].slots < SLOTS_PER_PEER)
    }

    /// Hands the provider a frame, which lies in the [`free_slot`](Self::free_slot) or else is short.
    #[inline]
    fn post(&mut self, to: Process, frame: &[u8], slot: Option<usize>) -> bool {
        let Some(address) = self.link(to).address else { return false };
        // SAFETY: the address is the port's, and `settle` keeps the slot until it has completed.
        let posted = unsafe {
            match slot {
                Some(slot) => self.port.send(self.slots.local(slot, frame.len()), address),
                None if frame.len() <= self.port.longest_inject => self.port.inject(frame, address),
                None => Ok(false),
            }
        };
        self.settle(posted, slot, Errand { peer: to, part: None })
    }

    /// Keeps the books of an attempt to post, and says whether it has succeeded.
    #[inline]
    pub fn settle(&mut self, posted: Posted, slot: Option<usize>, errand: Errand) -> bool {
        let is_posted = posted.unwrap_or_else(|cause| {
            self.lose(errand.peer, &cause);
            false
        });
        if let Some(slot) = slot.filter(|_| is_posted) {
            self.free.pop();
            self.errands[slot] = Some(errand);
            self.link(errand.peer).slots += 1;
        }
        is_posted
    }

    pub fn list(&mut self, peer: Process) {
        if !std::mem::replace(&mut self.link(peer).is_listed, true) {
            self.listed.push(peer);
        }
    }

    /// Posts what waits for `peer`, and says whether anything is left.
    fn flush(&mut self, peer: Process) -> bool {
        while let Some(frame) = self.link(peer).unsent.pop_front() {
            let slot = self.free_slot(peer).filter(|_| frame.len() > self.port.longest_inject);
            if let Some(slot) = slot {
                // SAFETY: the slot is free.
                unsafe { self.slots.bytes(slot, frame.len()) }.copy_from_slice(&frame);
            }
            if self.link(peer).end.is_none() && !self.post(peer, &frame, slot) {
                self.link(peer).unsent.push_front(frame);
                return true;
            }
        }
        self.post_transfers(peer)
    }

    /// Lets the provider work, and says whether anything has completed. Records stay in their
    /// slots only for the endpoint, which takes them at once.
    #[inline]
    pub fn progress(&mut self, is_endpoint: bool) -> bool {
        while let Some(&slot) = self.empty.last() {
            // SAFETY: an empty slot is nobody's, and is the provider's until it has completed.
            match unsafe { self.port.receive(self.slots.local(slot, SLOT_BYTES)) } {
                Ok(true) => self.empty.pop(),
                Ok(false) => break,
                Err(cause) => self.host.life_cycle().fail(&cause),
            };
        }
        let mut room = [CqEntry::default(); 16];
        let polled = self.port.poll(&mut room);
        let has_worked = !matches!(polled, Ok([]));
        for entry in polled.unwrap_or_else(|failure| self.on_failure(failure)) {
            match self.slots.of_context(entry.context) {
                Some(slot @ ..RECEIVING) => self.on_receipt(slot, entry.len, is_endpoint),
                Some(slot) => self.on_errand(slot, Ok(())),
                None => {}
            }
        }
        if !self.listed.is_empty() {
            for peer in std::mem::take(&mut self.listed) {
                self.link(peer).is_listed = false;
                if self.flush(peer) {
                    self.list(peer);
                }
            }
        }
        has_worked
    }

    /// A frame that is lost without a name leaves a question unanswered, and so comes to light.
    #[cold]
    fn on_failure(&mut self, Failure { context, cause }: Failure) -> &'static [CqEntry] {
        match self.slots.of_context(context) {
            Some(slot @ ..RECEIVING) => self.empty.push(slot),
            Some(slot) => self.on_errand(slot, Err(cause)),
            None => {}
        }
        &[]
    }

    fn on_errand(&mut self, slot: usize, outcome: std::result::Result<(), String>) {
        let Some(Errand { peer, part }) = self.errands[slot].take() else { return };
        self.link(peer).slots -= 1;
        match (outcome, part) {
            (Err(cause), _) => self.lose(peer, &format!("libfabric cannot reach it: {cause}")),
            (Ok(()), Some(part)) => self.on_part(slot, part),
            (Ok(()), None) => {}
        }
        self.free.push(slot);
    }

    #[inline]
    fn on_receipt(&mut self, slot: usize, len: usize, is_endpoint: bool) {
        // SAFETY: the provider has given the slot back, and gets it again only in a later call.
        let bytes = &*unsafe { self.slots.bytes(slot, len) };
        let is_ours = |head: &Head| {
            let from = head.from as usize;
            head.token == self.head.token && from < self.host.size()
        };
        let Some(head) = Head::read_from_prefix(bytes).ok().map(|it| it.0).filter(is_ours) else {
            return self.empty.push(slot);
        };
        let (from, mut is_new) = (self.host.process(head.from as usize), false);
        let link = match self.links.entry(from) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                self.rota.push_back(from);
                is_new = true;
                place.insert(Link::default())
            }
        };
        let is_next = head.number == link.expected();
        if !is_next {
            link.early.insert(head.number, bytes.to_vec());
        }
        if is_next && is_endpoint && head.kind < ANSWER {
            self.on_frame(from, head, bytes, || Frame::InSlot { slot, len });
        } else {
            self.empty.push(slot);
            if is_next {
                self.on_frame(from, head, bytes, || Frame::Copied(bytes.to_vec()));
            }
        }
        while let Some(bytes) = self.links.get_mut(&from).and_then(Link::next_early) {
            let (head, _) = Head::read_from_prefix(&bytes).expect("it was read on arrival");
            self.on_frame(from, head, &bytes, || Frame::Copied(bytes.clone()));
        }
        if is_new && self.host.observer().state(self.host.me()) == RankState::Finalized {
            self.say(from, FAREWELL);
        }
    }

    #[inline]
    fn on_frame(&mut self, from: Process, head: Head, bytes: &[u8], keep: impl FnOnce() -> Frame) {
        let link = self.link(from);
        link.hear(&head);
        let is_answered = link.is_calling && link.has_been_heard();
        let is_relieved = link.is_stalled && link.has_credit();
        if is_answered || is_relieved {
            link.is_calling &= !is_answered;
            link.is_stalled &= !is_relieved;
            self.has_news = true;
        }
        if let (HELLO, Ok(contact)) = (head.kind, Contact::read_from_bytes(&bytes[HEAD..])) {
            self.introduce(from, &contact);
        }
        match head.kind {
            kind @ ..ANSWER => {
                self.arrived.push(Arrival { from, kind, header: head.header, frame: keep() })
            }
            HELLO | PING | FAREWELL => self.say(from, ANSWER),
            _ => {}
        }
    }

    /// Moves what has arrived into `taken`, which is empty, and gives the senders their credit.
    #[inline]
    pub fn take_arrivals(&mut self, taken: &mut Vec<Arrival>) {
        std::mem::swap(taken, &mut self.arrived);
        for Arrival { from, frame, .. } in taken {
            let len = match frame {
                Frame::InSlot { len, .. } => *len,
                Frame::Copied(bytes) => bytes.len(),
                Frame::None => continue,
            };
            if self.link(*from).take(len - HEAD) {
                self.say(*from, ANSWER);
            }
        }
    }

    /// The peer seems to be gone. Unless it was free to go, its launcher gets time to say why.
    pub fn lose(&mut self, peer: Process, cause: &str) {
        if self.end(peer, Link::may_vanish) == Some(End::Lost) {
            self.host.suspect_lost(peer, cause);
        }
    }

    /// It cannot be reached, for a cause that nobody else can know.
    pub fn give_up(&mut self, peer: Process, cause: &str) {
        if self.end(peer, |_| false).is_some() {
            self.host.declare_lost(peer, cause);
        }
    }

    fn end(&mut self, peer: Process, is_orderly: fn(&Link) -> bool) -> Option<End> {
        let link = Some(self.link(peer)).filter(|link| link.end.is_none())?;
        let end = if is_orderly(link) { End::Departed } else { End::Lost };
        link.end = Some(end);
        (link.is_calling, link.is_stalled, self.has_news) = (false, false, true);
        Some(end)
    }
}
