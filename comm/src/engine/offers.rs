//! The sender's half of a long or synchronous message, from its offer to its end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use slab::Slab;
use transom_datatype::Buffer;
use transom_transport::{Header, Host, Span, TRANSFERS};

use super::outbox::{Outbox, Parcel};
use super::sharing::{SHARED_FROM, claim_chunk};
use super::wire::{Handshake, Kind, Outgoing};
use crate::Process;
use crate::request::{Completion, Outcome};

/// Up to here, a reduction's slices move half again as fast through the ring as by the kernel.
const LONGEST_HOT: usize = 1 << 20;

struct Offer {
    outgoing: Outgoing,
    buffer: Buffer,
    handshake: Handshake,
    completion: Arc<Completion>,
}

/// The sends that wait for their receiver.
pub struct Offers {
    host: &'static Host,
    open: Slab<Offer>,
    free_transfers: Vec<usize>,
    /// Invitations to write into a receiver's buffer.
    assists: VecDeque<Handshake>,
}

impl Offers {
    pub fn new(host: &'static Host) -> Self {
        Self {
            host,
            open: Slab::new(),
            free_transfers: (0..TRANSFERS).collect(),
            assists: VecDeque::new(),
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
        self.open.iter().map(|(_, offer)| offer.outgoing.to)
    }

    pub fn make(
        &mut self,
        outgoing: Outgoing,
        buffer: &Buffer,
        completion: Arc<Completion>,
        outbox: &mut Outbox,
    ) {
        let (len, has_core) = (buffer.len(), !self.host.is_oversubscribed());
        let is_pipelined = outgoing.is_hot && has_core && len <= LONGEST_HOT;
        let address = buffer.contiguous().filter(|_| !is_pipelined).unwrap_or(0);
        let worth_sharing = address != 0 && len >= SHARED_FROM && has_core;
        let transfer =
            worth_sharing.then(|| self.free_transfers.pop()).flatten().unwrap_or(TRANSFERS);
        let handshake =
            Handshake { send: self.open.vacant_key(), receive: 0, len, address, transfer };
        self.open.insert(Offer { outgoing, buffer: buffer.clone(), handshake, completion });
        outbox.push_control(outgoing.to, Kind::Offer, outgoing.header(), handshake);
    }

    /// The data of an offer that this process has made to itself.
    pub fn buffer(&self, send: usize) -> &Buffer {
        &self.open[send].buffer
    }

    pub fn finish(&mut self, send: usize, outcome: Outcome) {
        self.close(send).completion.finish(outcome);
    }

    pub fn on_pull(&mut self, from: Process, pull: Handshake, outbox: &mut Outbox) {
        let Offer { buffer, completion, .. } = self.close(pull.send);
        let header = Header { note: pull.receive as u32, ..Header::default() };
        outbox.push_stream(from, Parcel { header, buffer, len: pull.len, sent: 0, completion });
    }

    pub fn on_assist(&mut self, from: Process, assist: Handshake) {
        if self.host.can_single_copy(from) {
            self.assists.push_back(assist);
        }
    }

    /// Asks the receiver to drop the offer that `completion` belongs to, if it is still open.
    pub fn withdraw(&self, completion: &Arc<Completion>, outbox: &mut Outbox) {
        if let Some((_, offer)) =
            self.open.iter().find(|(_, offer)| Arc::ptr_eq(&offer.completion, completion))
        {
            outbox.push_control(
                offer.outgoing.to,
                Kind::Withdraw,
                offer.outgoing.header(),
                offer.handshake,
            );
        }
    }

    /// Writes one chunk into a receiver's buffer, and says whether there was an invitation to.
    pub fn copy_some(&mut self) -> bool {
        let Some(assist) = self.assists.front() else { return false };
        let Offer { outgoing: Outgoing { to, .. }, handshake: offer, .. } = self.open[assist.send];
        let transfer = self.host.transfer(self.host.me(), offer.transfer);
        let Some(chunk) = claim_chunk(transfer, assist.len, true) else {
            self.assists.pop_front();
            return true;
        };
        let span = |address| [Span { address: address + chunk.start, len: chunk.len() }];
        // SAFETY: the receiver offered `assist.len` bytes at this address, and waits until `copied` covers this chunk.
        if unsafe { self.host.write_to(to, &span(offer.address), &span(assist.address)) }.is_err() {
            transfer.failed.store(1, Relaxed);
        }
        // Pairs with the Acquire load in `Intake::copy_chunk`.
        transfer.copied.fetch_add(chunk.len() as u64, Release);
        self.host.wake(to);
        true
    }

    fn close(&mut self, send: usize) -> Offer {
        let offer = self.open.remove(send);
        if offer.handshake.transfer < TRANSFERS {
            self.assists.retain(|assist| assist.send != send);
            self.free_transfers.push(offer.handshake.transfer);
        }
        offer
    }
}
