//! The thread that drives the provider while the program is elsewhere.
//!
//! Under manual progress, nobody could otherwise connect to this rank or reach its registered
//! memory. It also fetches contacts, keeps the lookout, and rings the bells for what has arrived.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::Libfabric;
use super::lookout::{Lookout, PATIENCE_AT_END};
use crate::net::patiently;

/// It looks this often whether the endpoint still polls, and then less often, up to four times less.
const NAP: Duration = Duration::from_millis(1);
/// After work, it sleeps for this long at first, and then twice as long each time.
const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

pub fn run(fabric: &Libfabric) {
    let (mut lookout, mut looked) = (Lookout::new(), Instant::now());
    let (waker, mut pause) = (fabric.carrier().port.waker(), SHORTEST_SLEEP);
    loop {
        // It fails only if nobody has written.
        if fabric.alarm.read().is_ok() {
            fetch_contacts(fabric);
            pause = SHORTEST_SLEEP;
        }
        let is_attended = fabric.is_attended.swap(false, Relaxed);
        pause = match is_attended {
            true => (2 * pause).clamp(NAP, 4 * NAP),
            false => tend(fabric, pause, waker.is_some()),
        };
        if looked.elapsed() >= PATIENCE_AT_END {
            looked = Instant::now();
            let mut carrier = fabric.carrier();
            lookout.look(&mut carrier);
            fabric.announce(carrier);
        }
        let mut watched = [fabric.alarm.as_fd(), waker.unwrap_or(fabric.alarm.as_fd())]
            .map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN));
        let watched = &mut watched[..if is_attended { 1 } else { 2 }];
        if let Err(cause) = patiently(|| ppoll(watched, Some(pause.into()), None)) {
            fabric.host.life_cycle().fail(&format!("cannot wait for libfabric: {cause}"))
        }
        fabric.is_dormant.store(false, Relaxed);
    }
}

/// Makes progress, and says how long the next sleep may last.
fn tend(fabric: &Libfabric, last: Duration, has_waker: bool) -> Duration {
    let mut carrier = fabric.carrier();
    let is_busy = carrier.progress(false) || !carrier.port.may_sleep();
    // Nothing wakes it when the provider has room again, or has connected.
    let longest = match has_waker && carrier.listed.is_empty() {
        true if carrier.asked.is_empty() => LONGEST_SLEEP,
        true => PATIENCE_AT_END,
        false => NAP,
    };
    let pause = if is_busy { Duration::ZERO } else { (2 * last).clamp(SHORTEST_SLEEP, longest) };
    fabric.is_dormant.store(pause > NAP, SeqCst);
    fabric.announce(carrier);
    pause
}

fn fetch_contacts(fabric: &Libfabric) {
    let wanted = std::mem::take(&mut fabric.carrier().wanted);
    for peer in wanted {
        let contact = fabric.host.find_contact(peer);
        let mut carrier = fabric.carrier();
        match contact {
            Ok(contact) if contact.socket.ip().is_some() => carrier.introduce(peer, &contact),
            Ok(_) => carrier.lose(peer, "it ended without calling MPI_Init"),
            Err(cause) => carrier.give_up(peer, &format!("cannot connect: {cause}")),
        }
        carrier.progress(false);
        fabric.announce(carrier);
    }
}
