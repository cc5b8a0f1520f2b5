//! The sender's half of a long or synchronous message, from its offer to its end.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, Release};

use slab::Slab;
use transom_datatype::Buffer;
use transom_transport::{Access, Endpoint, Header, Host, MAX_PAYLOAD, Region, SHARED_COPIES, Span};
use zerocopy::IntoBytes;

use super::outbox::{Outbox, Payload};
use super::sharing::{CopyPath, End, Grace, SHARED_FROM, SharedCopy};
use super::wire::{Exported, Handshake, Kind, Outgoing};
use crate::completion::{Completion, Outcome};
use crate::{Error, Process};

/// Up to here, a reduction's slices move half again as fast through the ring as by the kernel.
const LONGEST_HOT: usize = 1 << 20;

struct Offer {
    outgoing: Outgoing,
    buffer: Buffer,
    handshake: Handshake,
    completion: Completion,
    /// Lets the receiver's network read the buffer.
    region: Option<Region>,
}

/// An invitation to share the copying of an offer.
struct Assist {
    invitation: Handshake,
    share: SharedCopy<'static>,
    /// On the ring's path, where this end's claims have got to.
    claimed_to: usize,
    grace: Grace,
}

impl Assist {
    /// Sends the next part, unless there is no room. Says whether there was any to send.
    fn feed(&mut self, offer: &Offer, endpoint: &mut Endpoint, outbox: &Outbox) -> Option<bool> {
        let (to, from) = (offer.outgoing.to, self.claimed_to);
        let len = MAX_PAYLOAD.min(self.share.len - from);
        // A claimed part must leave at once, since this rank may not be back for long.
        if !endpoint.has_room(to, len) {
            return None;
        }
        let Some(part) = self.share.claim_record() else { return Some(false) };
        (self.claimed_to, self.grace) = (part.end, Grace::default());
        let note = self.invitation.receive as u32;
        let header = Header { note, context: from as u64, ..Header::default() };
        let fill = |payload: &mut [u8]| outbox.pack(to, &offer.buffer, from, payload);
        assert!(endpoint.try_send(to, Kind::Part as u8, header, len, fill));
        Some(true)
    }

    /// Has the kernel write the next chunk, and says whether there was one.
    fn write(&mut self, offer: &Offer, host: &Host) -> bool {
        let Some(chunk) = self.share.claim_chunk(End::Sender) else { return false };
        self.claimed_to = chunk.end;
        let (to, transfer) = (offer.outgoing.to, self.share.transfer);
        let [here, there] = [offer.handshake, self.invitation]
            .map(|side| [Span { address: side.address + chunk.start, len: chunk.len() }]);
        // SAFETY: the receiver offered the share's bytes at this address, and waits until `copied` covers this chunk.
        if unsafe { host.write_to(to, &here, &there) }.is_err() {
            transfer.failed.store(1, Relaxed);
        }
        // Pairs with the Acquire load in `Intake::copy_chunk`.
        transfer.copied.fetch_add(chunk.len() as u64, Release);
        host.wake(to);
        true
    }
}

/// The sends that wait for their receiver.
pub struct Offers {
    host: &'static Host,
    open: Slab<Offer>,
    free_transfers: Vec<usize>,
    assists: VecDeque<Assist>,
    /// Those whose receiver has yet to say whether it has dropped them.
    withdrawn: Vec<usize>,
}

impl Offers {
    pub fn new(host: &'static Host) -> Self {
        Self {
            host,
            open: Slab::new(),
            free_transfers: (0..SHARED_COPIES).collect(),
            assists: VecDeque::new(),
            withdrawn: Vec::new(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[inline]
    pub fn is_copying(&self) -> bool {
        !self.assists.is_empty()
    }

    pub fn receivers(&self) -> impl Iterator<Item = Process> {
        let pending = self.open.iter().filter(|(_, offer)| offer.completion.outcome().is_none());
        pending.map(|(_, offer)| offer.outgoing.to)
    }

    pub fn make(
        &mut self,
        outgoing: Outgoing,
        buffer: &Buffer,
        completion: Completion,
        outbox: &mut Outbox,
    ) {
        let (len, has_core) = (buffer.len(), !self.host.is_oversubscribed());
        if self.host.capabilities(outgoing.to).has_rdma {
            return self.make_by_rdma(outgoing, buffer, completion, outbox);
        }
        if buffer.device().is_some() {
            self.export(outgoing.to, buffer, outbox);
        }
        let is_pipelined = outgoing.is_hot && has_core && len <= LONGEST_HOT;
        let address = buffer.contiguous().filter(|_| !is_pipelined).unwrap_or(0);
        let worth_sharing = address != 0 && len >= SHARED_FROM && has_core;
        let transfer =
            worth_sharing.then(|| self.free_transfers.pop()).flatten().unwrap_or(SHARED_COPIES);
        let handshake =
            Handshake { send: self.open.vacant_key(), receive: 0, len, address, transfer };
        self.post(
            Offer { outgoing, buffer: buffer.clone(), handshake, completion, region: None },
            outbox,
        );
    }

    /// Lets a receiver of this host copy the next offer from GPU to GPU.
    #[cold]
    fn export(&self, to: Process, buffer: &Buffer, outbox: &mut Outbox) {
        let is_near = to != self.host.me() && self.host.capabilities(to).shares_memory;
        if let Some(address) = buffer.run().filter(|_| is_near && buffer.len() > MAX_PAYLOAD)
            && let Some(allocation) = transom_gpu::Export::of(address, buffer.len())
        {
            let exported = Exported { send: self.open.vacant_key(), address, allocation };
            let head = exported.as_bytes().into();
            outbox.push_in_order(to, Payload::of_head(Kind::Export, Header::default(), head));
        }
    }

    fn make_by_rdma(
        &mut self,
        outgoing: Outgoing,
        buffer: &Buffer,
        completion: Completion,
        outbox: &mut Outbox,
    ) {
        let (send, len) = (self.open.vacant_key(), buffer.len());
        let address = buffer.run().filter(|_| len > MAX_PAYLOAD);
        // SAFETY: the buffer is lent until the send finishes, before which the region is dropped.
        let register =
            |address| unsafe { self.host.register(Span { address, len }, Access::PeersRead) };
        let region = address.and_then(register);
        let plain = Handshake { send, len, transfer: SHARED_COPIES, ..Handshake::default() };
        let handshake = region.as_ref().map_or(plain, |region| plain.in_region(region.remote));
        self.post(
            Offer { outgoing, buffer: buffer.clone(), handshake, completion, region },
            outbox,
        );
    }

    #[inline]
    fn post(&mut self, offer: Offer, outbox: &mut Outbox) {
        outbox.push_control(
            offer.outgoing.to,
            Kind::Offer,
            offer.outgoing.header(),
            offer.handshake,
        );
        self.open.insert(offer);
    }

    /// The data of an offer that this process has made to itself.
    pub fn buffer(&self, send: usize) -> &Buffer {
        &self.open[send].buffer
    }

    /// The offer that a record of `from` names, unless it has none of that number.
    fn made_to(&self, from: Process, send: usize) -> Option<&Offer> {
        self.open.get(send).filter(|offer| offer.outgoing.to == from)
    }

    pub fn finish(&mut self, from: Process, send: usize, outcome: Outcome) -> Option<()> {
        self.made_to(from, send)?;
        self.close(send).completion.finish(outcome);
        Some(())
    }

    pub fn on_pull(&mut self, from: Process, pull: Handshake, outbox: &mut Outbox) -> Option<()> {
        let is_sound =
            |offer: &&Offer| pull.len <= offer.buffer.len() && offer.completion.outcome().is_none();
        self.made_to(from, pull.send).filter(is_sound)?;
        let Offer { buffer, completion, .. } = self.close(pull.send);
        let header = Header { note: pull.receive as u32, ..Header::default() };
        let pending = Payload::new([Kind::Data; 2], header, 0..pull.len, buffer);
        outbox.push_stream(from, Payload { completion: Some(completion), ..pending });
        Some(())
    }

    pub fn on_invitation(
        &mut self,
        from: Process,
        invitation: Handshake,
        path: CopyPath,
    ) -> Option<()> {
        self.made_to(from, invitation.send)?;
        if self.host.can_single_copy(from) {
            let transfer = self.host.copy_counters(self.host.me(), invitation.transfer);
            let (share, grace) =
                (SharedCopy { transfer, len: invitation.len, path }, Grace::default());
            self.assists.push_back(Assist { invitation, share, claimed_to: 0, grace });
        }
        Some(())
    }

    /// Asks the receiver to drop the offer that `completion` belongs to, if it is still open.
    pub fn withdraw(&mut self, completion: &Completion, outbox: &mut Outbox) {
        let is_it = |(_, offer): &(usize, &Offer)| offer.completion == *completion;
        if let Some((send, Offer { outgoing, handshake, .. })) = self.open.iter().find(is_it) {
            outbox.push_control(outgoing.to, Kind::Withdraw, outgoing.header(), *handshake);
            self.withdrawn.push(send);
        }
    }

    /// The sends that have not been withdrawn.
    pub fn standing(&self) -> Vec<Completion> {
        let standing = self.open.iter().filter(|(send, _)| !self.withdrawn.contains(send));
        standing.map(|(_, offer)| offer.completion.clone()).collect()
    }

    #[inline]
    pub fn has_withdrawn(&self) -> bool {
        !self.withdrawn.is_empty()
    }

    /// Cancels the withdrawn offers that their receivers have left behind. They stay open, since
    /// a receiver that begins another session will still answer.
    #[cold]
    pub fn cancel_for_departed(&mut self, endpoint: &mut Endpoint) -> bool {
        let has_departed = |send: &mut usize| endpoint.has_departed(self.open[*send].outgoing.to);
        let departed = Vec::from_iter(self.withdrawn.extract_if(.., has_departed));
        for &send in &departed {
            self.open[send].region = None;
            self.open[send].completion.finish(Outcome::cancelled());
        }
        !departed.is_empty()
    }

    pub fn abandon(&mut self, peer: Process, error: &Error) {
        let sends = self.open.iter().filter(|(_, offer)| offer.outgoing.to == peer);
        for send in sends.map(|(send, _)| send).collect::<Vec<_>>() {
            self.close(send).completion.fail(error);
        }
    }

    /// Passes a receiver some bytes, or soon will. Says whether there was an invitation to.
    pub fn copy_some(&mut self, endpoint: &mut Endpoint, outbox: &Outbox) -> bool {
        let Some(assist) = self.assists.front_mut() else { return false };
        let offer = &self.open[assist.invitation.send];
        let goes_on = match assist.share.path {
            CopyPath::Kernel => assist.write(offer, self.host),
            CopyPath::Ring => assist
                .feed(offer, endpoint, outbox)
                .unwrap_or_else(|| assist.grace.lasts() || assist.write(offer, self.host)),
        };
        if !goes_on {
            self.assists.pop_front();
        }
        true
    }

    fn close(&mut self, send: usize) -> Offer {
        let offer = Offer { region: None, ..self.open.remove(send) };
        self.withdrawn.retain(|&other| other != send);
        if offer.handshake.transfer < SHARED_COPIES {
            self.assists.retain(|assist| assist.invitation.send != send);
            self.free_transfers.push(offer.handshake.transfer);
        }
        offer
    }
}
