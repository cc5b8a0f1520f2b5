//! One host's part in the proof that a job with several hosts cannot go on.

use serde::{Deserialize, Serialize};
use transom_transport::{Observer, Process};

use crate::query::query_ranks;
use crate::watch::{ANSWER_TIME, ranks, sleeps, threads};
use crate::{Deadlock, Logbook, QueryKind, Reaction, WaitReport, report};

/// A state in which no rank of a host can go on unless a byte arrives by socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quiescence {
    /// Changes whenever any thread of a rank runs.
    activity: Vec<u64>,
    sent: u64,
    received: u64,
    is_fatal: bool,
}

impl Quiescence {
    /// This host's state, if it is quiescent.
    pub fn of(job: Observer<'_>, has_exited: impl Fn(Process) -> bool) -> Option<Quiescence> {
        let sleeps = sleeps(job, has_exited)?;
        let reaction = ranks(job).map(|rank| job.logbook::<Logbook>(rank).reaction()).max()?;
        // Under `--check` sends are held back for a while, which looks the same.
        if reaction == Reaction::Off
            || ranks(job).any(|rank| job.logbook::<Logbook>(rank).holds_send())
        {
            return None;
        }
        // The poller acts only on bytes that are under way.
        let threads = threads(job, &sleeps, true)?.into_iter().flatten();
        let threads = threads.map(|(thread, switches)| [thread as u64, switches]);
        let sleeps =
            sleeps.iter().flatten().map(|&(ticket, count)| [ticket.0.into(), count as u64]);
        let activity = threads.chain(sleeps).flatten().collect();
        let is_fatal = reaction == Reaction::Abort;
        Some(Quiescence { activity, is_fatal, ..Self::of_exited(job)? })
    }

    /// The state of a host whose ranks have all exited.
    pub fn of_exited(job: Observer<'_>) -> Option<Quiescence> {
        let traffic: Vec<[u64; 2]> =
            ranks(job).map(|rank| job.traffic(rank)).collect::<Option<_>>()?;
        let [sent, received] = [0, 1].map(|way| traffic.iter().map(|bytes| bytes[way]).sum());
        Some(Quiescence { activity: Vec::new(), sent, received, is_fatal: true })
    }

    /// Whether nothing is under way between hosts that are in these states at the same time.
    pub fn are_final(states: &[Quiescence]) -> bool {
        states.iter().map(|it| it.sent).sum::<u64>()
            == states.iter().map(|it| it.received).sum::<u64>()
    }

    /// What each rank of this host waits for, unless it has exited.
    pub fn explain(
        job: Observer<'_>,
        has_exited: impl Fn(Process) -> bool,
    ) -> Vec<Option<Vec<WaitReport>>> {
        let answers = ranks(job).zip(query_ranks(job, QueryKind::Deadlock, ANSWER_TIME).0);
        answers.map(|(rank, answer)| (!has_exited(rank)).then_some(answer)).collect()
    }

    /// The report on all hosts' states, given all ranks' explanations.
    pub fn deadlock(states: &[Quiescence], answers: Vec<Option<Vec<WaitReport>>>) -> Deadlock {
        let exited: Vec<bool> = answers.iter().map(Option::is_none).collect();
        let answers: Vec<_> = answers.into_iter().map(Option::unwrap_or_default).collect();
        let is_fatal = states.iter().all(|state| state.is_fatal);
        Deadlock { report: report::deadlock(&answers, &exited), is_fatal }
    }
}
