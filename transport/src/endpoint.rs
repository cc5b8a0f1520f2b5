//! This rank's ends of all its rings and networks: records in, records out.
//!
//! A record is a 24-byte head and a payload. A short payload follows the head in
//! the ring, so up to 40 bytes travel in one cache line. A longer one lies in a
//! cell of the sender's pool.

use std::sync::atomic::AtomicU64;

use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::doorbell::Watch;
use crate::fabric::Fabric;
use crate::libfabric::Messages;
use crate::net::Sockets;
use crate::pool::{CELL_BYTES, Pool};
use crate::prefetch::prepare_to_read;
use crate::ring::{Line, Reader, Writer};
use crate::{Doorbell, Host, Process, RankState, SourceRun, Transfer, Urgency, prepare_to_write};

/// The longest payload of a record to a near process.
pub const MAX_PAYLOAD: usize = CELL_BYTES;

const HAS_NETWORK: &str = "a process listens before it learns of any that is far";

/// With more peers than this to poll, the quiet ones are dropped until they write again.
const WATCH_LIMIT: u32 = 8;

// A label holds, from its lowest bit up: the payload's length, whether it is in a cell, the kind.
const LEN_MASK: u32 = (1 << 16) - 1;
const IN_CELL: u32 = 1 << 16;
const KIND_SHIFT: u32 = 17;

/// The fields that travel with every record. Their meaning is the caller's.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed(4))]
#[allow(missing_docs)]
pub struct Header {
    pub note: u32,
    pub context: u64,
    pub source: u32,
    pub tag: i32,
}

const HEADER_OFFSET: usize = size_of::<u32>();
const PAYLOAD_OFFSET: usize = HEADER_OFFSET + size_of::<Header>();
/// The longest payload of a record that takes one cache line.
pub const ONE_LINE: usize = size_of::<Line>() - PAYLOAD_OFFSET;
/// After this many records one way, both ends fetch lines in advance. That would slow a dialogue.
const STREAM: u8 = 3;
const LINES_AHEAD: u64 = 6;
/// Up to here, a record's lines move side by side and not one after the other.
const MOST_LINES_PREPARED: usize = 32;

/// A record that has arrived.
pub struct Record<'a> {
    /// The sender's kind, below 32.
    pub kind: u8,
    /// The sender's header.
    pub header: Header,
    /// The sender's payload.
    pub payload: &'a [u8],
}

struct RingPair {
    writer: Writer<'static>,
    reader: Reader<'static>,
    bell: &'static Doorbell,
    /// This rank's bit at the peer.
    watch: Watch<'static>,
    /// The records sent since the last was received, and the other way round.
    sent_in_a_row: u8,
    received_in_a_row: u8,
}

impl RingPair {
    /// In a dialogue, this line can be on its way while the program works.
    #[inline(always)]
    fn answer_line(&self) -> Option<&'static Line> {
        self.writer.free_line(0).filter(|_| self.sent_in_a_row > 0)
    }
}

/// The only writer and reader of this rank's rings.
pub struct Endpoint {
    host: &'static Host,
    pairs: Box<[RingPair]>,
    watched: &'static [AtomicU64],
    inline_limit: usize,
    pool: Pool,
    /// The bytes sent to each far process and received from it. An empty record counts as one.
    tallies: FxHashMap<Process, [u64; 2]>,
    sockets: Option<Box<Sockets>>,
    libfabric: Option<Box<Messages>>,
}

impl Endpoint {
    pub(crate) fn new(host: &'static Host) -> Self {
        let (segment, me) = (&host.segment, host.me());
        let pair = |peer| RingPair {
            writer: Writer::new(segment.ring(me, peer)),
            reader: Reader::new(segment.ring(peer, me)),
            bell: &segment.slot(peer).bell,
            watch: watch_of(&segment.slot(peer).watched, me),
            sent_in_a_row: 0,
            received_in_a_row: 0,
        };
        Self {
            host,
            pairs: (0..segment.size).map(Process::new).map(pair).collect(),
            watched: &segment.slot(me).watched[..segment.size.div_ceil(64)],
            inline_limit: segment.ring(me, me).quarter() * size_of::<Line>() - PAYLOAD_OFFSET,
            pool: Pool::new(),
            tallies: FxHashMap::default(),
            sockets: None,
            libfabric: host.libfabric.get().map(|fabric| Messages::new(fabric).into()),
        }
    }

    /// The longest payload that can reach `to` without any third rank having to read first.
    pub fn payload_limit(&mut self, to: Process) -> usize {
        if self.is_far(to) {
            self.host.capabilities(to).longest_record
        } else if self.find_cell(to).is_some() || self.pool.held_by(to) > 0 {
            MAX_PAYLOAD
        } else {
            self.inline_limit
        }
    }

    /// Whether [`try_send`](Self::try_send) would take `len` bytes for the near process `to` now.
    pub fn has_room(&mut self, to: Process, len: usize) -> bool {
        self.reserve(to, len).is_some()
    }

    /// Sends a record whose `len` bytes of payload `fill` writes, if there is room.
    ///
    /// If there is none, `to` will wake this rank when it has made some. A network may find that
    /// out only after `fill`.
    #[inline]
    pub fn try_send(
        &mut self,
        to: Process,
        kind: u8,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        if self.is_far(to) {
            return self.try_send_far(to, (kind, header), Urgency::Now, len, fill);
        }
        let Some((lines, cell)) = self.reserve(to, len).or_else(|| self.reserve_or_ask(to, len))
        else {
            return false;
        };
        let cell = (len > self.inline_limit).then_some(cell);
        self.write(to, (lines, cell), (kind, header), len, fill);
        true
    }

    /// [`try_send`](Self::try_send) for up to [`ONE_LINE`] bytes to a near process. If it declines,
    /// nobody will wake this rank.
    #[inline(always)]
    pub fn try_send_line(
        &mut self,
        to: Process,
        (kind, header): (u8, Header),
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let pair = self.pairs.get_mut(to.index()).filter(|_| len <= ONE_LINE);
        let Some(lines) = pair.and_then(|pair| pair.writer.reserve(1)) else { return false };
        self.write(to, (lines, None), (kind, header), len, fill);
        true
    }

    /// Fills and publishes the lines, and perhaps the cell, that are reserved for `len` bytes.
    #[inline(always)]
    fn write(
        &mut self,
        to: Process,
        (lines, cell): (&[Line], Option<usize>),
        (kind, header): (u8, Header),
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let pair = &mut self.pairs[to.index()];
        let start: *mut u8 = lines.as_ptr().cast_mut().cast();
        // SAFETY: the reader has released these lines and this cell, and `&mut self` is their only
        // writer, so nobody else touches them until the stamp is stored. `reserve` made them long enough.
        let payload = unsafe {
            start.add(HEADER_OFFSET).cast::<Header>().write(header);
            let mut payload = start.add(PAYLOAD_OFFSET);
            if let Some(cell) = cell {
                payload.write(cell as u8);
                payload = self.host.segment.cell(self.host.me(), cell);
            }
            std::slice::from_raw_parts_mut(payload, len)
        };
        fill(payload);
        let label = u32::from(kind) << KIND_SHIFT | cell.map_or(0, |_| IN_CELL) | len as u32;
        pair.writer.publish(lines.len(), label);
        if let Some(cell) = cell {
            self.pool.lend(cell, to, pair.writer.position());
        }
        (pair.sent_in_a_row, pair.received_in_a_row) = (pair.sent_in_a_row.saturating_add(1), 0);
        if pair.sent_in_a_row >= STREAM
            && let Some(line) = pair.writer.free_line(LINES_AHEAD)
        {
            prepare_to_write(line);
        }
        pair.watch.announce(pair.bell);
        // The next record is likely to be as long. The reader polls its first line, but no other.
        let later = 1..lines.len().min(MOST_LINES_PREPARED) as u64;
        later.map_while(|it| pair.writer.free_line(it)).for_each(|line| prepare_to_write(line));
    }

    /// Whether [`receive`](Self::receive) can look for the records of `process` alone.
    #[inline]
    pub fn can_watch(&self, process: Process) -> bool {
        !self.is_far(process)
    }

    #[inline]
    fn is_far(&self, process: Process) -> bool {
        process.index() >= self.pairs.len()
    }

    /// [`try_send`](Self::try_send) to a process that it [cannot watch](Self::can_watch).
    #[cold]
    #[inline(never)]
    pub fn try_send_far(
        &mut self,
        to: Process,
        head: (u8, Header),
        urgency: Urgency,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let mut fill = Some(fill);
        let mut fill = |payload: &mut [u8]| fill.take().map_or((), |fill| fill(payload));
        let is_sent =
            self.fabric_to(to).expect(HAS_NETWORK).try_send(to, head, urgency, len, &mut fill);
        self.count_sent(to, len, is_sent)
    }

    fn count_sent(&mut self, to: Process, len: usize, is_sent: bool) -> bool {
        self.tallies.entry(to).or_default()[0] += len.max(1) as u64 * u64::from(is_sent);
        is_sent
    }

    /// Sends up to the [longest run](crate::Capabilities::longest_run) of `to` from where it lies,
    /// if there is room. It arrives as any number of records of the first kind, and one of the second.
    pub fn try_send_run(
        &mut self,
        to: Process,
        kinds: [u8; 2],
        header: Header,
        run: SourceRun<'_>,
    ) -> bool {
        let is_sent = self.sockets().expect(HAS_NETWORK).try_send_run(to, kinds, header, run);
        self.count_sent(to, run.span.len, is_sent)
    }

    /// Starts a transfer with a peer that [can](crate::Capabilities::has_rdma), unless the network
    /// refuses the local memory. It has no order with records or other transfers.
    ///
    /// # Safety
    /// That memory is lent until the transfer's ending has been received, or the peer is lost.
    pub unsafe fn start_transfer(&mut self, transfer: Transfer) -> bool {
        let received = &mut self.tallies.entry(transfer.peer).or_default()[1];
        // SAFETY: the caller's promise.
        let is_started =
            self.libfabric.as_mut().is_some_and(|it| unsafe { it.start_transfer(transfer) });
        // Until its ending makes up for this, the two ends' tallies differ.
        *received = received.wrapping_sub(is_started.into());
        is_started
    }

    /// Hands over the records of the peers that it cannot watch, and says whether anything came.
    #[inline]
    pub fn receive_others(&mut self, mut take: impl FnMut(Process, Record<'_>)) -> bool {
        if !self.host.has_network() {
            return false;
        }
        let (mut tallies, host) = (std::mem::take(&mut self.tallies), self.host);
        let mut take = |from, record: Record<'_>| {
            let received = &mut tallies.entry(from).or_default()[1];
            *received = received.wrapping_add(record.payload.len().max(1) as u64);
            host.add_news();
            take(from, record)
        };
        let busy = self.count_fabrics(&mut |fabric| fabric.receive(&mut take));
        self.tallies = tallies;
        busy > 0
    }

    /// What has gone to and come from each far process. When both ends agree, nothing is under way.
    pub fn tallies(&self) -> Vec<(Process, [u64; 2])> {
        self.tallies.iter().map(|(&peer, &tally)| (peer, tally)).collect()
    }

    /// A number that changes with every record that is sent or received.
    pub fn traffic(&self) -> u64 {
        let near = self.pairs.iter().map(|it| it.writer.position() + it.reader.position());
        near.chain(self.tallies.values().flatten().copied()).fold(0, u64::wrapping_add)
    }

    /// Whether `peer` has left MPI, and every record that it sent before has been received.
    pub fn has_departed(&mut self, peer: Process) -> bool {
        let Some(pair) = self.pairs.get_mut(peer.index()) else {
            return self.fabric_to(peer).is_some_and(|fabric| fabric.has_departed(peer));
        };
        self.host.segment.slot(peer).state() == RankState::Finalized && pair.reader.peek().is_none()
    }

    /// Takes no more records from a far `peer` that has died, and frees what was kept for any such.
    pub fn forget(&mut self, peer: Process) {
        match self.is_far(peer) {
            true => self.sockets().into_iter().for_each(|sockets| sockets.forget(peer)),
            false => self.pool.reclaim(peer),
        }
    }

    /// Whether [`has_departed`](Self::has_departed) may come to hold with nobody doing anything.
    pub fn awaits_departure(&mut self) -> bool {
        self.count_fabrics(&mut |fabric| fabric.awaits_departure()) > 0
    }

    /// Whether records wait for a peer that has not yet been reached.
    pub fn is_connecting(&mut self) -> bool {
        self.count_fabrics(&mut |fabric| fabric.is_connecting()) > 0
    }

    /// Tells peers that this process may end, and says whether all that it sent has arrived.
    /// Nothing rings the bell when that changes.
    pub fn take_leave(&mut self) -> bool {
        self.count_fabrics(&mut |fabric| !fabric.take_leave()) == 0
    }

    /// Takes that back.
    pub fn rejoin(&mut self) {
        self.fabrics().for_each(|fabric| fabric.rejoin());
    }

    fn sockets(&mut self) -> Option<&mut Sockets> {
        let network = self.host.network.get()?;
        Some(self.sockets.get_or_insert_with(|| Sockets::new(network).into()))
    }

    fn fabric_to(&mut self, peer: Process) -> Option<&mut dyn Fabric> {
        match self.host.capabilities(peer).has_rdma {
            true => Some(self.libfabric.as_deref_mut()?),
            false => Some(self.sockets()?),
        }
    }

    fn fabrics(&mut self) -> impl Iterator<Item = &mut dyn Fabric> {
        self.sockets();
        let sockets = self.sockets.as_deref_mut().map(|it| it as &mut dyn Fabric);
        sockets.into_iter().chain(self.libfabric.as_deref_mut().map(|it| it as &mut dyn Fabric))
    }

    /// Asks every fabric, and counts those of which `holds` is true.
    #[inline(never)]
    fn count_fabrics(&mut self, holds: &mut dyn FnMut(&mut dyn Fabric) -> bool) -> usize {
        self.fabrics().map(|fabric| usize::from(holds(fabric))).sum()
    }

    /// The lines for a payload of `len` bytes and, if it needs one, its cell.
    #[inline]
    fn reserve(&mut self, to: Process, len: usize) -> Option<(&'static [Line], usize)> {
        let (count, cell) = if len <= self.inline_limit {
            ((PAYLOAD_OFFSET + len).div_ceil(size_of::<Line>()), 0)
        } else {
            assert!(len <= MAX_PAYLOAD);
            (1, self.find_cell(to)?)
        };
        Some((self.pairs[to.index()].writer.reserve(count)?, cell))
    }

    #[cold]
    fn reserve_or_ask(&mut self, to: Process, len: usize) -> Option<(&'static [Line], usize)> {
        self.pairs[to.index()].writer.ask_for_room();
        self.reserve(to, len)
    }

    fn find_cell(&mut self, to: Process) -> Option<usize> {
        self.pool
            .find(to, |holder, position| self.pairs[holder.index()].writer.is_released(position))
    }

    /// Shows the oldest record from the near process `from` to `take`, and consumes it if that returns something.
    #[inline(always)]
    pub fn receive<T>(
        &mut self,
        from: Process,
        take: impl FnOnce(Record<'_>) -> Option<T>,
    ) -> Option<T> {
        let pair = &mut self.pairs[from.index()];
        let (label, lines) = pair.reader.peek()?;
        lines.iter().take(MOST_LINES_PREPARED).skip(1).for_each(|line| prepare_to_read(line));
        (pair.sent_in_a_row, pair.received_in_a_row) =
            (0, pair.received_in_a_row.saturating_add(1));
        if pair.received_in_a_row >= STREAM {
            prepare_to_read(pair.reader.line(LINES_AHEAD));
        }
        let start: *const u8 = lines.as_ptr().cast();
        let in_cell = label & IN_CELL != 0;
        if in_cell && pair.received_in_a_row > 1 {
            prepare_to_read(pair.reader.line(1));
        }
        // SAFETY: `try_send` wrote the header and this much payload before the stamp that `peek`
        // saw, and the writer leaves lines and cell alone until `consume` below releases them.
        let record = unsafe {
            let mut payload = start.add(PAYLOAD_OFFSET);
            if in_cell {
                payload = self.host.segment.cell(from, payload.read().into());
            }
            Record {
                kind: (label >> KIND_SHIFT) as u8,
                header: start.add(HEADER_OFFSET).cast::<Header>().read(),
                payload: std::slice::from_raw_parts(payload, (label & LEN_MASK) as usize),
            }
        };
        let taken = take(record)?;
        if pair.reader.consume(lines.len(), in_cell) {
            pair.bell.ring();
        }
        Some(taken)
    }

    /// Whether the near process `from` and this one have been taking turns.
    #[inline]
    pub fn is_in_dialogue(&self, from: Process) -> bool {
        self.pairs[from.index()].received_in_a_row < STREAM
    }

    /// In a dialogue, starts to fetch the line for the answer to a record that `from` has waiting.
    #[inline]
    pub fn prepare_answer(&self, from: Process) {
        self.pairs[from.index()].answer_line().into_iter().for_each(|line| prepare_to_write(line));
    }

    /// Tells, without this endpoint, when the near process `from` may have sent a record.
    #[inline]
    pub fn glance_at(&self, from: Process) -> impl Fn() -> bool + use<> {
        self.pairs[from.index()].reader.arrival()
    }

    /// The same, for a record that may be answered at once.
    #[inline]
    pub fn arrival_from(&self, from: Process) -> impl Fn() -> bool + use<> {
        let (has_arrived, answer) = (self.glance_at(from), self.pairs[from.index()].answer_line());
        move || {
            has_arrived() && {
                if let Some(line) = answer {
                    prepare_to_write(line);
                }
                true
            }
        }
    }

    /// The first peer from number `first` on that has a record waiting.
    #[inline]
    pub fn next_sender(&mut self, first: usize) -> Option<Process> {
        let crowded = self.pairs.len() > WATCH_LIMIT as usize && self.watched_count() > WATCH_LIMIT;
        for (word_index, word) in self.watched.iter().enumerate().skip(first / 64) {
            let mut peers =
                Watch::watched(word) & (u64::MAX << first.saturating_sub(word_index * 64));
            while peers != 0 {
                let peer = Process::new(word_index * 64 + peers.trailing_zeros() as usize);
                peers &= peers - 1;
                let reader = &mut self.pairs[peer.index()].reader;
                if crowded && reader.peek().is_none() {
                    watch_of(self.watched, peer).forget(|| reader.peek().is_some());
                }
                if reader.peek().is_some() {
                    return Some(peer);
                }
            }
        }
        None
    }

    /// Whether some peer other than `excepted` has a record waiting.
    #[inline]
    pub fn has_record_except_from(&mut self, excepted: Process) -> bool {
        self.next_sender(0).is_some_and(|sender| sender != excepted)
    }

    fn watched_count(&self) -> u32 {
        self.watched.iter().map(|word| Watch::watched(word).count_ones()).sum()
    }
}

fn watch_of(map: &[AtomicU64], sender: Process) -> Watch<'_> {
    Watch { word: &map[sender.index() / 64], bit: 1 << (sender.index() % 64) }
}
