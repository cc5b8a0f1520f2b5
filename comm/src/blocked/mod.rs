//! A waiting thread's side of hang reports and `transom status`.
//!
//! Nothing is described in advance. Asked what it waits for, a thread evaluates its
//! condition once more, and whatever is found not to be ready says what it is [`lacking`].

mod alone;
mod messages;

use std::cell::RefCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use messages::{explain_operation, message, title};
use transom_diagnose::{Location, Moment, Need, Query, QueryKind, WaitReport};
use transom_transport::{Helper, Ticket};

use crate::state::{logbook, state};
use crate::{Call, Process, host};

/// A wait on a million requests is told by its first few.
const MOST_NEEDS: usize = 16;

/// The end of a shorter wait than this is not worth noting.
const LONG_WAIT: Duration = Duration::from_millis(50);

/// How many threads are collecting explanations. Nearly always none.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);

thread_local!(static HEARD: RefCell<Option<Heard>> = const { RefCell::new(None) });

#[derive(Default)]
struct Heard {
    needs: Vec<Need>,
    receives: Vec<messages::Wanted>,
    awaits_task: bool,
    is_releasing: bool,
}

/// False, with a reason: a condition reads `is_there || lacking(|| what is missing)`.
///
/// It costs one load unless somebody is asking.
#[inline]
pub fn lacking(need: impl FnOnce() -> Need) -> bool {
    if is_asked() {
        hear(|heard| heard.add(need()));
    }
    false
}

/// Whether a condition should look at all that it waits for, not only at the first thing that lacks.
#[inline]
pub fn is_asked() -> bool {
    LISTENERS.load(Relaxed) != 0
}

/// Whether this thread has been told that no rank can go on unless held sends are let go.
pub(crate) fn is_releasing() -> bool {
    HEARD.with_borrow(|heard| heard.as_ref().is_some_and(|heard| heard.is_releasing))
}

#[cold]
fn hear(note: impl FnOnce(&mut Heard)) {
    HEARD.with_borrow_mut(|heard| {
        heard.as_mut().filter(|heard| heard.needs.len() < MOST_NEEDS).map(note)
    });
}

impl Heard {
    /// The same thing wanted from several ranks is one need.
    fn add(&mut self, mut need: Need) {
        let rank_of = |&number: &u32| host().rank_of(Process(number)).map(|rank| rank as u32);
        match need.ranks.iter().map(rank_of).collect() {
            Some(ranks) => need.ranks = ranks,
            None => need = Need::thing(format!("a connected job {}", need.action)),
        }
        let Some(known) = self.needs.iter_mut().find(|known| known.action == need.action) else {
            return self.needs.push(need);
        };
        known.ranks.extend(need.ranks);
        known.ranks.sort_unstable();
        known.ranks.dedup();
    }
}

/// One blocking wait of one thread.
#[derive(Default)]
pub(crate) struct BlockedThread {
    since: Option<Moment>,
    answered: Query,
}

impl BlockedThread {
    /// Answers a new question or else sleeps. Says whether `ready` has held meanwhile.
    pub fn sleep(&mut self, ticket: Ticket, ready: &mut dyn FnMut() -> bool) -> bool {
        let since = *self.since.get_or_insert_with(Moment::now);
        if let Some(question) = logbook().new_query(self.answered) {
            self.answered = question;
            return report_wait(question, since, ready);
        }
        if is_library_thread() {
            // Its sleep says nothing about the program, which may be computing.
            host().doorbell().sleep(ticket);
        } else if host().life_cycle().appnum().is_some() || alone::is_watched_after_a_nap(ticket) {
            logbook().sleep(host().doorbell(), ticket);
        }
        false
    }

    /// Notes, for `transom status`, when a wait that slept has ended.
    pub fn leave(self) {
        if self.since.is_some_and(|since| since.elapsed() > LONG_WAIT) && logbook().wants_sample() {
            logbook().sample(Call::current());
        }
    }
}

fn is_library_thread() -> bool {
    fn ask() -> bool {
        // The first thread's handle would never be freed, and valgrind would report it.
        nix::unistd::gettid() != nix::unistd::getpid()
            && std::thread::current().name().is_some_and(|it| it.starts_with(Helper::PREFIX))
    }
    thread_local!(static IS: bool = ask());
    IS.with(|is| *is)
}

#[cold]
fn report_wait(question: Query, since: Moment, ready: &mut dyn FnMut() -> bool) -> bool {
    LISTENERS.fetch_add(1, Relaxed);
    HEARD.set(Some(Heard {
        is_releasing: question.kind() == QueryKind::Release,
        ..Heard::default()
    }));
    let is_ready = ready();
    if HEARD.with_borrow(|heard| heard.as_ref().is_some_and(|heard| heard.awaits_task)) {
        state().tasks.wake_all();
        state().tasks.poll(host().doorbell());
    }
    let Heard { mut needs, receives, awaits_task, .. } = HEARD.take().unwrap_or_default();
    if awaits_task && needs.is_empty() {
        needs.push(Need::thing("a nonblocking operation"));
    }
    LISTENERS.fetch_sub(1, Relaxed);
    if is_library_thread() && needs.is_empty() {
        // It only stands by for other ranks' inquiries.
        return is_ready;
    }
    let is_deadlocked = !is_ready && question.kind() == QueryKind::Deadlock;
    let mut report = WaitReport {
        thread: nix::unistd::gettid().as_raw(),
        call: if is_library_thread() { "a nonblocking operation" } else { Call::current() }.into(),
        location: None,
        since,
        needs,
        hints: messages::near_misses(&receives),
        is_provisional: is_deadlocked,
        has_ended: is_ready,
    };
    logbook().add_report(&report);
    if is_deadlocked {
        // Either step may be slow or wait for a lock, and then the first answer must do.
        report.location = (!is_library_thread()).then(|| Location::here().describe()).flatten();
        crate::abort::flush_output();
        logbook().add_report(&WaitReport { is_provisional: false, ..report });
    }
    is_ready
}
