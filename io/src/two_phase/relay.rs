//! Two-phase access by ranks on several hosts.
//!
//! The file is cut into aligned windows, which a few hosts take in turn. In each round every such
//! aggregator has one window. Ranks pack their shares of it, their host's leader joins them into
//! one message, and the aggregator puts them in place and writes. A read goes the other way.
//!
//! Leaders know every rank's view, so messages hold nothing but data. A rank that fails goes on
//! sending and receiving, and the caller agrees on errors afterwards.

use std::ops::Range;

use transom_comm::{Communicator, Courier, Hosts, Rank, Request, Result, Tag, bail};
use transom_datatype::{Scratch, pack, unpack};

use super::coverage::Coverage;
use crate::data::Data;
use crate::report::{Phase, Strategy};
use crate::storage::{Direction, Operation, Queue, Storage};
use crate::tags::{BETWEEN_HOSTS, WITHIN_HOST};
use crate::transfer::Transfer;
use crate::view::{Image, Share};

/// What a round covers at most, unless one window is longer. A leader may hold it twice.
const ROUND_BYTES: usize = 16 << 20;
const MOST_AGGREGATORS: usize = 8;

/// Packed data on its way, which is kept until its messages have finished.
struct Parcel {
    bytes: Scratch,
    requests: Vec<Request>,
}

impl Parcel {
    fn address(&self) -> usize {
        self.bytes.buffer().address()
    }

    fn settle(&mut self) -> Result<()> {
        let outcomes: Vec<_> = self.requests.drain(..).map(|request| request.wait()).collect();
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop))
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        let _ = self.settle();
    }
}

pub(super) struct Relay<'a> {
    communicator: &'a Communicator,
    hosts: &'a Hosts,
    storage: &'a Storage,
    transfer: &'a Transfer,
    window: u64,
    aggregators: u64,
    own: Share<'a>,
    /// Every rank's on a leader, and nothing on other ranks.
    shares: Vec<Share<'a>>,
    data: Data<'a>,
    outcome: Result<()>,
}

impl<'a> Relay<'a> {
    /// Takes part in an access, and returns the bytes of the buffer that were moved.
    pub fn run(
        (communicator, hosts, storage): (&'a Communicator, &'a Hosts, &'a Storage),
        transfer: &'a Transfer,
        mut shares: Vec<Share<'a>>,
    ) -> Result<usize> {
        let mut own = transfer.share();
        if transfer.direction == Direction::Read {
            // A host may not have heard yet how far another has written.
            let sizes = communicator.all_gather_value(communicator.agree(storage.size())?)?;
            let size = sizes.into_iter().max().unwrap_or(0);
            for share in shares.iter_mut().chain([&mut own]) {
                *share = share.part(0..share.bytes_before(size));
            }
        }
        let window = transfer.hints.collective.geometry(1, storage.block_size).window;
        let aggregators = (ROUND_BYTES / window).clamp(1, MOST_AGGREGATORS.min(hosts.count()));
        let mut relay = Relay {
            communicator,
            hosts,
            storage,
            transfer,
            window: window as u64,
            aggregators: aggregators as u64,
            own,
            shares,
            data: Data::new(transfer, &storage.report, false),
            outcome: Ok(()),
        };
        let mut from = 0;
        while let Some(windows) = relay.next_round(from) {
            from = windows.end * relay.window;
            match transfer.direction {
                Direction::Write => relay.write_round(windows)?,
                Direction::Read => relay.read_round(windows)?,
            }
        }
        relay.outcome?;
        transfer.count_in(&storage.report, Strategy::TwoPhase, relay.own.len());
        relay.data.finish(relay.own.len())
    }

    /// The windows of the first round from offset `from` on in which this rank may have a part.
    fn next_round(&self, from: u64) -> Option<Range<u64>> {
        let shares = self.shares.iter().chain([&self.own]);
        let offset = shares.filter_map(|share| share.offset_of(share.bytes_before(from))).min()?;
        let first = offset / self.window / self.aggregators * self.aggregators;
        Some(first..first + self.aggregators)
    }

    fn write_round(&mut self, windows: Range<u64>) -> Result<()> {
        let mut own = self.own_parcels(&windows)?;
        for (stream, parcel) in &mut own {
            self.copy_own(stream.clone(), parcel.address());
            self.ship(parcel, Direction::Write, self.hosts.near()[0], WITHIN_HOST, 0..stream.len());
        }
        let mut joined = self.joined_parcels(&windows)?;
        for (window, parcel) in &mut joined {
            self.ship_within_host(parcel, Direction::Read, *window);
        }
        for (window, parcel) in &mut joined {
            parcel.settle()?;
            self.ship_to_aggregator(parcel, Direction::Write, *window);
        }
        self.aggregate(windows)
    }

    fn read_round(&mut self, windows: Range<u64>) -> Result<()> {
        let mut own = self.own_parcels(&windows)?;
        for (stream, parcel) in &mut own {
            self.ship(parcel, Direction::Read, self.hosts.near()[0], WITHIN_HOST, 0..stream.len());
        }
        let mut joined = self.joined_parcels(&windows)?;
        for (window, parcel) in &mut joined {
            self.ship_to_aggregator(parcel, Direction::Read, *window);
        }
        self.aggregate(windows)?;
        for (window, parcel) in &mut joined {
            parcel.settle()?;
            self.ship_within_host(parcel, Direction::Write, *window);
        }
        for (stream, parcel) in &mut own {
            parcel.settle()?;
            self.copy_own(stream.clone(), parcel.address());
        }
        Ok(())
    }

    /// Moves the window of this round that is this rank's, if any, between the hosts and the file.
    fn aggregate(&mut self, mut windows: Range<u64>) -> Result<()> {
        let me = self.communicator.rank();
        let Some(window) = windows.find(|&window| self.aggregator_of(window) == me) else {
            return Ok(());
        };
        let mut by_host = vec![Vec::new(); self.hosts.count()];
        for (rank, part) in self.parts(0..self.shares.len(), window) {
            by_host[self.hosts.of_rank(rank)].push(part);
        }
        let (room, direction) = (Scratch::bytes(self.window as usize)?, self.transfer.direction);
        let image = Image { address: room.buffer().address(), offset: window * self.window };
        if direction == Direction::Read {
            self.access_file(image, by_host.iter().flatten());
        }
        for (host, parts) in by_host.iter().enumerate().filter(|(_, parts)| !parts.is_empty()) {
            let len = parts.iter().map(Share::len).sum();
            let (mut parcel, leader) = (parcel(len)?, self.hosts.leader(host));
            if direction == Direction::Write {
                self.ship(&mut parcel, Direction::Read, leader, BETWEEN_HOSTS, 0..len);
                parcel.settle()?;
            }
            let mut packed = parcel.address();
            for part in parts {
                let (base, mut cursor) = part.in_image(image);
                // SAFETY: the part lies in the window, and the parcel holds all parts in a row.
                unsafe {
                    match direction {
                        Direction::Write => unpack(base, &mut cursor, packed, part.len()),
                        Direction::Read => pack(packed, base, &mut cursor, part.len()),
                    }
                }
                packed += part.len();
            }
            if direction == Direction::Read {
                self.ship(&mut parcel, Direction::Write, leader, BETWEEN_HOSTS, 0..len);
            }
        }
        if direction == Direction::Write {
            self.access_file(image, by_host.iter().flatten());
        }
        Ok(())
    }

    /// Writes exactly the bytes of `parts`, or reads from their first to their last.
    fn access_file<'p>(&mut self, image: Image, parts: impl Iterator<Item = &'p Share<'p>>) {
        let (mut coverage, direction) = (Coverage::default(), self.transfer.direction);
        coverage.reset(self.window as usize);
        for part in parts {
            if direction == Direction::Read {
                let Range { start, end } = part.span();
                let len = (end - start) as usize;
                coverage.mark((start - image.offset) as usize, len, len, 1);
                continue;
            }
            for batch in part.batches() {
                let offset = batch.offset as usize - image.offset as usize;
                coverage.mark(offset, batch.len, batch.stride as usize, batch.count);
            }
        }
        let mut queue = Queue::new(self.storage, direction, false);
        for run in coverage.runs().filter(|_| self.outcome.is_ok()) {
            let (offset, address) = (image.offset + run.start as u64, image.address + run.start);
            // SAFETY: the run lies in the image, and the queue is finished at once.
            queue.push(unsafe { Operation::new(offset, address, run.len()) });
        }
        let finished = queue.finish().and_then(|()| match queue.take_end_of_file(0) {
            None => Ok(()),
            Some(end) => bail!(
                Io,
                "{:?} ends at byte {end} on this host, but later on another",
                self.storage.path
            ),
        });
        self.outcome = self.outcome.clone().and(finished);
    }

    /// Packs some of this rank's stream at `address`, or for a read unpacks it from there.
    fn copy_own(&mut self, mut stream: Range<usize>, mut address: usize) {
        let _timer = self.storage.report.timer(Phase::Copy);
        while !stream.is_empty() && self.outcome.is_ok() {
            let part = match self.data.part(stream.clone()) {
                Ok(part) => part,
                Err(error) => return self.outcome = Err(error),
            };
            let ((base, mut cursor), len) = (part.in_memory(), part.stream.len());
            // SAFETY: the part lies in a buffer, and the parcel has room for the whole stream.
            unsafe {
                match self.transfer.direction {
                    Direction::Write => pack(address, base, &mut cursor, len),
                    Direction::Read => unpack(base, &mut cursor, address, len),
                }
            }
            (address, stream.start) = (address + len, part.stream.end);
        }
    }

    /// For each window that this rank touches, its bytes of the stream and room for them.
    fn own_parcels(&self, windows: &Range<u64>) -> Result<Vec<(Range<usize>, Parcel)>> {
        let streams = windows.clone().map(|window| self.own.bytes_within(&self.bytes_of(window)));
        streams.filter(|it| !it.is_empty()).map(|it| Ok((it.clone(), parcel(it.len())?))).collect()
    }

    /// On a leader, each window that its host touches, and room for all of the host's parts.
    fn joined_parcels(&self, windows: &Range<u64>) -> Result<Vec<(u64, Parcel)>> {
        let len = |window| self.parts_of_host(window).map(|(_, part)| part.len()).sum();
        let lens = windows.clone().map(|window| (window, len(window)));
        lens.filter(|&(_, len)| len > 0).map(|(window, len)| Ok((window, parcel(len)?))).collect()
    }

    fn ship_within_host(&self, parcel: &mut Parcel, way: Direction, window: u64) {
        let mut at = 0;
        self.parts_of_host(window).for_each(|(rank, part)| {
            at += part.len();
            self.ship(parcel, way, rank, WITHIN_HOST, at - part.len()..at)
        })
    }

    fn ship_to_aggregator(&self, parcel: &mut Parcel, way: Direction, window: u64) {
        let len = parcel.bytes.buffer().len();
        self.ship(parcel, way, self.aggregator_of(window), BETWEEN_HOSTS, 0..len)
    }

    /// Starts to write some `bytes` of a parcel to `peer`, or to read them from it.
    fn ship(&self, parcel: &mut Parcel, way: Direction, peer: Rank, tag: Tag, bytes: Range<usize>) {
        let (courier, buffer) =
            (Courier(self.communicator.clone()), parcel.bytes.buffer().elements(bytes));
        parcel.requests.push(match way {
            Direction::Write => courier.send(&buffer, peer, tag),
            Direction::Read => courier.receive(&buffer, peer, tag),
        });
    }

    fn parts_of_host(&self, window: u64) -> impl Iterator<Item = (Rank, Share<'a>)> {
        self.parts(self.hosts.near().iter().copied(), window)
    }

    /// What `ranks` have in `window`, as far as this rank knows.
    fn parts(
        &self,
        ranks: impl Iterator<Item = Rank>,
        window: u64,
    ) -> impl Iterator<Item = (Rank, Share<'a>)> {
        let bytes = self.bytes_of(window);
        ranks.filter_map(move |rank| {
            let share = self.shares.get(rank)?;
            Some((rank, share.part(share.bytes_within(&bytes))))
                .filter(|(_, part)| !part.is_empty())
        })
    }

    fn bytes_of(&self, window: u64) -> Range<u64> {
        window * self.window..(window + 1) * self.window
    }

    fn aggregator_of(&self, window: u64) -> Rank {
        let turn = (window % self.aggregators) as usize;
        self.hosts.leader(turn * self.hosts.count() / self.aggregators as usize)
    }
}

fn parcel(len: usize) -> Result<Parcel> {
    Ok(Parcel { bytes: Scratch::bytes(len)?, requests: Vec::new() })
}
