//! One host's part in the proof that a job with several hosts cannot go on.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use transom_transport::{Observer, Process};

use crate::testimony::interview;
use crate::watch::{ANSWER_TIME, ranks, sleeps, threads};
use crate::{Deadlock, Logbook, Motive, Reaction, Testimony, report};

/// A state in which no rank of a host can go on unless a byte arrives by socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lull {
    /// Changes whenever any thread of a rank runs.
    digest: u64,
    sent: u64,
    received: u64,
    is_fatal: bool,
}

impl Lull {
    /// The lull that this host is in, if any.
    pub fn of(job: Observer<'_>, has_exited: impl Fn(Process) -> bool) -> Option<Lull> {
        let sleeps = sleeps(job, has_exited)?;
        let reaction = ranks(job).map(|rank| job.logbook::<Logbook>(rank).reaction()).max()?;
        // Under `--check` sends are held back for a while, which looks the same.
        if reaction == Reaction::Off
            || ranks(job).any(|rank| job.logbook::<Logbook>(rank).holds_send())
        {
            return None;
        }
        let mut digest = DefaultHasher::new();
        // The keeper acts only on bytes that are under way.
        threads(job, &sleeps, true)?.hash(&mut digest);
        sleeps
            .iter()
            .for_each(|sleep| sleep.map(|(ticket, count)| (ticket.0, count)).hash(&mut digest));
        let traffic: Vec<[u64; 2]> =
            ranks(job).map(|rank| job.traffic(rank)).collect::<Option<_>>()?;
        let [sent, received] = [0, 1].map(|way| traffic.iter().map(|bytes| bytes[way]).sum());
        Some(Lull {
            digest: digest.finish(),
            sent,
            received,
            is_fatal: reaction == Reaction::Abort,
        })
    }

    /// Whether nothing is under way between hosts that are in these lulls at the same time.
    pub fn are_final(lulls: &[Lull]) -> bool {
        lulls.iter().map(|it| it.sent).sum::<u64>()
            == lulls.iter().map(|it| it.received).sum::<u64>()
    }

    /// What each rank of this host waits for, unless it has exited.
    pub fn explain(
        job: Observer<'_>,
        has_exited: impl Fn(Process) -> bool,
    ) -> Vec<Option<Vec<Testimony>>> {
        let answers = ranks(job).zip(interview(job, Motive::Deadlock, ANSWER_TIME).0);
        answers.map(|(rank, answer)| (!has_exited(rank)).then_some(answer)).collect()
    }

    /// The report on all hosts' lulls, given all ranks' explanations.
    pub fn deadlock(lulls: &[Lull], answers: Vec<Option<Vec<Testimony>>>) -> Deadlock {
        let exited: Vec<bool> = answers.iter().map(Option::is_none).collect();
        let answers: Vec<_> = answers.into_iter().map(Option::unwrap_or_default).collect();
        let is_fatal = lulls.iter().all(|lull| lull.is_fatal);
        Deadlock { report: report::deadlock(&answers, &exited), is_fatal }
    }
}
