//! What the ranks of one host are doing, in a form that can travel.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use transom_transport::digest::digest;
use transom_transport::{Observer, Process, RankState};

use crate::query::query_ranks;
use crate::{Findings, Logbook, QueryKind, Reaction, WaitReport, Who, threads};

/// Under `--check`, ranks that wait for a held send are woken this often, to let go of it after a while.
pub const NUDGE_PERIOD: Duration = Duration::from_secs(1);
/// A rank counts as polling in vain after this long.
const LONG_POLL: Duration = Duration::from_millis(2500);

/// How closely to look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// At the logbooks alone.
    Glance,
    /// Also at the threads of ranks that sleep or poll.
    Threads,
    /// Those ranks are asked, and woken for that.
    Ask(QueryKind),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Posture {
    #[default]
    Busy,
    /// The number changes whenever it is woken.
    Asleep(u64),
    /// The number changes whenever it gets anywhere.
    Polling(u64),
    Exited,
}

/// One rank in a survey.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    /// Which.
    pub who: Who,
    /// The ranks of its job.
    pub job_size: u32,
    pub(crate) pid: i32,
    pub(crate) has_joined: bool,
    pub(crate) posture: Posture,
    /// Unless a thread could go on by itself: a number that changes whenever one runs.
    pub(crate) activity: Option<u64>,
    /// It waits for all ranks to call `MPI_Finalize`.
    pub(crate) is_finalizing: bool,
    pub(crate) reaction: Reaction,
    pub(crate) is_checking: bool,
    pub(crate) holds_send: bool,
    pub(crate) releases: u32,
    pub(crate) threads: Vec<WaitReport>,
    pub(crate) has_answered: bool,
    /// What it does, if it is in no wait, and how long ago it was seen to.
    pub(crate) doing: String,
    pub(crate) ago: Option<Duration>,
    /// How long each of the threads has waited, by its host's clock.
    pub(crate) waited: Vec<Duration>,
}

impl Standing {
    /// The same as [`Question::Glance`] gives for a rank that has exited.
    pub fn exited(who: Who, job_size: u32) -> Standing {
        let (posture, doing) = (Posture::Exited, "has exited".into());
        Standing { who, job_size, posture, doing, has_answered: true, ..Standing::default() }
    }
}

/// The ranks of `job`, which has `job_size` on all hosts together. A computing rank does not notice.
pub fn survey(
    job: Observer<'_>,
    job_size: usize,
    has_exited: impl Fn(Process) -> bool,
    question: Question,
) -> Vec<Standing> {
    let (findings, ranks) = (Findings::of(job), (0..job.size()).map(Process::new));
    let logbook = |rank| job.logbook::<Logbook>(rank);
    ranks.clone().for_each(|rank| logbook(rank).ask_for_sample());
    if question == Question::Glance && findings.is_checking() && findings.takes_turn_to_nudge() {
        let holders = ranks.clone().filter(|&rank| logbook(rank).take_hold());
        holders.for_each(|rank| job.bell(rank).ring());
    }
    let can_answer = |rank| !has_exited(rank) && logbook(rank).last_place().is_none();
    let mut answers = match question {
        Question::Ask(kind) => query_ranks(job, kind, kind.answer_time(), can_answer),
        _ => Vec::new(),
    }
    .into_iter();
    let standing = |rank| {
        let (logbook, pid) = (logbook(rank), job.pid(rank));
        let sleepers = logbook.sleepers(job.bell(rank));
        let polling = logbook.polling().filter(|(_, since)| since.elapsed() >= LONG_POLL);
        let posture = match (sleepers, polling) {
            _ if has_exited(rank) => Posture::Exited,
            (_, Some((_, since))) => Posture::Polling(since.0),
            (Some((ticket, count)), _) => Posture::Asleep(u64::from(ticket.0) << 32 | count as u64),
            (None, None) => Posture::Busy,
        };
        let is_examined = question == Question::Threads
            && matches!(posture, Posture::Asleep(_) | Posture::Polling(_))
            && !job.has_lost_peer(rank);
        let idle_threads = || {
            let (sleepers, poller) = (sleepers.map_or(0, |it| it.1), polling.map(|it| it.0));
            let idle = threads::idle_threads(pid, sleepers, logbook.has_one_caller(), poller)?;
            Some(idle.into_iter().fold(0, |sum, (id, runs)| digest((sum, (id as u64, runs)))))
        };
        let answer = answers.next();
        let is_asked = answer.is_some();
        let (doing, ago) =
            if is_asked { doing(job.state(rank), pid, logbook) } else { Default::default() };
        let (threads, has_answered) = answer.unwrap_or_default();
        Standing {
            who: Who { job: job.token(), rank: job.rank(rank) as u32 },
            job_size: job_size as u32,
            pid,
            has_joined: job.state(rank) != RankState::NotStarted,
            posture,
            activity: is_examined.then(idle_threads).flatten(),
            is_finalizing: logbook.is_finalizing(),
            reaction: logbook.reaction(),
            is_checking: findings.is_checking(),
            holds_send: logbook.holds_send(),
            releases: findings.releases(),
            waited: threads.iter().map(|it| it.since.elapsed()).collect(),
            threads,
            has_answered,
            doing,
            ago,
        }
    };
    ranks.map(standing).collect()
}

fn doing(state: RankState, pid: i32, logbook: &Logbook) -> (String, Option<Duration>) {
    let plainly = |words: &str| (words.to_owned(), None);
    if let Some(place) = logbook.await_last_place() {
        return (place, None);
    }
    let doing = match (state, threads::state_of(pid)) {
        (RankState::NotStarted, _) => return plainly("has not called MPI_Init"),
        (_, None) => return plainly("has exited"),
        (RankState::Finalized, _) => return plainly("has called MPI_Finalize"),
        (RankState::Aborted(_), _) => return plainly("is aborting"),
        (_, Some('T' | 't')) => "stopped",
        (_, Some('R')) => "running",
        (_, Some('D')) => "waiting for a device",
        (_, Some(_)) => "sleeping in a system call",
    };
    match logbook.last_sample() {
        Some((call, at)) => (format!("{doing}; last seen in {call}"), Some(at.elapsed())),
        None => plainly(doing),
    }
}
