//! The proof that no rank of any host can go on.
//!
//! `mpiexec` asks all hosts, again and again, whether their ranks sleep. If two rounds in a row
//! find each in the same [`Quiescence`], then between them all slept at once. If also every byte sent
//! has been received, nothing is left to wake any.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use transom_diagnose::{Deadlock, Quiescence, WaitReport};

use super::Cluster;
use super::wire::Down;

const PAUSE: Duration = Duration::from_millis(300);

pub(super) struct Detector {
    /// The answers of the last round, if all hosts were quiescent.
    earlier: Option<Vec<Quiescence>>,
    states: Vec<Option<Quiescence>>,
    reports: Vec<Option<Vec<WaitReport>>>,
    /// The hosts that still have ranks, and those of them that have yet to answer.
    living: BTreeSet<usize>,
    awaited: BTreeSet<usize>,
    asked: Instant,
    is_proven: bool,
}

impl Detector {
    pub fn new(cluster: &Cluster) -> Detector {
        Detector {
            earlier: None,
            states: vec![None; cluster.hosts.len()],
            reports: vec![None; cluster.layout.size()],
            living: (0..cluster.hosts.len()).collect(),
            awaited: BTreeSet::new(),
            asked: Instant::now(),
            is_proven: false,
        }
    }

    /// What to ask all hosts now.
    pub fn next_request(&mut self) -> Option<fn() -> Down> {
        let is_idle = self.awaited.is_empty() && !self.living.is_empty();
        if self.is_proven || !is_idle || self.asked.elapsed() < PAUSE {
            return None;
        }
        let states: Option<Vec<Quiescence>> = self.states.iter().cloned().collect();
        self.is_proven =
            states == self.earlier && states.as_deref().is_some_and(Quiescence::are_final);
        (self.earlier, self.awaited, self.asked) = (states, self.living.clone(), Instant::now());
        Some(if self.is_proven { || Down::Query } else { || Down::Probe })
    }

    pub fn hear_state(&mut self, host: usize, state: Option<Quiescence>) {
        if self.awaited.remove(&host) {
            self.states[host] = state;
        }
    }

    /// The host's ranks have all exited, so it answers no more and stays in this state.
    pub fn retire(&mut self, host: usize, state: Option<Quiescence>) {
        self.living.remove(&host);
        self.awaited.remove(&host);
        self.states[host] = state;
    }

    /// Gives the report once the last host has answered.
    pub fn hear_reports(
        &mut self,
        host: usize,
        ranks: Vec<usize>,
        answers: Vec<Option<Vec<WaitReport>>>,
    ) -> Option<Deadlock> {
        ranks.into_iter().zip(answers).for_each(|(rank, answer)| self.reports[rank] = answer);
        self.awaited.remove(&host);
        let states = self.earlier.as_deref().filter(|_| self.awaited.is_empty())?;
        Some(Quiescence::deadlock(states, std::mem::take(&mut self.reports)))
    }
}
