//! The thread that tends the network while the program is elsewhere.
//!
//! It admits callers, sends what was left over, turns a readable socket into a ring of the
//! doorbell, and ends the process when a peer is lost. It never reads a record.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::epoll::{EpollEvent, EpollTimeout};

use super::{Door, Network, READABLE, SILENCE};
use crate::{locked, spawn_thread};

/// The thread's name.
pub const KEEPER: &str = "transom-net";

const TICK: Duration = Duration::from_millis(500);
/// A launcher knows better why a peer is gone, and gets this long to end the job.
const GRACE: Duration = Duration::from_millis(1500);

pub(super) fn start(network: &'static Network, door: Door) -> io::Result<()> {
    spawn_thread(KEEPER, move || keep(network, door)).map(drop)
}

fn keep(network: &'static Network, mut door: Door) {
    let mut checked = Instant::now();
    loop {
        let watched =
            [network.errands.0.as_fd()].into_iter().chain(door.sockets().map(AsFd::as_fd));
        let mut watched: Vec<_> = watched.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        let _ = poll(&mut watched, TICK.as_millis() as u16);
        let is_knocked_at = watched[1..].iter().any(|socket| socket.any() != Some(false));
        run_errands(network);
        let is_due = checked.elapsed() >= TICK;
        if (is_knocked_at || is_due)
            && let Err(error) = network.admit(&mut door)
        {
            network.host.life_cycle().fail(&format!("cannot accept a connection: {error}"));
        }
        if is_due {
            checked = Instant::now();
            check_links(network);
        }
    }
}

fn run_errands(network: &Network) {
    let mut events = [EpollEvent::empty(); 32];
    let ready = network.errands.wait(&mut events, EpollTimeout::ZERO).unwrap_or(0);
    for id in events[..ready].iter().map(EpollEvent::data).filter(|&id| id != READABLE) {
        let connection = locked(&network.connections).open.get(&id).cloned();
        if let Some(connection) = connection.filter(|connection| !connection.flush()) {
            network.watch_for_room(&connection);
        }
    }
    if ready > 0 {
        network.host.doorbell().ring();
    }
}

fn check_links(network: &Network) {
    let connections: Vec<_> = locked(&network.connections).open.values().cloned().collect();
    network.host.note_isolation(connections.is_empty());
    for connection in connections.iter().filter(|connection| connection.is_cut()) {
        let cause = format!("it has not answered for {} s", SILENCE.as_secs());
        network.lose(connection.peer, &cause);
    }
    if let Some((_, report)) = network.loss.get().filter(|(when, _)| when.elapsed() >= GRACE) {
        network.host.life_cycle().fail(report);
    }
}
