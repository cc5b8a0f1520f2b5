//! The receiver's half of a long or synchronous message, from its match to its end.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use transom_datatype::{Buffer, Inflow, is_awkward};
use transom_transport::{
    Direction, Endpoint, Header, Host, MAX_PAYLOAD, SHARED_COPIES, Span, Transfer,
};

use super::copy_paths::{CopyPaths, Trial};
use super::inbox::{Receive, outcome_of};
use super::offers::Offers;
use super::outbox::Outbox;
use super::sharing::{CopyPath, End, Grace, SHARED_FROM, SharedCopy, Turn};
use super::wire::{Exported, Handshake, Kind};
use crate::completion::Outcome;
use crate::{Error, Process};

/// With shorter runs than this, the pipeline beats a copy by the kernel.
const SHORTEST_RUN: usize = 4 << 10;
/// What a receiver copies alone in one step, so that the engine is not held for long.
const LONE_CHUNK: usize = 4 << 20;

struct Intake {
    from: Process,
    offer: Handshake,
    receive: Receive,
    outcome: Outcome,
    /// The bytes that this end has stored.
    stored: usize,
    shared: Option<SharedCopy<'static>>,
    grace: Grace,
    trial: Option<Trial>,
    /// For long `Data` on its way to a GPU.
    inflow: Option<Box<Inflow>>,
}

enum Copying {
    Advanced,
    ExpectsPart,
    WaitsForSender,
    Finished,
    Failed,
}

impl Intake {
    fn len(&self) -> usize {
        self.outcome.status.bytes
    }

    fn copy_chunk(&mut self, host: &Host) -> Copying {
        let Some(share) = self.shared else {
            let chunk = self.stored..self.len().min(self.stored + LONE_CHUNK);
            self.stored = chunk.end;
            return match self.read(host, chunk) {
                Err(_) => Copying::Failed,
                Ok(()) if self.stored == self.len() => Copying::Finished,
                Ok(()) => Copying::Advanced,
            };
        };
        self.trial.iter_mut().for_each(Trial::begin);
        let is_fed = share.path == CopyPath::Ring;
        if is_fed && self.stored < self.len() && self.grace.lasts() {
            return Copying::ExpectsPart;
        }
        let transfer = share.transfer;
        if let Some(chunk) = share.claim_chunk(End::Receiver) {
            if self.read(host, chunk.clone()).is_err() {
                transfer.failed.store(1, Relaxed);
            }
            self.stored += chunk.len();
            return Copying::Advanced;
        }
        // Pairs with the Release in `Assist::write`.
        if self.stored + (transfer.copied.load(Acquire) as usize) < self.len() {
            return Copying::WaitsForSender;
        }
        if transfer.failed.load(Relaxed) == 0 { Copying::Finished } else { Copying::Failed }
    }

    fn read(&self, host: &Host, bytes: Range<usize>) -> std::io::Result<()> {
        let remote = [Span { address: self.offer.address + bytes.start, len: bytes.len() }];
        let local: SmallVec<[Span; 4]> =
            self.receive.buffer.runs(bytes).map(|(address, len)| Span { address, len }).collect();
        // SAFETY: these are runs of the receive buffer, which its maker has lent until the receive finishes.
        unsafe { host.read_from(self.from, &local, &remote) }
    }
}

/// The receives that have matched an offer and wait for its data.
pub struct Intakes {
    host: &'static Host,
    open: Slab<Intake>,
    /// Those that this process copies itself.
    copying: VecDeque<usize>,
    /// What the network is to read, each with its intake's number in its ending.
    fetches: Vec<Transfer>,
    paths: CopyPaths,
    /// Of offers that have yet to be matched, by sender and send.
    exports: FxHashMap<(Process, usize), Exported>,
}

impl Intakes {
    pub fn new(host: &'static Host) -> Self {
        let (open, copying, fetches, paths, exports) = Default::default();
        Self { host, open, copying, fetches, paths, exports }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    #[inline]
    pub fn is_copying(&self) -> bool {
        !self.copying.is_empty() || !self.fetches.is_empty()
    }

    pub fn senders(&self) -> impl Iterator<Item = Process> {
        self.open.iter().map(|(_, intake)| intake.from)
    }

    /// Picks the path for an offer that `receive` has matched.
    pub fn begin(
        &mut self,
        from: Process,
        header: Header,
        offer: Handshake,
        receive: Receive,
        offers: &mut Offers,
        outbox: &mut Outbox,
    ) {
        let outcome = outcome_of(header, offer.len, &receive.buffer);
        let len = outcome.status.bytes;
        if from == self.host.me() {
            receive.buffer.copy_from(offers.buffer(offer.send), len);
            offers.finish(from, offer.send, Outcome::default());
            return receive.completion.finish(outcome);
        }
        if let Some(exported) = self.take_export(from, offer.send)
            && copy_between_gpus(from, exported, &receive.buffer, len).is_some()
        {
            outbox.push_control(from, Kind::Taken, Header::default(), offer);
            return receive.completion.finish(outcome);
        }
        let in_long_runs = offer.address != 0
            && len > MAX_PAYLOAD
            && receive.buffer.device().is_none()
            && receive.buffer.average_run() >= SHORTEST_RUN;
        let destination = receive.buffer.run();
        let number = self.open.insert(Intake {
            from,
            offer,
            receive,
            outcome,
            stored: 0,
            shared: None,
            grace: Grace::default(),
            trial: None,
            inflow: None,
        });
        if len == 0 {
            return self.acknowledge(number, outbox);
        }
        if self.host.capabilities(from).has_rdma
            && let Some((remote, address)) = offer.region().zip(destination)
        {
            let (local, direction) = (Span { address, len }, Direction::Read);
            let ending = (Kind::Fetched as u8, Header { note: number as u32, ..Header::default() });
            return self.fetches.push(Transfer { peer: from, direction, local, remote, ending });
        }
        let crawls = destination.is_some_and(|address| is_awkward(address, offer.address));
        if !in_long_runs || crawls || !self.host.can_single_copy(from) {
            return self.pull(number, outbox);
        }
        if let Some(address) =
            destination.filter(|_| offer.transfer < SHARED_COPIES && len >= SHARED_FROM)
        {
            let (path, trial) = self.paths.choose(from, len);
            let share =
                SharedCopy { transfer: self.host.copy_counters(from, offer.transfer), len, path };
            share.reset();
            (self.open[number].shared, self.open[number].trial) = (Some(share), trial);
            let kind = if path == CopyPath::Ring { Kind::Feed } else { Kind::Assist };
            let invitation = Handshake { receive: number, address, len, ..offer };
            outbox.push_control(from, kind, Header::default(), invitation);
        }
        self.copying.push_back(number);
    }

    pub fn on_export(&mut self, from: Process, exported: Exported) {
        self.exports.insert((from, exported.send), exported);
    }

    #[inline]
    pub fn take_export(&mut self, from: Process, send: usize) -> Option<Exported> {
        if self.exports.is_empty() { None } else { self.exports.remove(&(from, send)) }
    }

    /// The intake that a record of `from` names, if it has room for that record's `bytes`.
    fn taking(&mut self, from: Process, number: usize, bytes: usize) -> Option<&mut Intake> {
        self.open.get_mut(number).filter(|it| it.from == from && bytes <= it.len() - it.stored)
    }

    pub fn on_data(&mut self, from: Process, number: usize, data: &[u8]) -> Option<()> {
        let intake = self.taking(from, number, data.len())?;
        if intake.stored == 0 {
            intake.inflow = Inflow::of(&intake.receive.buffer, intake.len());
        }
        match &mut intake.inflow {
            Some(inflow) => inflow.unpack(data),
            None => intake.receive.buffer.unpack(intake.stored, data),
        }
        intake.stored += data.len();
        if intake.stored == intake.len() {
            self.finish(number);
        }
        Some(())
    }

    #[inline]
    pub fn start_fetches(&mut self, endpoint: &mut Endpoint, outbox: &mut Outbox) {
        while let Some(fetch) = self.fetches.pop() {
            // SAFETY: the receive lends its buffer until the ending or a loss finishes it.
            if !unsafe { endpoint.start_transfer(fetch) } {
                self.pull(fetch.ending.1.note as usize, outbox);
            }
        }
    }

    pub fn on_fetched(&mut self, from: Process, number: usize, outbox: &mut Outbox) -> Option<()> {
        self.taking(from, number, 0)?;
        self.acknowledge(number, outbox);
        Some(())
    }

    pub fn abandon(&mut self, peer: Process, error: &Error) {
        self.fetches.retain(|fetch| fetch.peer != peer);
        self.copying.retain(|&number| self.open[number].from != peer);
        self.open.retain(|_, intake| {
            if intake.from == peer {
                intake.inflow = None;
                intake.receive.completion.fail(error);
            }
            intake.from != peer
        });
    }

    /// [`copy_some`](Self::copy_some) notices when that was the last.
    pub fn on_part(
        &mut self,
        from: Process,
        number: usize,
        offset: usize,
        data: &[u8],
    ) -> Option<()> {
        let intake = self.taking(from, number, data.len()).filter(|it| it.shared.is_some())?;
        intake.trial.iter_mut().for_each(Trial::begin);
        intake.receive.buffer.unpack(offset, data);
        intake.stored += data.len();
        intake.grace = Grace::default();
        Some(())
    }

    /// Copies one chunk, if there is one to copy.
    pub fn copy_some(&mut self, outbox: &mut Outbox) -> Turn {
        for position in 0..self.copying.len() {
            let number = self.copying[position];
            match self.open[number].copy_chunk(self.host) {
                Copying::WaitsForSender => continue,
                Copying::ExpectsPart => return Turn::Expecting,
                Copying::Advanced => return Turn::Copied,
                Copying::Finished => self.acknowledge(number, outbox),
                // The kernel refuses some memory, such as a mapped device, that the processes themselves can use.
                Copying::Failed => self.pull(number, outbox),
            }
            self.copying.remove(position);
            return Turn::Copied;
        }
        Turn::Idle
    }

    fn pull(&mut self, number: usize, outbox: &mut Outbox) {
        let intake = &mut self.open[number];
        intake.stored = 0;
        let pull = Handshake { receive: number, len: intake.len(), ..intake.offer };
        outbox.push_control(intake.from, Kind::Pull, Header::default(), pull);
    }

    fn acknowledge(&mut self, number: usize, outbox: &mut Outbox) {
        let intake = &self.open[number];
        outbox.push_control(intake.from, Kind::Taken, Header::default(), intake.offer);
        self.finish(number);
    }

    fn finish(&mut self, number: usize) {
        let intake = self.open.remove(number);
        drop(intake.inflow);
        intake.receive.completion.finish(intake.outcome);
        if let Some(trial) = intake.trial {
            self.paths.learn(trial);
        }
    }
}

/// Does nothing unless `buffer` is a GPU's, and that can map the sender's.
#[cold]
fn copy_between_gpus(from: Process, exported: Exported, buffer: &Buffer, len: usize) -> Option<()> {
    let import = buffer.device()?.import_and_keep(from.index(), &exported.allocation)?;
    let address = import.address_of(exported.address, len)?;
    // SAFETY: the bytes lie in the import, and the sender keeps them until it hears that they are taken.
    buffer.copy_from(&unsafe { Buffer::of_bytes(address, len) }.located().ok()?, len);
    Some(())
}
