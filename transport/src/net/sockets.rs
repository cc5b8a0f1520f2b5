//! The endpoint's half of the network: records out, records in.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use nix::sys::epoll::{EpollEvent, EpollTimeout};
use rustc_hash::{FxHashMap, FxHashSet};
use zerocopy::IntoBytes;

use super::connection::{Connection, Frame, is_hang_up};
use super::frame::{FAREWELL, Head, MAX_FRAME, REJOIN};
use super::{Network, Reader};
use crate::fabric::Fabric;
use crate::{Header, Process, Record, SourceRun, Urgency, locked};

/// The longest run that one record sends from where it lies. With 1 MiB, `transom bench hosts`
/// reaches half the rate on a virtual link.
pub const MAX_RUN: usize = 256 << 10;
/// What one read takes in. It stays in a core's cache until it has been copied on.
const READ_BYTES: usize = 256 << 10;
/// Up to this many sockets are read without asking first which of them has data.
const MOST_POLLED: usize = 2;
/// So many sends in a row to one peer leave at once, and only those after them are a burst.
const NO_BURST: usize = 2;

pub(crate) struct Sockets {
    network: &'static Network,
    /// In the order of their peers.
    readers: Vec<Reader>,
    /// A copy of part of the network's table, which needs no lock. There is none to a lost peer.
    writers: FxHashMap<Process, Option<Arc<Connection>>>,
    /// The peers that have ended in good order, and so want nothing more.
    departed: FxHashSet<Process>,
    /// The peer of the last send that could wait, and how many it has had since the last receive.
    burst: Option<(Process, usize)>,
    has_held: bool,
    incoming: Box<[u8]>,
    outgoing: Box<[u8]>,
}

impl Fabric for Sockets {
    fn try_send(
        &mut self,
        to: Process,
        (kind, header): (u8, Header),
        urgency: Urgency,
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> bool {
        let Some(connection) = self.writer(to) else { return self.has_departed(to) };
        let frame = &mut self.outgoing[..size_of::<Head>() + len];
        let (head, payload) = frame.split_at_mut(size_of::<Head>());
        head.copy_from_slice(Head::whole(kind, header, len).as_bytes());
        fill(payload);
        let before = self.burst.filter(|&(peer, _)| peer == to).map_or(0, |(_, sends)| sends);
        self.burst = (urgency == Urgency::Soon).then_some((to, before + 1));
        let may_hold = urgency == Urgency::Soon && before >= NO_BURST;
        self.has_held |= may_hold;
        self.network.send(&connection, Frame { head: frame, run: None }, may_hold)
    }

    fn receive(&mut self, take: &mut dyn FnMut(Process, Record<'_>)) -> bool {
        self.burst = None;
        if std::mem::take(&mut self.has_held) {
            self.network.flush_held();
        }
        self.adopt_connections();
        let (network, mut worked) = (self.network, false);
        if self.readers.len() <= MOST_POLLED {
            (0..self.readers.len()).rev().for_each(|index| worked |= self.read(index, take));
        } else {
            let mut events = [EpollEvent::empty(); 32];
            let look = || network.readable.wait(&mut events, EpollTimeout::ZERO);
            let ready = network.insist("look at its sockets", look);
            for event in &events[..ready] {
                if let Ok(index) = self.place_of(Process(event.data() as u32)) {
                    worked |= self.read(index, take);
                }
            }
        }
        if worked {
            // Another thread may sleep on these records, which the poller can no longer see.
            network.host.doorbell().ring();
        }
        worked
    }

    fn has_departed(&self, peer: Process) -> bool {
        self.departed.contains(&peer)
    }

    fn is_connecting(&self) -> bool {
        self.needed_connections().any(|connection| connection.socket().is_none())
    }

    fn take_leave(&mut self) -> bool {
        self.say_to_all(FAREWELL);
        self.needed_connections().all(|connection| connection.is_delivered())
    }

    fn rejoin(&mut self) {
        self.say_to_all(REJOIN);
    }
}

impl Sockets {
    pub fn new(network: &'static Network) -> Sockets {
        Sockets {
            network,
            readers: Vec::new(),
            writers: FxHashMap::default(),
            departed: FxHashSet::default(),
            burst: None,
            has_held: false,
            incoming: vec![0; READ_BYTES].into(),
            outgoing: vec![0; size_of::<Head>() + MAX_FRAME].into(),
        }
    }

    /// As [`Endpoint::try_send_run`](crate::Endpoint::try_send_run).
    pub fn try_send_run(
        &mut self,
        to: Process,
        kinds: [u8; 2],
        header: Header,
        run: SourceRun<'_>,
    ) -> bool {
        let Some(connection) = self.writer(to) else { return self.has_departed(to) };
        let head = Head::divisible(kinds, header, run.span.len);
        self.network.send(&connection, Frame { head: head.as_bytes(), run: Some(run) }, false)
    }

    /// Hands over no more records of `peer`, which has died, and drops those for it.
    pub fn forget(&mut self, peer: Process) {
        self.adopt_connections();
        if let Ok(index) = self.place_of(peer) {
            self.network.close(&self.readers.remove(index).connection);
        }
        self.writers.insert(peer, None);
        self.departed.insert(peer);
    }

    fn writer(&mut self, to: Process) -> Option<Arc<Connection>> {
        self.writers.entry(to).or_insert_with(|| Some(self.network.connect(to))).clone()
    }

    fn place_of(&self, peer: Process) -> Result<usize, usize> {
        self.readers.binary_search_by_key(&peer, |reader| reader.connection.peer)
    }

    /// All but the calls to jobs from which this one has parted since.
    fn needed_connections(&self) -> impl Iterator<Item = Arc<Connection>> {
        let all = self.network.all_connections().into_iter();
        let all = all.filter(|it| !self.network.host.is_gone(it.peer));
        all.filter(|it| it.socket().is_some() || self.network.host.depends_on(it.peer))
    }

    fn say_to_all(&self, kind: u8) {
        self.network.all_connections().iter().for_each(|it| self.network.say(it, kind));
    }

    fn adopt_connections(&mut self) {
        // Pairs with the Release store in `Network::open`.
        if !self.network.has_opened.load(Acquire) {
            return;
        }
        let mut connections = locked(&self.network.connections);
        self.network.has_opened.store(false, Relaxed);
        for reader in connections.opened.drain(..) {
            let (Ok(place) | Err(place)) = self.place_of(reader.connection.peer);
            self.readers.insert(place, reader);
        }
    }

    fn read(&mut self, index: usize, take: &mut dyn FnMut(Process, Record<'_>)) -> bool {
        let reader = &mut self.readers[index];
        let (host, peer) = (self.network.host, reader.connection.peer);
        let cause = match reader.read(&mut self.incoming, |record| take(peer, record)) {
            Ok(Some(_)) => return true,
            Ok(None) => {
                reader.connection.fault().unwrap_or("it ended without calling MPI_Finalize".into())
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Err(error) => {
                if !is_hang_up(&error) {
                    host.declare_lost(peer, &format!("cannot receive: {error}"));
                }
                error.to_string()
            }
        };
        let Reader { connection, has_said_farewell, .. } = self.readers.remove(index);
        self.writers.insert(peer, None);
        self.network.close(&connection);
        match has_said_farewell || !host.depends_on(peer) {
            true => _ = self.departed.insert(peer),
            false => {
                host.suspect_lost(peer, &cause);
                // If the peer still lives, a closed socket would have it blame this process.
                std::mem::forget(connection);
            }
        }
        true
    }
}
