//! Starting a failed job again, on the hosts that are left.

use std::collections::BTreeSet;
use std::time::Instant;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use transom_transport::{Job, RankState, locked};

use crate::{Cause, Error, Failure, Plan};

/// Tells the ranks how often the job has been started before.
const RESTART_VARIABLE: &str = "TRANSOM_RESTART";

/// What one run has shown, besides its failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub has_checkpoint: bool,
    /// Those that have aborted after losing touch with a peer.
    pub stranded: BTreeSet<usize>,
    pub lost_hosts: BTreeSet<String>,
    pub was_told_to_end: bool,
}

impl Record {
    /// That of one host, whose slots have these `ranks`.
    pub fn of(job: &Job, ranks: &[usize]) -> Record {
        let is_stranded = |&slot: &usize| {
            matches!(job.state(slot), RankState::Aborted(_)) && job.has_lost_peer(slot)
        };
        let stranded = (0..ranks.len()).filter(is_stranded).map(|slot| ranks[slot]).collect();
        Record { has_checkpoint: job.has_checkpoint(), stranded, ..Record::default() }
    }

    pub fn add(&mut self, other: Record) {
        self.has_checkpoint |= other.has_checkpoint;
        self.stranded.extend(other.stranded);
    }

    /// Notes a signal that the launcher passes on.
    pub fn note(&mut self, signal: Signal) {
        use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
        self.was_told_to_end |= matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM);
    }

    /// Whether `failure` has befallen the job, rather than being what the program or its user chose.
    fn is_accident(&self, failure: &Failure) -> bool {
        !self.was_told_to_end
            && match failure {
                Failure::Rank { cause: Cause::Killed(_) | Cause::Unfinalized(_), .. } => true,
                Failure::Rank { cause: Cause::Aborted(_), rank, .. } => {
                    self.stranded.contains(rank)
                }
                Failure::Host { host, .. } => self.lost_hosts.contains(host),
                _ => false,
            }
    }
}

impl Plan {
    /// Like [`run`](Self::run), but starts the job again after an accident, `most` times at most.
    /// It tells `say` why it does, or why not.
    pub fn run_with_restarts(
        mut self,
        most: usize,
        say: impl Fn(String),
    ) -> Result<Option<Failure>, Error> {
        let (started, limit, mut fruitless) = (Instant::now(), self.timeout, 0);
        for restart in 1.. {
            let failure = match self.run()? {
                Some(Failure::TimedOut(own)) => {
                    return Ok(Some(Failure::TimedOut(limit.unwrap_or(own))));
                }
                failure => failure,
            };
            let record = std::mem::take(&mut *locked(&self.record));
            let Some(accident) = failure.as_ref().filter(|it| most > 0 && record.is_accident(it))
            else {
                return Ok(failure);
            };
            fruitless = if record.has_checkpoint { 0 } else { fruitless + 1 };
            let prepared = match () {
                _ if restart > most => Err(format!("--restarts allows {most}")),
                _ if fruitless > 1 => Err("the job has failed twice with no new checkpoint".into()),
                _ => self.leave_out(&record.lost_hosts),
            };
            if let Err(reason) = prepared {
                say(format!("no further restart: {reason}"));
                return Ok(failure);
            }
            say(format!("{accident}; starting the job again ({restart} of {most})"));
            self.timeout = limit.map(|limit| limit.saturating_sub(started.elapsed()));
            self.is_restart = true;
            for program in &mut self.programs {
                program.environment.push((RESTART_VARIABLE.into(), restart.to_string().into()));
            }
        }
        unreachable!("the restarts have a limit")
    }

    /// The other hosts keep their ranks, whose local checkpoints they have. Each rank of a lost host
    /// goes to the one that is least full, which may be one that was listed but not needed.
    fn leave_out(&mut self, lost: &BTreeSet<String>) -> Result<(), String> {
        let Some(cluster) = self.cluster.as_mut().filter(|_| !lost.is_empty()) else {
            return Ok(());
        };
        self.programs
            .iter_mut()
            .for_each(|it| it.hosts.retain(|entry| !lost.contains(&entry.host)));
        let listed =
            crate::hosts::merged(self.programs.iter().flat_map(|it| it.hosts.clone()).collect());
        let old: Vec<&String> = (0..cluster.layout.size())
            .map(|it| &cluster.hosts[cluster.layout.host_of(it)])
            .collect();
        let mut counts: Vec<usize> =
            listed.iter().map(|it| old.iter().filter(|host| ***host == it.host).count()).collect();
        let mut hosts = indexmap::IndexSet::new();
        let place = |host: &String| {
            if !lost.contains(host) {
                return Ok(hosts.insert_full(host.clone()).0);
            }
            let has_room = |&at: &usize| listed[at].max_slots.is_none_or(|most| counts[at] < most);
            let fullness =
                |&at: &usize| (counts[at] + 1).saturating_mul(1 << 20) / listed[at].slots.max(1);
            let at = (0..listed.len()).filter(has_room).min_by_key(fullness);
            let at = at.ok_or("the hosts that are left cannot take all ranks")?;
            counts[at] += 1;
            Ok(hosts.insert_full(listed[at].host.clone()).0)
        };
        let layout = old.into_iter().map(place).collect::<Result<_, String>>()?;
        (cluster.layout, cluster.hosts) = (layout, hosts.into_iter().collect());
        Ok(())
    }
}
