//! The proof that no rank can go on.
//!
//! A rank sleeps only after it has armed its bell and found nothing to do, and whoever
//! gives it something to do rings that bell. So if two passes over all ranks find each
//! in the same unrung sleep, with no other thread that has run or could, then between
//! the passes all slept at once, and nobody was left to ring.

use std::time::{Duration, Instant};

use transom_transport::{Observer, Process, Ticket};

use crate::query::query_ranks;
use crate::threads::{Activity, idle_threads};
use crate::{Findings, Logbook, QueryKind, Reaction, report};

/// The proof needs no delay. This keeps a job that waits for its disk from being examined all the time.
const QUIET_TIME: Duration = Duration::from_millis(250);
/// How long the ranks may take to look up their source lines.
pub(crate) const ANSWER_TIME: Duration = Duration::from_millis(1500);

/// Under `--check`, ranks that wait for a held send are woken this often, to let go of it after a while.
pub const NUDGE_PERIOD: Duration = Duration::from_secs(1);

/// A proven deadlock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadlock {
    /// Who waits for what, over several lines.
    pub report: String,
    /// Whether the job should end.
    pub is_fatal: bool,
}

/// Each rank's sleep, or `None` for one that has exited.
type Sleeps = Vec<Option<(Ticket, usize)>>;

/// Looks at a job again and again.
#[derive(Default)]
pub struct Watch {
    quiet: Option<(Sleeps, Instant)>,
    has_warned: bool,
    nudged: Option<Instant>,
}

impl Watch {
    /// Takes a look, which is cheap unless the job has been quiet for a while. Call it many times a second.
    pub fn look(
        &mut self,
        job: Observer<'_>,
        has_exited: impl Fn(Process) -> bool,
    ) -> Option<Deadlock> {
        let logbooks = || ranks(job).map(|rank| job.logbook::<Logbook>(rank));
        logbooks().for_each(Logbook::ask_for_sample);
        let findings = Findings::of(job);
        if findings.is_checking() && self.nudged.is_none_or(|at| at.elapsed() >= NUDGE_PERIOD) {
            self.nudged = Some(Instant::now());
            let holders = ranks(job).filter(|&rank| job.logbook::<Logbook>(rank).take_hold());
            holders.for_each(|rank| job.bell(rank).ring());
        }
        let Some(sleeps) = sleeps(job, &has_exited) else {
            self.quiet = None;
            return None;
        };
        match &self.quiet {
            Some((earlier, since)) if *earlier == sleeps && since.elapsed() < QUIET_TIME => {
                return None;
            }
            Some((earlier, _)) if *earlier == sleeps => self.quiet = None,
            _ => {
                self.quiet = Some((sleeps, Instant::now()));
                return None;
            }
        }
        let reaction = logbooks().map(Logbook::reaction).max()?;
        let is_wanted = reaction != Reaction::Off && !self.has_warned;
        if !is_wanted && !findings.is_checking() {
            return None;
        }
        let releases = findings.releases();
        let threads = threads(job, &sleeps, false)?;
        if self::threads(job, &sleeps, false)? != threads
            || self::sleeps(job, &has_exited)? != sleeps
        {
            return None;
        }
        if findings.is_checking() {
            let (_, have_all_heard) = query_ranks(job, QueryKind::Release, ANSWER_TIME);
            if !is_wanted || !have_all_heard || findings.releases() != releases {
                return None;
            }
        }
        self.has_warned = true;
        let exited: Vec<bool> = sleeps.iter().map(Option::is_none).collect();
        let report =
            report::deadlock(&query_ranks(job, QueryKind::Deadlock, ANSWER_TIME).0, &exited);
        Some(Deadlock { report, is_fatal: reaction == Reaction::Abort })
    }
}

pub(crate) fn ranks(job: Observer<'_>) -> impl Iterator<Item = Process> + use<> {
    (0..job.size()).map(Process::new)
}

pub(crate) fn sleeps(job: Observer<'_>, has_exited: impl Fn(Process) -> bool) -> Option<Sleeps> {
    let sleep = |rank| match has_exited(rank) {
        true => Some(None),
        false => job.logbook::<Logbook>(rank).sleepers(job.bell(rank)).map(Some),
    };
    ranks(job)
        .map(sleep)
        .collect::<Option<Sleeps>>()
        .filter(|sleeps| sleeps.iter().any(Option::is_some))
}

/// The poller of a rank's sockets is left out if they are `accounted` for, or lead to nobody.
pub(crate) fn threads(
    job: Observer<'_>,
    sleeps: &Sleeps,
    accounted: bool,
) -> Option<Vec<Vec<Activity>>> {
    let sleeping =
        ranks(job).zip(sleeps).filter_map(|(rank, sleep)| Some((rank, sleep.as_ref()?.1)));
    sleeping
        .map(|(rank, sleepers)| {
            idle_threads(
                job.pid(rank),
                sleepers,
                job.logbook::<Logbook>(rank).has_one_caller(),
                accounted || job.is_isolated(rank),
            )
        })
        .collect()
}
