//! What a waiting thread says about its wait, and how it is asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use transom_transport::{Observer, Process};

use crate::{Logbook, Moment, Query, QueryKind};

const PAUSE: Duration = Duration::from_millis(5);

/// One thing that a thread waits for. It reads "waits for `ranks` `action`".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    /// The world ranks that must act. With none, `action` names what is awaited by itself.
    pub ranks: Vec<u32>,
    /// Such as "to send a message with tag 7".
    pub action: String,
}

impl Need {
    /// A wait for these processes `to` do something.
    pub fn of(processes: impl IntoIterator<Item = Process>, to: impl Into<String>) -> Self {
        Self { ranks: processes.into_iter().map(|process| process.0).collect(), action: to.into() }
    }

    /// A wait for something that no one rank owes.
    pub fn thing(what: impl Into<String>) -> Self {
        Self::of([], what)
    }
}

/// One thread's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitReport {
    /// The kernel's number for the thread.
    pub thread: i32,
    /// The MPI call that it is in.
    pub call: String,
    /// Where the program made that call.
    pub location: Option<String>,
    /// When it first went to sleep in this wait.
    pub since: Moment,
    /// What it waits for.
    pub needs: Vec<Need>,
    /// Near misses, as whole sentences.
    pub hints: Vec<String>,
    /// Whether a fuller answer follows.
    pub is_provisional: bool,
    /// Whether the wait ended just as the query came.
    pub has_ended: bool,
}

/// Wakes the sleeping threads of every rank for a moment, and returns the answers of those that
/// are still waiting, by rank. Says too whether all have answered in full.
pub(crate) fn query_ranks(
    job: Observer<'_>,
    kind: QueryKind,
    timeout: Duration,
) -> (Vec<Vec<WaitReport>>, bool) {
    let logbooks: Vec<(Process, &Logbook)> =
        (0..job.size()).map(Process::new).map(|rank| (rank, job.logbook(rank))).collect();
    while logbooks.iter().any(|(_, logbook)| logbook.is_being_asked()) {
        std::thread::sleep(PAUSE);
    }
    let query = Query::new(Moment::now().after(timeout), kind);
    let ask = |&(rank, logbook): &(Process, &Logbook)| {
        let sleepers = logbook.sleepers(job.bell(rank)).map_or(0, |(_, count)| count);
        logbook.ask(query);
        job.bell(rank).ring();
        sleepers
    };
    let expected: Vec<usize> = logbooks.iter().map(ask).collect();
    loop {
        std::thread::sleep(PAUSE);
        let mut answers: Vec<Vec<WaitReport>> =
            logbooks.iter().map(|(_, logbook)| latest(logbook.reports())).collect();
        let is_whole = |(answers, &expected): (&Vec<WaitReport>, &usize)| {
            answers.iter().filter(|answer| !answer.is_provisional).count() >= expected
        };
        let are_whole = answers.iter().zip(&expected).all(is_whole);
        if are_whole || query.has_lapsed() {
            logbooks.iter().for_each(|(_, logbook)| logbook.close(query));
            answers.iter_mut().for_each(|threads| threads.retain(|thread| !thread.has_ended));
            return (answers, are_whole);
        }
    }
}

/// The last answer of each thread.
fn latest(mut answers: Vec<WaitReport>) -> Vec<WaitReport> {
    answers.reverse();
    answers.sort_by_key(|answer| answer.thread);
    answers.dedup_by_key(|answer| answer.thread);
    answers
}
