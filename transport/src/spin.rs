//! How long a waiting thread polls before it sleeps, and when it offers its core to others.
//!
//! Yielding to a rank that soon waits in turn costs less than a sleep and a wake-up. But a process
//! that computes keeps the core for a whole time slice, so slow yields bring a pause in yielding.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use crate::Host;

/// About twice what it costs to wake a rank whose core has gone idle.
const SPIN_TIME: Duration = Duration::from_micros(100);
/// A rank that has not answered by then may be waiting for this very core.
const YIELD_AFTER: Duration = Duration::from_micros(20);
/// A pause would delay the answer of a rank that is ready, which comes within these.
const EAGER_POLLS: u32 = 64;
const POLLS_PER_CLOCK_READING: u32 = 128;
/// Where ranks outnumber cores, a wait does not spin but yields up to this often.
const MOST_YIELDS: u32 = 16;
/// Less than a time slice.
const SLOW_YIELD: Duration = Duration::from_micros(500);
/// A yield that finds no other thread is back within this time.
const LONE_YIELD: Duration = Duration::from_micros(5);
const LONGEST_PAUSE: u32 = 4096;
/// About half a microsecond, which covers the answer of a rank that is ready.
const GLANCES: u32 = 1024;

/// The chances to yield that are still to be passed up, and how many the next slow yield costs.
static PAUSE_LEFT: AtomicU32 = AtomicU32::new(0);
static PAUSE: AtomicU32 = AtomicU32::new(0);
/// Another thread ran during the last yield. Sleeping parts the two, since a wake-up seeks an idle core.
static SHARES_CORE: AtomicBool = AtomicBool::new(false);

/// Looks very often in a very short time, and says whether `is_there` held. Nothing else advances.
#[inline(always)]
pub fn busy_wait(mut is_there: impl FnMut() -> bool) -> bool {
    (0..GLANCES).any(|_| is_there())
}

/// The polling of one wait.
#[derive(Default)]
pub struct SpinWait {
    polls: u32,
    since: Option<Instant>,
}

impl SpinWait {
    /// Pauses, and says whether to poll again.
    #[inline]
    pub fn lasts(&mut self, host: &Host) -> bool {
        self.polls += 1;
        if host.is_oversubscribed() {
            return self.polls <= MOST_YIELDS && give_way().is_some_and(|away| away < SLOW_YIELD);
        }
        if self.polls > EAGER_POLLS {
            std::hint::spin_loop();
        }
        !self.polls.is_multiple_of(POLLS_PER_CLOCK_READING) || self.has_time()
    }

    #[cold]
    fn has_time(&mut self) -> bool {
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if waited < YIELD_AFTER {
            return true;
        }
        if SHARES_CORE.load(Relaxed) {
            return false;
        }
        SHARES_CORE.store(give_way().is_some_and(|away| away > LONE_YIELD), Relaxed);
        waited < SPIN_TIME
    }
}

/// To be called before a thread sleeps.
pub fn leave_core() {
    SHARES_CORE.store(false, Relaxed);
}

/// Yields unless that is paused, and says how long the core was away.
#[inline(never)]
fn give_way() -> Option<Duration> {
    if let Some(left) = PAUSE_LEFT.load(Relaxed).checked_sub(1) {
        PAUSE_LEFT.store(left, Relaxed);
        return None;
    }
    let start = Instant::now();
    std::thread::yield_now();
    let (away, pause) = (start.elapsed(), PAUSE.load(Relaxed));
    if away < SLOW_YIELD {
        PAUSE.store(pause.saturating_sub(1), Relaxed);
    } else {
        let pause = (4 * pause).clamp(16, LONGEST_PAUSE);
        [&PAUSE, &PAUSE_LEFT].into_iter().for_each(|count| count.store(pause, Relaxed));
    }
    Some(away)
}
