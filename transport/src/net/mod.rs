//! Records between processes that share no memory: those of other hosts, and of other jobs.
//!
//! Each process has one listener, and a pair connects when one of them first sends. If both do
//! at once, the call of the lower name wins: on one connection, answers carry the acknowledgements.
//! The rank's own threads read and write the sockets, so a message costs no thread switch unless
//! its receiver sleeps.
//!
//! Nothing here exists until a process first has such a peer.

mod address;
mod connection;
mod frame;
mod handshake;
mod keeper;
mod sockets;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use socket2::Socket;

pub use address::{Address, chosen_interface, interface_for, interface_named};
use connection::Connection;
pub use frame::MAX_FRAME;
pub use handshake::{Door, Secret, call, random, send_all};
pub use keeper::KEEPER;
pub use sockets::MAX_RUN;
pub(crate) use sockets::Sockets;

use crate::segment::Traffic;
use crate::{Host, Process, locked};

/// A host that has not answered for this long counts as lost.
pub const SILENCE: Duration = Duration::from_secs(20);

/// The errand of ringing the bell because some socket has data.
const READABLE: u64 = u64::MAX;

/// What any thread may do with the sockets.
pub(crate) struct Network {
    host: &'static Host,
    pub address: Address,
    connections: Mutex<Connections>,
    /// Signalled when the keeper has added some.
    admitted: Condvar,
    /// How many connections there have been.
    made: AtomicU64,
    /// Holds every connection, for input.
    readable: Epoll,
    /// What the keeper waits for, each once: `readable`, and room in some connections.
    errands: Epoll,
    /// When a peer was first lost, and the report.
    loss: OnceLock<(Instant, String)>,
}

#[derive(Default)]
struct Connections {
    open: BTreeMap<u64, Arc<Connection>>,
    /// The peer and id of each.
    by_peer: BTreeSet<(usize, u64)>,
    /// The peer that this process is calling.
    called: Option<Process>,
}

impl Connections {
    fn with(&self, peer: Process) -> Option<&Arc<Connection>> {
        let (_, id) = self.by_peer.range((peer.index(), 0)..(peer.index() + 1, 0)).next()?;
        self.open.get(id)
    }
}

fn once(flags: EpollFlags, errand: u64) -> EpollEvent {
    EpollEvent::new(flags | EpollFlags::EPOLLONESHOT, errand)
}

impl Network {
    pub fn start(
        host: &'static Host,
        (listener, address): (Socket, Address),
    ) -> io::Result<&'static Network> {
        let epoll = || Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC);
        let (readable, errands) = (epoll()?, epoll()?);
        errands.add(&readable.0, once(EpollFlags::EPOLLIN, READABLE))?;
        let network = Box::leak(Box::new(Network {
            host,
            address,
            connections: Mutex::default(),
            admitted: Condvar::new(),
            made: AtomicU64::new(0),
            readable,
            errands,
            loss: OnceLock::new(),
        }));
        keeper::start(network, Door::new(listener, host.secret()))?;
        Ok(network)
    }

    /// Has the bell rung, once, when a socket has data.
    pub fn watch_for_input(&self) {
        let _ = self.errands.modify(&self.readable.0, &mut once(EpollFlags::EPOLLIN, READABLE));
    }

    fn watch_for_room(&self, connection: &Connection) {
        let mut errand = once(EpollFlags::EPOLLOUT, connection.id);
        if self.errands.modify(&connection.socket, &mut errand).is_err()
            && let Err(error) = self.errands.add(&connection.socket, errand)
        {
            self.lose(connection.peer, &error.to_string());
        }
    }

    fn connect(&self, peer: Process) -> Option<Arc<Connection>> {
        let (card, me) = (self.host.card_of(peer), self.host.name_of(self.host.me()));
        let mut connections = locked(&self.connections);
        if let Some(connection) = connections.with(peer) {
            return Some(connection.clone());
        }
        connections.called = Some(peer);
        drop(connections);
        let socket = call(card.address, &card.secret, me, None);
        let mut connections = locked(&self.connections);
        connections.called = None;
        let connection = match socket {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let waited = self
                    .admitted
                    .wait_timeout_while(connections, SILENCE, |it| it.with(peer).is_none());
                let (connections, _) = waited.unwrap_or_else(PoisonError::into_inner);
                connections.with(peer).cloned().ok_or(io::ErrorKind::TimedOut.into())
            }
            socket => socket.and_then(|socket| self.enlist(&mut connections, peer, socket)),
        };
        connection.inspect_err(|error| self.lose(peer, &format!("cannot connect: {error}"))).ok()
    }

    /// Lets in the callers that have proved themselves, unless a call of this process beats theirs.
    fn admit(&self, door: &mut Door) -> io::Result<()> {
        let (mut connections, me) = (locked(&self.connections), self.host.name_of(self.host.me()));
        while let Some((socket, name)) = door.admit_if(|name| {
            let peer = self.host.process_named(name);
            name < me || (connections.called != Some(peer) && connections.with(peer).is_none())
        })? {
            self.enlist(&mut connections, self.host.process_named(name), socket)?;
            self.admitted.notify_all();
        }
        Ok(())
    }

    fn enlist(
        &self,
        connections: &mut Connections,
        peer: Process,
        socket: Socket,
    ) -> io::Result<Arc<Connection>> {
        socket.set_nonblocking(true)?;
        let id = self.made.load(Relaxed);
        self.readable.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, id))?;
        let connection = Arc::new(Connection::new(id, peer, socket));
        connections.open.insert(id, connection.clone());
        connections.by_peer.insert((peer.index(), id));
        // Pairs with the Acquire load in `Sockets::adopt_connections`.
        self.made.store(id + 1, Release);
        Ok(connection)
    }

    fn close(&self, connection: &Connection, fault: Option<&String>) {
        let _ = self.readable.delete(&connection.socket);
        let mut connections = locked(&self.connections);
        connections.open.remove(&connection.id);
        connections.by_peer.remove(&(connection.peer.index(), connection.id));
        drop(connections);
        if let Some(cause) = fault {
            self.lose(connection.peer, cause);
        }
    }

    /// Has the keeper end this process, if it still depends on `peer`.
    fn lose(&self, peer: Process, cause: &str) {
        let host = self.host;
        if host.depends_on(peer) && host.life_cycle().is_running() {
            let place = host.card_of(peer).address.ip().map(|ip| format!(" at {ip}"));
            let report =
                format!("lost {}{}: {cause}", host.in_words(peer), place.unwrap_or_default());
            let _ = self.loss.set((Instant::now(), report));
        }
    }

    fn traffic(&self) -> &Traffic {
        &self.host.segment.slot(self.host.me()).traffic
    }
}
