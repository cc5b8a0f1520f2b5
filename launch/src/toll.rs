//! The ranks that have died in a job that goes on without them, as one host's ranks are told.

use std::time::{Duration, Instant};

use indexmap::IndexMap;
use transom_transport::Job;

/// Collectives that were under way when a rank died have this long to finish without it.
const SETTLING: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Toll {
    /// Each rank, and when it was reported.
    dead: IndexMap<usize, Instant>,
    settled: usize,
}

impl Toll {
    pub fn has(&self, rank: usize) -> bool {
        self.dead.contains_key(&rank)
    }

    pub fn count(&self) -> usize {
        self.dead.len()
    }

    /// Says whether the job's memory had room for them.
    pub fn add(&mut self, job: &Job, ranks: &[usize], now: Instant) -> bool {
        let mut new = ranks.iter().filter(|&&rank| self.dead.insert(rank, now).is_none());
        let fit = new.all(|&rank| job.report_death(rank));
        job.announce_deaths(self.settled);
        fit
    }

    /// Says whether all deaths lie a while back.
    pub fn settle(&mut self, job: &Job, now: Instant) -> bool {
        let due =
            self.dead.values().skip(self.settled).take_while(|&&at| now - at >= SETTLING).count();
        if due > 0 {
            self.settled += due;
            job.announce_deaths(self.settled);
        }
        self.settled == self.dead.len()
    }
}
