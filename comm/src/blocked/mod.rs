//! A waiting thread's side of hang reports, `transom status` and profiles.

mod listening;
mod messages;
pub(crate) mod polling;

use std::time::Duration;

use listening::Heard;
pub(crate) use listening::is_releasing;
pub use listening::{is_asked, lacking};
pub(crate) use messages::{explain_operation, message, title};
use transom_diagnose::{Location, Moment, Query, QueryKind, WaitReport, Who, watchdog};
use transom_transport::{Helper, Ticket};

use crate::state::logbook;
use crate::{Call, abort, host, profile};

/// The end of a shorter wait than this is not worth noting.
const LONG_WAIT: Duration = Duration::from_millis(50);
/// A program that was started without a launcher gets a watchdog once it has slept this long.
const NAP: Duration = Duration::from_millis(250);

/// Starts the watchdog that a scheduler's job has on each host.
pub(crate) fn begin() {
    let host = host();
    watchdog::answer_inquiries(host);
    if host.life_cycle().appnum().is_none() && host.size() > 1 && host.me().index() == 0 {
        watchdog::start(host, abort);
    }
}

/// Starts one for a process that has met another job.
pub(crate) fn watch_connected_jobs() {
    watchdog::start(host(), abort);
}

/// One blocking wait of one thread.
#[derive(Default)]
pub(crate) struct BlockedThread {
    since: Option<Moment>,
    answered: Query,
    naps: u32,
    was_reported: bool,
    /// For a profile: for whom it waited when it first slept.
    partners: Vec<Who>,
}

impl BlockedThread {
    /// Answers a new question or else sleeps. Says whether `ready` has held meanwhile.
    pub fn sleep(&mut self, ticket: Ticket, ready: &mut dyn FnMut() -> bool) -> bool {
        let (is_first, bell) = (self.since.is_none(), host().doorbell());
        let since = *self.since.get_or_insert_with(Moment::now);
        if is_first && profile::is_on() {
            let (is_ready, heard) = Heard::default().during(&mut *ready);
            self.partners.extend(heard.partners);
            if is_ready {
                return true;
            }
        }
        if let Some(question) = logbook().new_query(self.answered) {
            self.answered = question;
            return self.answer(question.kind(), since, ready);
        }
        self.naps += 1;
        if is_library_thread() {
            // Its sleep says nothing about the program, which may be computing.
            bell.sleep(ticket);
        } else if host().life_cycle().appnum().is_some()
            || host().size() > 1
            || logbook().has_watchdog()
        {
            logbook().sleep(bell, ticket);
        } else {
            bell.sleep_at_most(ticket, Some(NAP));
            if bell.is_silent_since(ticket) {
                watchdog::start(host(), abort);
            }
        }
        false
    }

    /// Notes when a wait that slept has ended.
    #[inline]
    pub fn leave(self) {
        let Some(since) = self.since else { return };
        let waited = since.elapsed();
        profile::count_wait(&self.partners, waited);
        if waited > LONG_WAIT && logbook().wants_sample() {
            logbook().sample(Call::current());
        }
    }

    #[cold]
    fn answer(&mut self, kind: QueryKind, since: Moment, ready: &mut dyn FnMut() -> bool) -> bool {
        let heard = Heard { is_releasing: kind == QueryKind::Release, ..Heard::default() };
        let (is_ready, heard) = heard.during(ready);
        if is_library_thread() && heard.needs.is_empty() && !heard.awaits_task {
            // It only stands by for other ranks' inquiries.
            return is_ready;
        }
        let is_thorough = !is_ready && kind.is_thorough();
        let mut report = WaitReport {
            call: if is_library_thread() { "a nonblocking operation" } else { Call::current() }
                .into(),
            since,
            naps: self.naps,
            was_reported: self.was_reported,
            is_provisional: is_thorough,
            has_ended: is_ready,
            ..if is_library_thread() { heard } else { heard.with_tasks() }.into_report()
        };
        logbook().add_report(&report);
        if is_thorough {
            // Either step may be slow or wait for a lock, and then the first answer must do.
            self.was_reported |= kind == QueryKind::Deadlock;
            report.location = (!is_library_thread()).then(|| Location::here().describe()).flatten();
            crate::abort::flush_output();
            logbook().add_report(&WaitReport { is_provisional: false, ..report });
        }
        is_ready
    }
}

pub(crate) fn is_library_thread() -> bool {
    fn ask() -> bool {
        // The first thread's handle would never be freed, and valgrind would report it.
        nix::unistd::gettid() != nix::unistd::getpid()
            && std::thread::current().name().is_some_and(|it| it.starts_with(Helper::PREFIX))
    }
    thread_local!(static IS: bool = ask());
    IS.with(|is| *is)
}
