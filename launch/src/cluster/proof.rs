//! The proof that no rank of any host can go on.
//!
//! `mpiexec` asks all hosts, again and again, whether their ranks sleep. If two rounds in a row
//! find each in the same [`Lull`], then between them all slept at once. If also every byte sent
//! has been received, nothing is left to wake any.

use std::time::{Duration, Instant};

use transom_diagnose::{Deadlock, Lull, Testimony};

use super::Cluster;
use super::wire::Down;

const PAUSE: Duration = Duration::from_millis(300);

pub(super) struct Proof {
    /// The answers of the last round, if all hosts were in a lull.
    earlier: Option<Vec<Lull>>,
    lulls: Vec<Option<Lull>>,
    testimonies: Vec<Option<Vec<Testimony>>>,
    /// How many hosts have yet to answer.
    awaited: usize,
    asked: Instant,
    is_proven: bool,
}

impl Proof {
    pub fn new(cluster: &Cluster) -> Proof {
        Proof {
            earlier: None,
            lulls: vec![None; cluster.hosts.len()],
            testimonies: vec![None; cluster.host_of_rank.len()],
            awaited: 0,
            asked: Instant::now(),
            is_proven: false,
        }
    }

    /// What to ask all hosts now.
    pub fn next_question(&mut self) -> Option<fn() -> Down> {
        if self.is_proven || self.awaited > 0 || self.asked.elapsed() < PAUSE {
            return None;
        }
        let lulls: Option<Vec<Lull>> = self.lulls.iter().cloned().collect();
        self.is_proven = lulls == self.earlier && lulls.as_deref().is_some_and(Lull::are_final);
        (self.earlier, self.awaited, self.asked) = (lulls, self.lulls.len(), Instant::now());
        Some(if self.is_proven { || Down::Interview } else { || Down::Probe })
    }

    pub fn hear_lull(&mut self, host: usize, lull: Option<Lull>) {
        self.lulls[host] = lull;
        self.awaited -= 1;
    }

    /// Gives the report once the last host has answered.
    pub fn hear_testimonies(
        &mut self,
        ranks: Vec<usize>,
        answers: Vec<Option<Vec<Testimony>>>,
    ) -> Option<Deadlock> {
        ranks.into_iter().zip(answers).for_each(|(rank, answer)| self.testimonies[rank] = answer);
        self.awaited -= 1;
        let lulls = self.earlier.as_deref().filter(|_| self.awaited == 0)?;
        Some(Lull::deadlock(lulls, std::mem::take(&mut self.testimonies)))
    }
}
