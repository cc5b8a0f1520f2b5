//! What a waiting thread says about its wait, and how it is asked.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use transom_transport::{Name, Observer, Process};

use crate::{Logbook, Moment, Query, QueryKind};

const PAUSE: Duration = Duration::from_millis(5);

/// A rank of some job.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[allow(missing_docs, reason = "as in a `Name`")]
pub struct Who {
    pub job: u64,
    pub rank: u32,
}

impl From<Name> for Who {
    fn from(Name { job, rank }: Name) -> Who {
        Who { job, rank: rank as u32 }
    }
}

/// One thing that a thread waits for. It reads "waits for `ranks` `action`".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    /// The world ranks that must act. With none, `action` names what is awaited by itself.
    pub ranks: Vec<u32>,
    /// Such as "to send a message with tag 7".
    pub action: String,
}

impl Need {
    /// A wait that only these processes can end, and that they have `to` do something for.
    pub fn of(processes: impl IntoIterator<Item = Process>, to: impl Into<String>) -> Self {
        Self { ranks: processes.into_iter().map(|process| process.0).collect(), action: to.into() }
    }

    /// A wait for something that no one rank owes.
    pub fn thing(what: impl Into<String>) -> Self {
        Self::of([], what)
    }
}

/// Who could get a thread going again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ties {
    /// Those for whom it waits, or the nonblocking operations of its process do.
    pub partners: Vec<Who>,
    /// Any other rank could too, and any process of the `jobs`.
    pub are_open: bool,
    /// The other jobs that its process is connected to.
    pub jobs: Vec<u64>,
    /// Its process is in the middle of a transfer by network.
    pub is_moving: bool,
    /// What its process has sent to and received from each peer by network.
    pub tallies: Vec<(Who, [u64; 2])>,
}

/// What a thread that is not in a wait is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Poll {
    /// It makes calls that may get it somewhere.
    Working,
    /// It does nothing but look for a message or at a window.
    Looking,
    /// It does nothing but test requests.
    Testing,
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
    /// When it first went to sleep in this wait, or began to poll.
    pub since: Moment,
    /// How often it has slept since.
    pub naps: u32,
    /// `None` if it sleeps.
    pub poll: Option<Poll>,
    /// What it waits for.
    pub needs: Vec<Need>,
    /// The same, for the proof.
    pub ties: Ties,
    /// Near misses, as whole sentences.
    pub hints: Vec<String>,
    /// Whether this wait has been in a report.
    pub was_reported: bool,
    /// Whether a fuller answer follows.
    pub is_provisional: bool,
    /// Whether the wait ended just as the query came.
    pub has_ended: bool,
}

/// Wakes the sleeping threads of every rank for a moment, and returns the answers of those that
/// are still waiting, by rank. Each comes with whether all of them have answered in full.
pub(crate) fn query_ranks(
    job: Observer<'_>,
    kind: QueryKind,
    timeout: Duration,
    can_answer: impl Fn(Process) -> bool,
) -> Vec<(Vec<WaitReport>, bool)> {
    let logbooks: Vec<(Process, &Logbook)> =
        (0..job.size()).map(Process::new).map(|rank| (rank, job.logbook(rank))).collect();
    while logbooks.iter().any(|(_, logbook)| logbook.is_being_asked()) {
        std::thread::sleep(PAUSE);
    }
    let query = Query::new(Moment::now().after(timeout), kind);
    let ask = |&(rank, logbook): &(Process, &Logbook)| {
        let sleepers = logbook.sleepers(job.bell(rank)).map_or(0, |(_, count)| count);
        let polls = kind != QueryKind::Release && logbook.polling().is_some();
        logbook.ask(query);
        job.bell(rank).ring();
        sleepers + usize::from(polls)
    };
    let expected: Vec<usize> = logbooks.iter().map(ask).collect();
    loop {
        std::thread::sleep(PAUSE);
        let hear = |(&(rank, logbook), &expected): (&(Process, &Logbook), &usize)| {
            let threads = latest(logbook.reports());
            let settled = threads.iter().filter(|it| !it.is_provisional).count();
            let is_whole = settled >= expected.max(threads.len()) || !can_answer(rank);
            (threads, is_whole)
        };
        let mut answers: Vec<_> = logbooks.iter().zip(&expected).map(hear).collect();
        if answers.iter().all(|&(_, is_whole)| is_whole) || query.has_lapsed() {
            logbooks.iter().for_each(|(_, logbook)| logbook.close(query));
            for (threads, is_whole) in &mut answers {
                *is_whole &= threads.extract_if(.., |it| it.has_ended).count() == 0
                    || kind == QueryKind::Release;
            }
            return answers;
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
