//! The thread that tends the network while the program is elsewhere.
//!
//! It makes calls and admits callers, sends what was left over, and turns a readable socket into
//! a ring of the bells. It never reads a record.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::epoll::{EpollEvent, EpollTimeout};

use super::connection::{Connection, is_hang_up};
use super::handshake::Dial;
use super::inquiry::inquirer;
use super::{Door, HOLD_IS_OVER, Network, READABLE, SILENCE, is_passing};
use crate::{Helper, Process, locked};

const TICK: Duration = Duration::from_millis(250);
/// A call that fails for a reason that may pass is made this often, a tick apart.
const MOST_ATTEMPTS: u32 = 8;

/// A connection on its way to being open.
struct Dialling {
    connection: Arc<Connection>,
    since: Instant,
    attempts: u32,
    call: Option<Dial>,
    /// The peer has turned the call away in favour of its own.
    is_outranked: bool,
}

struct Poller {
    network: &'static Network,
    doors: Vec<Door>,
    dialling: Vec<Dialling>,
}

pub(super) fn start(network: &'static Network) -> io::Result<()> {
    let poller = Poller { network, doors: Vec::new(), dialling: Vec::new() };
    Helper::Network.spawn(move || poller.run()).map(drop)
}

impl Poller {
    fn run(mut self) {
        let mut ticked = Instant::now();
        loop {
            let has_handshakes = self.sleep();
            self.handle_events();
            let is_tick = ticked.elapsed() >= TICK;
            if has_handshakes || is_tick {
                self.admit();
                self.dial(is_tick);
            }
            if is_tick {
                ticked = Instant::now();
                self.check_connections();
            }
        }
    }

    /// Says whether a call or a caller may have advanced.
    fn sleep(&self) -> bool {
        let network = self.network;
        let readable = [network.events.0.as_fd(), network.dial.as_fd()].into_iter();
        let readable = readable.chain(self.doors.iter().flat_map(Door::sockets).map(AsFd::as_fd));
        let calls = self.dialling.iter().flat_map(|it| &it.call).map(Dial::interest);
        let mut watched: Vec<_> =
            readable.map(|it| PollFd::new(it, PollFlags::POLLIN)).chain(calls).collect();
        network.insist("wait for its sockets", || poll(&mut watched, TICK.as_millis() as u16));
        watched[1..].iter().any(|socket| socket.any() != Some(false))
    }

    fn handle_events(&self) {
        let (network, mut events) = (self.network, [EpollEvent::empty(); 32]);
        let look = || network.events.wait(&mut events, EpollTimeout::ZERO);
        let ready = network.insist("wait for its sockets", look);
        for event in events[..ready].iter().map(EpollEvent::data) {
            match event {
                READABLE => {}
                HOLD_IS_OVER => network.flush_held(),
                peer => {
                    let peer = Process(peer as u32);
                    let connection = locked(&network.connections).by_peer.get(&peer).cloned();
                    connection.inspect(|connection| network.flush(connection));
                }
            }
        }
        if ready > 0 {
            network.host.ring_both_bells();
        }
    }

    /// Lets in the callers that have proved themselves, unless a call of this process beats theirs.
    fn admit(&mut self) {
        let (network, host) = (self.network, self.network.host);
        let (mut connections, me) = (locked(&network.connections), host.name_of(host.me()));
        let mut doors = self.doors.iter_mut().peekable();
        while let Some(door) = doors.peek_mut() {
            let wants = |name| {
                if inquirer(name).is_some() {
                    return true;
                }
                let known = connections.by_peer.get(&host.process_named(name));
                known.is_none_or(|connection| connection.socket().is_none() && name < me)
            };
            match door.admit_if(|name| host.key_for(inquirer(name).unwrap_or(name)), wants) {
                Ok(Some((channel, name, _))) if inquirer(name).is_some() => {
                    host.take_inquiry(channel)
                }
                Ok(Some((channel, name, theirs))) => {
                    network.open(&mut connections, host.process_named(name), channel, &theirs)
                }
                Ok(None) => _ = doors.next(),
                Err(cause) => {
                    host.life_cycle().fail(&format!("cannot accept a connection: {cause}"))
                }
            }
        }
    }

    fn dial(&mut self, is_tick: bool) {
        let network = self.network;
        // It fails only if nobody has written.
        let _ = network.dial.read();
        self.doors.append(&mut locked(&network.connections).doors);
        let wanted = std::mem::take(&mut locked(&network.connections).wanted);
        self.dialling.extend(wanted.into_iter().map(|connection| Dialling {
            connection,
            since: Instant::now(),
            attempts: 0,
            call: None,
            is_outranked: false,
        }));
        self.dialling.retain_mut(|dialling| {
            dialling.connection.socket().is_none() && dialling.advance(network, is_tick)
        });
    }

    fn check_connections(&self) {
        let (host, connections) = (self.network.host, self.network.all_connections());
        connections.iter().filter(|it| it.tick()).for_each(|it| self.network.flush(it));
        for connection in connections.iter().filter(|connection| connection.is_cut()) {
            let cause = format!("it has not answered for {} s", SILENCE.as_secs());
            host.declare_lost(connection.peer, &cause);
        }
        host.follow_up_loss();
    }
}

impl Dialling {
    /// Says whether it goes on.
    fn advance(&mut self, network: &Network, is_tick: bool) -> bool {
        let (host, peer) = (network.host, self.connection.peer);
        if self.is_outranked || (self.call.is_none() && self.attempts > 0 && !is_tick) {
            return true;
        }
        let call = self.call.take().map_or_else(|| self.begin(network), Ok);
        let error = match call.and_then(|mut call| Ok((call.advance()?, call))) {
            Ok((Some(theirs), call)) => {
                let channel = call.finish(&theirs);
                network.open(&mut locked(&network.connections), peer, channel, &theirs);
                return false;
            }
            Ok((None, call)) => {
                self.call = Some(call);
                return true;
            }
            Err(error) => error,
        };
        self.is_outranked = error.kind() == io::ErrorKind::AlreadyExists;
        if self.is_outranked || self.may_pass(&error) {
            return true;
        }
        let cause = format!("cannot connect: {error}");
        match is_hang_up(&error) || error.kind() == io::ErrorKind::ConnectionRefused {
            true => host.suspect_lost(peer, &cause),
            false => host.declare_lost(peer, &cause),
        }
        false
    }

    fn begin(&mut self, network: &Network) -> io::Result<Dial> {
        let (host, peer) = (network.host, self.connection.peer);
        self.attempts += 1;
        let key = host.key_for(host.name_of(peer));
        let key = key.ok_or(io::Error::other("it was never introduced"))?;
        let address = host.find_address(peer).map_err(io::Error::other)?;
        let ours = *locked(&network.greeting);
        Dial::start(address, &key, host.name_of(host.me()), ours)
    }

    fn may_pass(&self, error: &io::Error) -> bool {
        use libc::{EADDRNOTAVAIL, EAGAIN, EHOSTUNREACH, EMFILE, ENFILE};
        if error.kind() == io::ErrorKind::TimedOut {
            return self.since.elapsed() < SILENCE;
        }
        let is_short = matches!(
            error.raw_os_error(),
            Some(EMFILE | ENFILE | EAGAIN | EADDRNOTAVAIL | EHOSTUNREACH)
        );
        (is_short || is_passing(error) || is_hang_up(error)) && self.attempts < MOST_ATTEMPTS
    }
}
