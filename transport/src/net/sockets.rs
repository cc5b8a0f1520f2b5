//! The endpoint's half of the network: records out, records in.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use nix::sys::epoll::{EpollEvent, EpollTimeout};
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::Network;
use super::connection::{Connection, Sent};
use super::frame::{FAREWELL, Head, MAX_FRAME, Splitter};
use crate::{Header, Process, Record, locked};

/// The longest run that one record sends from where it lies. With 1 MiB, `transom bench hosts`
/// reaches half the rate on a virtual link.
pub const MAX_RUN: usize = 256 << 10;
/// What one read takes in. It stays in a core's cache until it has been copied on.
const READ_BYTES: usize = 256 << 10;
/// Up to this many sockets are read without asking first which of them has data.
const MOST_POLLED: usize = 2;

struct Reader {
    connection: Arc<Connection>,
    splitter: Splitter,
    /// The start of a frame.
    held: Vec<u8>,
    has_said_farewell: bool,
}

pub(crate) struct Sockets {
    network: &'static Network,
    readers: Vec<Reader>,
    /// Each peer is always written to through the same connection, which keeps records in order.
    /// There is none to a peer that is gone.
    routes: FxHashMap<Process, Option<Arc<Connection>>>,
    /// How many connections had been made when `readers` was last brought up to date.
    known: u64,
    incoming: Box<[u8]>,
    outgoing: Box<[u8]>,
}

impl Sockets {
    pub fn new(network: &'static Network) -> Sockets {
        Sockets {
            network,
            readers: Vec::new(),
            routes: FxHashMap::default(),
            known: 0,
            incoming: vec![0; READ_BYTES].into(),
            outgoing: vec![0; size_of::<Head>() + MAX_FRAME].into(),
        }
    }

    pub fn try_send(
        &mut self,
        to: Process,
        kind: u8,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let Some(connection) = self.route(to) else { return true };
        let frame = &mut self.outgoing[..size_of::<Head>() + len];
        let (head, payload) = frame.split_at_mut(size_of::<Head>());
        head.copy_from_slice(Head::whole(kind, header, len).as_bytes());
        fill(payload);
        self.network.send(&connection, [frame, &[]])
    }

    pub fn try_send_run(
        &mut self,
        to: Process,
        kinds: [u8; 2],
        header: Header,
        run: &[u8],
    ) -> bool {
        let head = Head::divisible(kinds, header, run.len());
        self.route(to).is_none_or(|route| self.network.send(&route, [head.as_bytes(), run]))
    }

    fn route(&mut self, to: Process) -> Option<Arc<Connection>> {
        self.adopt_connections();
        self.routes.entry(to).or_insert_with(|| self.network.connect(to)).clone()
    }

    fn adopt_connections(&mut self) {
        // Pairs with the Release store in `Network::enlist`.
        let made = self.network.made.load(Acquire);
        if made == self.known {
            return;
        }
        for connection in
            locked(&self.network.connections).open.range(self.known..made).map(|it| it.1)
        {
            self.routes.entry(connection.peer).or_insert_with(|| Some(connection.clone()));
            self.readers.push(Reader {
                connection: connection.clone(),
                splitter: Splitter::default(),
                held: Vec::new(),
                has_said_farewell: false,
            });
        }
        self.known = made;
    }

    /// Hands over the records that have arrived, and says whether anything had.
    pub fn receive(&mut self, take: &mut dyn FnMut(Process, Record<'_>)) -> bool {
        self.adopt_connections();
        let mut worked = false;
        if self.readers.len() <= MOST_POLLED {
            (0..self.readers.len()).rev().for_each(|index| worked |= self.read(index, take));
        } else {
            let mut events = [EpollEvent::empty(); 32];
            let ready = self.network.readable.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
            for event in &events[..ready] {
                let id = |reader: &Reader| reader.connection.id;
                if let Ok(index) = self.readers.binary_search_by_key(&event.data(), id) {
                    worked |= self.read(index, take);
                }
            }
        }
        if worked {
            // Another thread may sleep on these records, which the keeper can no longer see.
            self.network.host.doorbell().ring();
        }
        worked
    }

    fn read(&mut self, index: usize, take: &mut dyn FnMut(Process, Record<'_>)) -> bool {
        let Reader { connection, splitter, held, has_said_farewell } = &mut self.readers[index];
        let cause = match (&connection.socket).read(&mut self.incoming[held.len()..]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            Err(error) => error.to_string(),
            Ok(0) => "it ended without calling MPI_Finalize".into(),
            Ok(len) => {
                self.network.traffic().received.fetch_add(len as u64, SeqCst);
                self.incoming[..held.len()].copy_from_slice(held);
                let rest = splitter.split(&self.incoming[..held.len() + len], |record| {
                    *has_said_farewell = record.kind == FAREWELL;
                    if !*has_said_farewell {
                        take(connection.peer, record);
                    }
                });
                if let Ok(rest) = rest {
                    rest.clone_into(held);
                    return true;
                }
                "it sent an oversized frame".into()
            }
        };
        let Reader { connection, has_said_farewell, .. } = self.readers.remove(index);
        self.routes.insert(connection.peer, None);
        self.network.close(&connection, (!has_said_farewell).then_some(&cause));
        true
    }

    /// Tells every peer that this process may end. Says whether all has arrived; if not, ask again.
    pub fn take_leave(&mut self, told: &mut Vec<u64>) -> bool {
        self.adopt_connections();
        let head = Head::whole(FAREWELL, Header::default(), 0);
        let mut is_done = true;
        for Reader { connection, .. } in &self.readers {
            if !told.contains(&connection.id)
                && self.network.send(connection, [head.as_bytes(), &[]])
            {
                told.push(connection.id);
            }
            is_done &= told.contains(&connection.id) && connection.is_delivered();
        }
        is_done
    }
}

impl Network {
    /// If there is no room, the keeper rings the bell once there is.
    fn send(&self, connection: &Connection, parts: [&[u8]; 2]) -> bool {
        let sent = connection.send(parts);
        if sent != Sent::Refused {
            self.traffic().sent.fetch_add((parts[0].len() + parts[1].len()) as u64, SeqCst);
        }
        if sent == Sent::Partly {
            self.watch_for_room(connection);
        }
        sent != Sent::Refused
    }
}
