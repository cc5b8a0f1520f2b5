//! A polling thread's side of hang reports.
//!
//! The calls that are sampled anyway show that a thread may be polling in vain. Asked, it has every
//! call noted for a while. It polls if they all only look, and next to no work lies between them.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use nix::unistd::gettid;
use transom_diagnose::{Location, Moment, Need, Poll, Query, QueryKind, WaitReport};
use transom_transport::locked;

use super::listening::Heard;
use crate::state::{engine, logbook};

const OBSERVATION: Duration = Duration::from_millis(100);
/// More processor time than this between two calls is work. An interpreter's loop takes less.
const SHORT_GAP: Duration = Duration::from_micros(5);
/// The same for a thread that sleeps between them.
const SHORT_GAP_WITH_SLEEP: Duration = Duration::from_micros(100);

/// Whether the program has lately read the same from a window again and again, and written nothing.
static IS_REREADING: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<State> = Mutex::new(State { streak: None, answered: None, observation: None });

/// Says whether that is so.
pub fn note_rereading(is_so: bool) {
    IS_REREADING.store(is_so, Relaxed);
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Test,
    Probe,
    WindowRead,
    /// What a polling loop may hold besides.
    Neutral,
    Other,
}

impl Role {
    fn of(call: &str) -> Role {
        let name = call.strip_prefix("MPI_").or_else(|| call.split("::").nth(1)).unwrap_or(call);
        let is_among = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        if is_among(&["test", "testall", "testany", "testsome"])
            || name.starts_with("Request_get_status")
        {
            Role::Test
        } else if is_among(&["iprobe", "improbe", "try_probe", "try_claim", "win_test", "parrived"])
        {
            Role::Probe
        } else if is_among(&[
            "get",
            "get_accumulate",
            "fetch_and_op",
            "compare_and_swap",
            "win_sync",
        ]) {
            Role::WindowRead
        } else if is_among(&["wtime", "comm_rank", "comm_size", "flush", "flush_all"])
            || ["Win_flush", "Win_lock", "Win_unlock"].iter().any(|it| name.starts_with(it))
        {
            Role::Neutral
        } else {
            Role::Other
        }
    }
}

struct State {
    streak: Option<Streak>,
    answered: Option<Query>,
    observation: Option<Observation>,
}

/// Samples in a row that have found one thread polling, with no record sent or received.
#[derive(Clone, Copy)]
struct Streak {
    thread: i32,
    since: Moment,
    traffic: u64,
    was_reported: bool,
}

struct Observation {
    query: Query,
    began: Moment,
    heard: Heard,
    /// The first call that has looked, and its line.
    place: Option<(&'static str, Option<String>)>,
    only_tests: bool,
    /// The thread's processor time, and the time, at the end of its last call.
    left: Option<(Duration, Moment)>,
    gaps: u32,
    long_gaps: u32,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}

/// Takes note of a call that is sampled.
pub fn sample(call: &'static str) {
    let (role, state) = (Role::of(call), &mut *locked(&STATE));
    let fresh = (role != Role::Other).then(|| {
        let (thread, traffic) = (gettid().as_raw(), engine().endpoint().traffic());
        Streak { thread, since: Moment::now(), traffic, was_reported: false }
    });
    let goes_on =
        |old: &Streak| fresh.is_some_and(|it| (it.thread, it.traffic) == (old.thread, old.traffic));
    let had_streak = state.streak.is_some();
    state.set_streak(state.streak.filter(goes_on).or(fresh.filter(|_| role != Role::Neutral)));
    let query = logbook().new_query(state.answered.unwrap_or_default());
    let is_for_it = |it: &Query| {
        it.kind() == QueryKind::Farewell || (had_streak && it.kind() != QueryKind::Release)
    };
    if let Some(query) = query.filter(is_for_it) {
        state.answered = Some(query);
        state.observation = Some(Observation {
            query,
            began: Moment::now(),
            heard: Heard::default(),
            place: None,
            only_tests: true,
            left: None,
            gaps: 0,
            long_gaps: 0,
        });
        logbook().set_answering(true);
    }
}

/// Takes note of a call while a query is being answered. If it says so, [`leave`] must follow.
pub fn enter(call: &'static str) -> bool {
    let (time, now, role, state) =
        (processor_time(), Moment::now(), Role::of(call), &mut *locked(&STATE));
    let Some(it) = &mut state.observation else { return false };
    if let Some((earlier, then)) = it.left {
        let (work, gap) = (time.saturating_sub(earlier), Duration::from_nanos(now.0 - then.0));
        it.gaps += 1;
        it.long_gaps +=
            u32::from(work > if gap > 3 * work { SHORT_GAP_WITH_SLEEP } else { SHORT_GAP });
    }
    let is_over = it.gaps >= 2 && it.began.elapsed() >= OBSERVATION;
    if role == Role::Other
        || (role == Role::WindowRead && !IS_REREADING.load(Relaxed))
        || state.streak.is_none_or(|streak| streak.thread != gettid().as_raw())
        || (is_over && (2 * it.long_gaps > it.gaps || it.heard.needs.is_empty()))
    {
        state.answer(call, Poll::Working);
    } else if is_over || it.query.has_lapsed() {
        let poll = if it.only_tests { Poll::Testing } else { Poll::Looking };
        state.answer(call, poll);
    } else {
        if role != Role::Neutral {
            let locate =
                || it.query.kind().is_thorough().then(|| Location::here().describe()).flatten();
            it.place = it.place.take().or_else(|| Some((call, locate())));
            it.only_tests &= role == Role::Test;
        }
        if role == Role::WindowRead {
            it.heard.add(Need::thing("a change in a window"));
        }
        // A lock may block, and then the wait speaks for itself.
        if matches!(role, Role::Test | Role::Probe) {
            std::mem::take(&mut it.heard).start();
        }
        return true;
    }
    false
}

pub fn leave(call: &'static str) {
    let heard = matches!(Role::of(call), Role::Test | Role::Probe).then(Heard::stop);
    if let Some(it) = &mut locked(&STATE).observation {
        it.heard = heard.unwrap_or_else(|| std::mem::take(&mut it.heard));
        it.left = Some((processor_time(), Moment::now()));
    }
}

impl State {
    fn set_streak(&mut self, streak: Option<Streak>) {
        self.streak = streak;
        logbook().set_polling(streak.map(|it| (it.thread, it.since)));
    }

    fn answer(&mut self, call: &'static str, poll: Poll) {
        logbook().set_answering(false);
        let Some(Observation { query, heard, place, .. }) = self.observation.take() else { return };
        let (heard, place) = match poll {
            Poll::Working => (Heard::default(), None),
            _ => (heard.with_tasks(), place),
        };
        let locate =
            || (query.kind() == QueryKind::Farewell).then(|| Location::here().describe()).flatten();
        let (call, location) = place.unwrap_or_else(|| (call, locate()));
        let (since, was_reported) =
            self.streak.map(|it| (it.since, it.was_reported)).unwrap_or_default();
        let was_reported_now = was_reported || query.kind() == QueryKind::Deadlock;
        let streak = self.streak.map(|it| Streak { was_reported: was_reported_now, ..it });
        self.set_streak(streak.filter(|_| poll != Poll::Working));
        if query.kind().is_thorough() {
            crate::abort::flush_output();
        }
        let (call, poll) = (call.into(), Some(poll));
        logbook().add_report(&WaitReport {
            call,
            location,
            since,
            poll,
            was_reported,
            ..heard.into_report()
        });
    }
}
