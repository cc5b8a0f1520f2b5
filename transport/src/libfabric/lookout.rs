//! Finding out that a peer is gone, which an unconnected endpoint does not tell.
//!
//! Quiet peers are pinged in turn. Where a question stays unanswered, the lookout knocks: it connects
//! to the peer's TCP listener and says nothing. The kernel accepts that for a process that is
//! stopped in a debugger, and refuses it for one that has ended. A healthy job makes no such call.

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use socket2::Socket;

use super::carrier::Carrier;
use super::link::PING;
use crate::Process;
use crate::net::SILENCE;

const PING_PERIOD: Duration = Duration::from_secs(1);
/// How long an answer may take before a knock.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same for a peer that is free to go, which a rank at its own end waits for.
pub const PATIENCE_AT_END: Duration = Duration::from_millis(10);
const MOST_KNOCKS: usize = 16;

struct Knock {
    peer: Process,
    socket: Socket,
    since: Instant,
}

pub struct Lookout {
    knocks: Vec<Knock>,
    pinged: Instant,
}

impl Lookout {
    pub fn new() -> Lookout {
        Lookout { knocks: Vec::new(), pinged: Instant::now() }
    }

    /// Takes the steps that are due.
    pub fn look(&mut self, carrier: &mut Carrier) {
        if self.pinged.elapsed() >= PING_PERIOD {
            self.pinged = Instant::now();
            ping(carrier);
        }
        let Carrier { asked, links, .. } = carrier;
        asked.retain(|peer| links[peer].silent_since().is_some());
        self.knocks.retain(|knock| is_overdue(carrier, knock.peer) && knock.goes_on(carrier));
        let is_new = |peer: &Process| self.knocks.iter().all(|knock| knock.peer != *peer);
        let overdue = carrier.asked.iter().copied().filter(|&peer| is_overdue(carrier, peer));
        for peer in Vec::from_iter(overdue.filter(is_new).take(MOST_KNOCKS - self.knocks.len())) {
            match carrier.host.known_address(peer).map(|address| address.connect()) {
                Some(Ok(socket)) => self.knocks.push(Knock { peer, socket, since: Instant::now() }),
                Some(Err(error)) => judge(carrier, peer, &error),
                None => {}
            }
        }
    }
}

/// Asks those for whom something is held up, and the next in turn.
fn ping(carrier: &mut Carrier) {
    let next = carrier.rota.pop_front().inspect(|&peer| carrier.rota.push_back(peer));
    for peer in carrier.listed.clone().into_iter().chain(next) {
        let link = carrier.link(peer);
        if !std::mem::take(&mut link.is_lively) && link.silent_since().is_none() {
            carrier.say(peer, PING);
        }
    }
}

fn is_overdue(carrier: &Carrier, peer: Process) -> bool {
    let link = &carrier.links[&peer];
    let patience = if link.may_vanish() { PATIENCE_AT_END } else { PATIENCE };
    link.silent_since().is_some_and(|since| since.elapsed() >= patience)
}

/// Any other error is this process's own, or shows life, and the next knock is made anew.
fn judge(carrier: &mut Carrier, peer: Process, error: &io::Error) {
    use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable, TimedOut};
    let is_long = carrier.link(peer).silent_since().is_some_and(|it| it.elapsed() >= SILENCE);
    match error.kind() {
        ConnectionRefused => carrier.lose(peer, "it ended without calling MPI_Finalize"),
        HostUnreachable | NetworkUnreachable | TimedOut if is_long => {
            carrier.give_up(peer, &format!("it has not answered for {} s", SILENCE.as_secs()))
        }
        _ => {}
    }
}

impl Knock {
    fn goes_on(&self, carrier: &mut Carrier) -> bool {
        let is_old = self.since.elapsed() >= SILENCE;
        let error = match self.socket.recv(&mut [MaybeUninit::uninit()]) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => error,
            Err(_) if is_old && self.socket.peer_addr().is_err() => io::ErrorKind::TimedOut.into(),
            Err(_) => return true,
            // The peer has turned the silent caller away, so its threads run.
            Ok(_) if is_old => {
                let cause = format!(
                    "it runs, but libfabric's provider {} has not reached it for {} s; \
                     try TRANSOM_NETWORK=tcp",
                    carrier.port.provider,
                    SILENCE.as_secs()
                );
                carrier.give_up(self.peer, &cause);
                return false;
            }
            Ok(_) => return false,
        };
        judge(carrier, self.peer, &error);
        false
    }
}
