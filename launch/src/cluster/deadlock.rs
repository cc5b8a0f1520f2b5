//! The proof that no rank of any host can go on.
//!
//! `mpiexec` asks all hosts, again and again, whether their ranks sleep. If two rounds in a row
//! find each in the same [`Quiescence`], then between them all slept at once. If also every byte sent
//! has been received, nothing is left to wake any.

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
    /// How many hosts have yet to answer.
    awaited: usize,
    asked: Instant,
    is_proven: bool,
}

impl Detector {
    pub fn new(cluster: &Cluster) -> Detector {
        Detector {
            earlier: None,
            states: vec![None; cluster.hosts.len()],
            reports: vec![None; cluster.host_of_rank.len()],
            awaited: 0,
            asked: Instant::now(),
            is_proven: false,
        }
    }

    /// What to ask all hosts now.
    pub fn next_request(&mut self) -> Option<fn() -> Down> {
        if self.is_proven || self.awaited > 0 || self.asked.elapsed() < PAUSE {
            return None;
        }
        let states: Option<Vec<Quiescence>> = self.states.iter().cloned().collect();
        self.is_proven =
            states == self.earlier && states.as_deref().is_some_and(Quiescence::are_final);
        (self.earlier, self.awaited, self.asked) = (states, self.states.len(), Instant::now());
        Some(if self.is_proven { || Down::Query } else { || Down::Probe })
    }

    pub fn hear_state(&mut self, host: usize, state: Option<Quiescence>) {
        self.states[host] = state;
        self.awaited -= 1;
    }

    /// Gives the report once the last host has answered.
    pub fn hear_reports(
        &mut self,
        ranks: Vec<usize>,
        answers: Vec<Option<Vec<WaitReport>>>,
    ) -> Option<Deadlock> {
        ranks.into_iter().zip(answers).for_each(|(rank, answer)| self.reports[rank] = answer);
        self.awaited -= 1;
        let states = self.earlier.as_deref().filter(|_| self.awaited == 0)?;
        Some(Quiescence::deadlock(states, std::mem::take(&mut self.reports)))
    }
}
