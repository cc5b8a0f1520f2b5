//! A program that was started without a launcher watches itself, once it has slept for a while.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use transom_diagnose::Watch;
use transom_transport::{Helper, Ticket};

use crate::state::state;
use crate::{abort, host};

const NAP: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(100);

/// Says whether a watcher runs. If none does, sleeps for a limited time and starts one if nobody rang.
pub fn is_watched_after_a_nap(ticket: Ticket) -> bool {
    if state().is_self_watched.load(Relaxed) {
        return true;
    }
    let bell = host().doorbell();
    bell.sleep_at_most(ticket, Some(NAP));
    if bell.is_silent_since(ticket) && !state().is_self_watched.swap(true, Relaxed) {
        // Without a thread there is no report, and nothing else is lost.
        let _ = Helper::Watchdog.spawn(watch);
    }
    false
}

fn watch() {
    let mut watch = Watch::default();
    loop {
        thread::sleep(TICK);
        if let Some(deadlock) = watch.look(host().observer(), |_| false) {
            let _ = writeln!(std::io::stderr(), "{}", deadlock.report);
            if deadlock.is_fatal {
                abort(1);
            }
        }
    }
}
