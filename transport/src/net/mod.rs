//! Records between processes that share no memory: those of other hosts, and of other jobs.
//!
//! Each process has one listener, and a pair connects when one of them first sends. If both do
//! at once, the call of the lower name wins: on one connection, answers carry the acknowledgements.
//! The rank's own threads read and write the sockets, so a message costs no thread switch unless
//! its receiver sleeps. They never wait: the [`poller`] makes the calls.
//!
//! A [`handshake`] opens each, and TCP carries only what the [`cipher`] has sealed.
//!
//! Invariant: a peer gets a prefix of the frames that were accepted for it. If that is not all of
//! them, the peer has said farewell, or it is lost and this process ends with the cause.
//!
//! Nothing here exists until a process first has such a peer.

mod address;
mod channel;
mod cipher;
mod connection;
mod frame;
mod handshake;
mod inquiry;
mod keys;
mod poller;
mod reader;
mod sockets;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use rustc_hash::FxHashMap;
use socket2::Socket;
use zerocopy::IntoBytes;

pub use address::{Address, chosen_interface, interface_for, interface_named, own_interface};
pub use channel::{Channel, Receiving, Sending};
pub use cipher::{Cipher, LONGEST_TEXT};
use connection::{Connection, Frame, Sent};
pub(crate) use frame::MAX_FRAME;
use frame::{FAREWELL, Head};
use handshake::Greeting;
pub use handshake::{Door, call};
pub(crate) use inquiry::Answerer;
pub(crate) use keys::token_of;
pub use keys::{KeyPair, PublicKey, Secret, random};
use reader::Reader;
pub(crate) use sockets::{MAX_RUN, Sockets};

use crate::{Header, Host, Process, locked};

/// A host that has not answered for this long counts as lost.
pub const SILENCE: Duration = Duration::from_secs(20);

/// How long the frames of a burst are held if the program leaves MPI in the middle of it.
const LONGEST_HOLD: Duration = Duration::from_micros(100);

/// The event that some socket has data.
const READABLE: u64 = u64::MAX;
/// The event that frames have been held for long enough. Others name a peer whose socket has room.
const HOLD_IS_OVER: u64 = u64::MAX - 1;

/// What any thread may do with the sockets.
pub(crate) struct Network {
    host: &'static Host,
    connections: Mutex<Connections>,
    /// Whether `Connections::opened` holds any.
    has_opened: AtomicBool,
    /// Holds every open connection, for input.
    readable: Epoll,
    /// What the poller waits for, each once: `readable`, and room in some connections.
    events: Epoll,
    /// Tells the poller of `Connections::wanted` and `Connections::doors`.
    dial: EventFd,
    hold_timer: TimerFd,
    /// The connections that hold frames, and whose timer runs.
    holding: Mutex<Vec<Arc<Connection>>>,
    /// That of the latest door.
    greeting: Mutex<Greeting>,
}

#[derive(Default)]
struct Connections {
    /// Open, or on their way to that.
    by_peer: FxHashMap<Process, Arc<Connection>>,
    /// Those that the poller has yet to begin calling.
    wanted: Vec<Arc<Connection>>,
    /// Those that the endpoint has yet to begin reading.
    opened: Vec<Reader>,
    /// Those that the poller has yet to begin watching.
    doors: Vec<Door>,
}

fn once(flags: EpollFlags, event: u64) -> EpollEvent {
    EpollEvent::new(flags | EpollFlags::EPOLLONESHOT, event)
}

/// Whether the same call may well succeed in a moment.
fn is_passing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOBUFS | libc::ENOMEM))
}

/// Makes a call, and makes it again for up to a second while the kernel is short of memory.
pub fn patiently<T, E: Into<io::Error>>(mut call: impl FnMut() -> Result<T, E>) -> io::Result<T> {
    let mut pauses = 0..1000;
    loop {
        match call().map_err(Into::into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if is_passing(&error) && pauses.next().is_some() => {
                std::thread::sleep(Duration::from_millis(1))
            }
            outcome => return outcome,
        }
    }
}

impl Network {
    pub fn start(
        host: &'static Host,
        listening: (Socket, Address),
    ) -> io::Result<&'static Network> {
        let epoll = || Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC);
        let (readable, events) = (epoll()?, epoll()?);
        events.add(&readable.0, once(EpollFlags::EPOLLIN, READABLE))?;
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let hold_timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags)?;
        let on_expiry = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
        events.add(&hold_timer, EpollEvent::new(on_expiry, HOLD_IS_OVER))?;
        let network = Box::leak(Box::new(Network {
            host,
            hold_timer,
            holding: Mutex::default(),
            greeting: Mutex::default(),
            connections: Mutex::default(),
            has_opened: AtomicBool::new(false),
            readable,
            events,
            dial: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
        }));
        network.listen_also(listening);
        poller::start(network).map(|()| &*network)
    }

    /// Adds a listener, which becomes the one that this process is known by.
    pub fn listen_also(&self, listening: (Socket, Address)) {
        let door = Door::new(listening);
        *locked(&self.greeting) = door.greeting;
        locked(&self.connections).doors.push(door);
        self.wake_poller();
    }

    pub fn address(&self) -> Address {
        locked(&self.greeting).address
    }

    fn wake_poller(&self) {
        self.insist("wake its network thread", || self.dial.write(1));
    }

    /// Has the bells rung, once, when a socket has data.
    pub fn watch_for_input(&self) {
        let mut event = once(EpollFlags::EPOLLIN, READABLE);
        self.insist("watch its sockets", || self.events.modify(&self.readable.0, &mut event));
    }

    fn watch_for_room(&self, connection: &Connection) {
        let Some(socket) = connection.socket() else { return };
        let mut event = once(EpollFlags::EPOLLOUT, connection.peer.0.into());
        self.insist("watch a socket", || match self.events.modify(socket, &mut event) {
            Err(nix::Error::ENOENT) => self.events.add(socket, event),
            outcome => outcome,
        });
    }

    /// Makes a call without which this process could sleep for ever.
    fn insist<T, E: Into<io::Error>>(&self, action: &str, call: impl FnMut() -> Result<T, E>) -> T {
        patiently(call).unwrap_or_else(|cause| {
            self.host.life_cycle().fail(&format!("cannot {action}: {cause}"))
        })
    }

    /// The connection to `peer`, which takes frames at once and is called for if it is new.
    fn connect(&self, peer: Process) -> Arc<Connection> {
        let Connections { by_peer, wanted, .. } = &mut *locked(&self.connections);
        let begin = || {
            let connection = Arc::new(Connection::new(peer));
            wanted.push(connection.clone());
            self.wake_poller();
            connection
        };
        by_peer.entry(peer).or_insert_with(begin).clone()
    }

    /// Gives the connection to `peer` its socket.
    fn open(
        &self,
        connections: &mut Connections,
        peer: Process,
        channel: Channel,
        theirs: &Greeting,
    ) {
        let Channel { socket, sealer, opener } = channel;
        self.host.note_address(peer, theirs.address);
        let connection =
            connections.by_peer.entry(peer).or_insert_with(|| Arc::new(Connection::new(peer)));
        let event = EpollEvent::new(EpollFlags::EPOLLIN, peer.0.into());
        self.insist("watch a socket", || self.readable.add(&socket, event));
        connection.open(socket, sealer);
        if self.host.observer().state(self.host.me()) == crate::RankState::Finalized {
            self.say(connection, FAREWELL);
        }
        self.flush(connection);
        connections.opened.push(Reader::new(connection.clone(), opener));
        // Pairs with the Acquire load in `Sockets::adopt_connections`.
        self.has_opened.store(true, Release);
        self.host.ring_both_bells();
    }

    fn close(&self, connection: &Connection) {
        if let Some(socket) = connection.socket() {
            // A forked child may keep the socket open, and so in the set.
            self.insist("stop watching a socket", || self.readable.delete(socket));
        }
        locked(&self.connections).by_peer.remove(&connection.peer);
    }

    fn all_connections(&self) -> Vec<Arc<Connection>> {
        locked(&self.connections).by_peer.values().cloned().collect()
    }

    /// Says whether the frame was accepted. If not, the bells ring once there is room.
    fn send(&self, connection: &Arc<Connection>, frame: Frame<'_>, may_hold: bool) -> bool {
        let sent = connection.send(frame, may_hold);
        let is_accepted = matches!(sent, Ok(Sent::All | Sent::Partly | Sent::Held));
        if let Ok(Sent::Held) = sent {
            self.flush_soon(connection);
        }
        self.follow_up(connection, sent);
        is_accepted
    }

    fn flush_soon(&self, connection: &Arc<Connection>) {
        let mut holding = locked(&self.holding);
        if holding.is_empty() {
            let expiry = Expiration::OneShot(LONGEST_HOLD.into());
            self.insist("set a timer", || self.hold_timer.set(expiry, TimerSetTimeFlags::empty()));
        }
        if holding.last().is_none_or(|last| !Arc::ptr_eq(last, connection)) {
            holding.push(connection.clone());
        }
    }

    fn flush_held(&self) {
        let mut holding = locked(&self.holding);
        if !holding.is_empty() {
            holding.drain(..).for_each(|connection| self.flush(&connection));
            self.insist("stop a timer", || self.hold_timer.unset());
        }
    }

    /// Sends a frame that is nothing but its kind.
    fn say(&self, connection: &Connection, kind: u8) {
        if connection.append_notice(kind, Head::whole(kind, Header::default(), 0).as_bytes()) {
            self.flush(connection);
        }
    }

    fn flush(&self, connection: &Connection) {
        self.follow_up(connection, connection.flush());
    }

    fn follow_up(&self, connection: &Connection, sent: io::Result<Sent>) {
        match sent {
            Ok(Sent::Partly) => self.watch_for_room(connection),
            Ok(Sent::All | Sent::Held | Sent::Refused) => {}
            Err(cause) => self.host.declare_lost(connection.peer, &format!("cannot send: {cause}")),
        }
    }
}
