//! The wording of a deadlock: ranks that are alike together, then the cause, then near misses.

use std::collections::HashMap;

use crate::words::{Ranks, listed};
use crate::{Need, WaitReport};

const MOST_GROUPS: usize = 24;
const MOST_NEEDS: usize = 4;
const MOST_HINTS: usize = 6;

/// The report on a job whose ranks have all either `exited` or given these answers.
pub(crate) fn deadlock(answers: &[Vec<WaitReport>], exited: &[bool]) -> String {
    let mut lines =
        vec!["deadlock: no rank can go on (ranks are those of MPI_COMM_WORLD)".to_owned()];
    let groups = alike(answers);
    for group in groups.iter().take(MOST_GROUPS) {
        lines.push(format!("  {}: {}", Ranks(&group.ranks()), group.place()));
        lines.extend(group.needs().map(|need| format!("    {need}")));
    }
    if groups.len() > MOST_GROUPS {
        lines.push(format!("  and {} more kinds of wait", groups.len() - MOST_GROUPS));
    }
    let ranks_where = |is_so: &dyn Fn(usize) -> bool| {
        (0..answers.len()).filter(|&rank| is_so(rank)).map(|rank| rank as u32).collect::<Vec<_>>()
    };
    let silent = ranks_where(&|rank| !exited[rank] && answers[rank].is_empty());
    let gone = ranks_where(&|rank| exited[rank]);
    for (ranks, state) in [(silent, "in an MPI call, but gave no answer in time"), (gone, "exited")]
    {
        if !ranks.is_empty() {
            lines.push(format!("  {}: {state}", Ranks(&ranks)));
        }
    }
    lines.extend(
        missing_partner(answers, exited)
            .or_else(|| cycle(answers))
            .map(|cause| format!("  cause: {cause}")),
    );
    let hints = answers.iter().enumerate().flat_map(|(rank, threads)| {
        threads
            .iter()
            .flat_map(|thread| &thread.hints)
            .map(move |hint| format!("  near miss at rank {rank}: {hint}"))
    });
    lines.extend(hints.take(MOST_HINTS));
    lines.join("\n")
}

/// Threads in the same call that wait for the same things, though perhaps of different ranks.
pub(crate) struct Alike<'a>(pub Vec<(u32, &'a WaitReport)>);

pub(crate) fn alike(answers: &[Vec<WaitReport>]) -> Vec<Alike<'_>> {
    let (mut groups, mut places) = (Vec::<Alike<'_>>::new(), HashMap::new());
    for (rank, threads) in (0..).zip(answers) {
        for thread in threads {
            let actions: Vec<&str> = thread.needs.iter().map(|need| need.action.as_str()).collect();
            let place =
                *places.entry((&thread.call, &thread.location, actions)).or_insert(groups.len());
            if place == groups.len() {
                groups.push(Alike(Vec::new()));
            }
            groups[place].0.push((rank, thread));
        }
    }
    groups
}

impl Alike<'_> {
    pub fn ranks(&self) -> Vec<u32> {
        let mut ranks: Vec<u32> = self.0.iter().map(|&(rank, _)| rank).collect();
        ranks.dedup();
        ranks
    }

    pub fn place(&self) -> String {
        let WaitReport { call, location, .. } = self.0[0].1;
        location
            .as_ref()
            .map_or_else(|| format!("in {call}"), |location| format!("in {call} at {location}"))
    }

    /// A line for each of the first few needs.
    pub fn needs(&self) -> impl Iterator<Item = String> {
        let needs = &self.0[0].1.needs;
        let more = (needs.len() > MOST_NEEDS).then(|| "and for more".to_owned());
        (0..needs.len().min(MOST_NEEDS)).map(|index| self.need(index)).chain(more)
    }

    fn need(&self, index: usize) -> String {
        let Need { ranks, action } = &self.0[0].1.needs[index];
        let partners = || self.0.iter().map(|(rank, thread)| (rank, &thread.needs[index].ranks));
        if partners().all(|(_, theirs)| theirs == ranks) {
            return match ranks.is_empty() {
                true => format!("waiting for {action}"),
                false => format!("waiting for {} {action}", Ranks(ranks)),
            };
        }
        let pairs = partners().map(|(rank, theirs)| format!("{rank} for {}", Ranks(theirs)));
        format!("waiting for another rank {action} ({})", listed(pairs, "; "))
    }
}

fn awaited(threads: &[WaitReport]) -> impl Iterator<Item = usize> {
    threads
        .iter()
        .flat_map(|thread| &thread.needs)
        .flat_map(|need| &need.ranks)
        .map(|&rank| rank as usize)
}

/// A rank that is waited for but has finished its work.
fn missing_partner(answers: &[Vec<WaitReport>], exited: &[bool]) -> Option<String> {
    let is_finalizing = |rank: usize| {
        answers.get(rank).is_some_and(|threads| {
            threads
                .iter()
                .any(|thread| ["MPI_Finalize", "Session::finalize"].contains(&&*thread.call))
        })
    };
    (0..answers.len()).find_map(|rank| {
        awaited(&answers[rank]).find_map(|partner| {
            let fate = match exited.get(partner) {
                Some(true) => "has exited",
                _ if is_finalizing(partner) && !is_finalizing(rank) => "has reached MPI_Finalize",
                _ => return None,
            };
            Some(format!("rank {rank} waits for rank {partner}, which {fate}"))
        })
    })
}

/// Ranks that wait for each other in a circle, found by a depth-first search.
fn cycle(answers: &[Vec<WaitReport>]) -> Option<String> {
    let mut unvisited: Vec<_> = answers.iter().map(|threads| Some(awaited(threads))).collect();
    for start in 0..answers.len() {
        let mut path: Vec<_> =
            unvisited[start].take().map(|partners| (start, partners)).into_iter().collect();
        while let Some((_, partners)) = path.last_mut() {
            let Some(partner) = partners.next() else {
                path.pop();
                continue;
            };
            if let Some(position) = path.iter().position(|(rank, _)| *rank == partner) {
                return Some(word_cycle(
                    &path[position..].iter().map(|(rank, _)| *rank).collect::<Vec<_>>(),
                ));
            }
            path.extend(
                unvisited
                    .get_mut(partner)
                    .and_then(Option::take)
                    .map(|partners| (partner, partners)),
            );
        }
    }
    None
}

fn word_cycle(ranks: &[usize]) -> String {
    match ranks {
        [alone] => format!("rank {alone} waits for itself"),
        [first, second] => format!("ranks {first} and {second} wait for each other"),
        _ => {
            let circle = listed(ranks.iter().map(usize::to_string), " -> ");
            format!(
                "{} ranks wait for each other in a cycle: {circle} -> {}",
                ranks.len(),
                ranks[0]
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(call: &str, partner: u32) -> Vec<WaitReport> {
        let needs = vec![Need { ranks: vec![partner], action: "to act".into() }];
        vec![WaitReport { call: call.into(), needs, ..WaitReport::default() }]
    }

    #[test]
    fn alike_ranks_share_lines_and_the_cycle_leaves_out_bystanders() {
        let answers = [
            waiting("MPI_Barrier", 1),
            waiting("MPI_Recv", 2),
            waiting("MPI_Recv", 3),
            waiting("MPI_Recv", 1),
        ];
        let expected = "\
deadlock: no rank can go on (ranks are those of MPI_COMM_WORLD)
  rank 0: in MPI_Barrier
    waiting for rank 1 to act
  ranks 1-3: in MPI_Recv
    waiting for another rank to act (1 for rank 2; 2 for rank 3; 3 for rank 1)
  cause: 3 ranks wait for each other in a cycle: 1 -> 2 -> 3 -> 1";
        assert_eq!(deadlock(&answers, &[false; 4]), expected);
    }

    #[test]
    fn a_partner_that_has_finished_is_the_cause() {
        let report = deadlock(&[waiting("MPI_Finalize", 1), waiting("MPI_Recv", 0)], &[false; 2]);
        assert!(report.ends_with("cause: rank 1 waits for rank 0, which has reached MPI_Finalize"));
        let report = deadlock(&[vec![], waiting("MPI_Recv", 0)], &[true, false]);
        assert!(
            report.ends_with("rank 0: exited\n  cause: rank 1 waits for rank 0, which has exited")
        );
    }
}
