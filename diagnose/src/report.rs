//! The wording of a deadlock: ranks that are alike together, then the cause, then near misses.

use std::collections::{BTreeMap, HashMap};

use crate::proof::Members;
use crate::survey::Posture;
use crate::words::{Ranks, listed};
use crate::{Need, Poll, Standing, WaitReport};

// With these, a report takes at most 24 lines.
const MOST_GROUPS: usize = 5;
const MOST_NEEDS: usize = 4;
const MOST_HINTS: usize = 2;

/// The threads of some ranks of one job.
pub(crate) type Answers<'a> = BTreeMap<u32, &'a [WaitReport]>;

/// What has been proven.
#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    pub is_whole: bool,
    pub polls: bool,
    pub is_fatal: bool,
}

/// The report on the `members` of a survey, which begins with the reporter's own job.
pub(crate) fn deadlock(survey: &[Standing], members: &Members, verdict: Verdict) -> String {
    let headline = match verdict {
        Verdict { polls: true, is_fatal: true, .. } => {
            "deadlock: a rank polls a request that can never complete"
        }
        Verdict { polls: true, .. } => {
            "warning: nobody can supply what is polled for; the job goes on in case a rank gives up"
        }
        Verdict { is_whole: true, .. } => "deadlock: no rank can go on",
        Verdict { .. } => "deadlock: some ranks can never go on, though others still run",
    };
    let mut lines = vec![format!("{headline} (ranks are those of MPI_COMM_WORLD)")];
    for (number, job) in survey.chunk_by(|one, next| one.who.job == next.who.job).enumerate() {
        let stuck = job.iter().filter(|it| members.contains(&it.who));
        let answers: Answers = stuck.map(|it| (it.who.rank, &it.threads[..])).collect();
        let ranks_where = |is_so: &dyn Fn(&Standing) -> bool| {
            let mut ranks = Vec::from_iter(job.iter().filter(|it| is_so(it)).map(|it| it.who.rank));
            ranks.sort_unstable();
            ranks
        };
        lines
            .extend((number > 0 && !answers.is_empty()).then(|| " in a connected job:".to_owned()));
        lines.extend(waits(&answers));
        let silent = ranks_where(&|it| members.contains(&it.who) && it.threads.is_empty());
        let gone = ranks_where(&|it| it.posture == Posture::Exited);
        for (ranks, state) in
            [(&silent, "in an MPI call, but gave no answer in time"), (&gone, "exited")]
        {
            lines.extend((!ranks.is_empty()).then(|| format!("  {}: {state}", Ranks(ranks))));
        }
        let cause = missing_partner(&answers, &gone, &ranks_where(&|it| it.is_finalizing));
        lines.extend(cause.or_else(|| cycle(&answers)).map(|cause| format!("  cause: {cause}")));
        let hints = answers.iter().flat_map(|(rank, threads)| {
            threads
                .iter()
                .flat_map(|it| &it.hints)
                .map(move |it| format!("  near miss at rank {rank}: {it}"))
        });
        lines.extend(hints.take(MOST_HINTS));
    }
    lines.join("\n")
}

/// A few lines for each of the first few kinds of wait.
pub(crate) fn waits(answers: &Answers) -> Vec<String> {
    let mut groups = alike(answers, true);
    if groups.len() > MOST_GROUPS {
        groups = alike(answers, false);
    }
    let (mut lines, most_needs) = (Vec::new(), if groups.len() > 2 { 1 } else { MOST_NEEDS });
    for group in groups.iter().take(MOST_GROUPS) {
        lines.push(format!("  {}: {}", Ranks(&group.ranks()), group.place()));
        lines.extend(group.needs(most_needs).map(|need| format!("    {need}")));
    }
    if groups.len() > MOST_GROUPS {
        lines.push(format!("  and {} more kinds of wait", groups.len() - MOST_GROUPS));
    }
    lines
}

/// Threads at the same place.
pub(crate) struct Alike<'a>(Vec<(u32, &'a WaitReport)>);

/// With `by_needs`, they also wait for the same things, though perhaps of different ranks.
pub(crate) fn alike<'a>(answers: &Answers<'a>, by_needs: bool) -> Vec<Alike<'a>> {
    let (mut groups, mut places) = (Vec::<Alike<'_>>::new(), HashMap::new());
    for (&rank, threads) in answers {
        for thread in *threads {
            let actions = by_needs.then(|| Vec::from_iter(actions(thread)));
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

fn actions(thread: &WaitReport) -> impl Iterator<Item = &str> {
    thread.needs.iter().map(|need| need.action.as_str())
}

impl Alike<'_> {
    pub fn ranks(&self) -> Vec<u32> {
        let mut ranks: Vec<u32> = self.0.iter().map(|&(rank, _)| rank).collect();
        ranks.dedup();
        ranks
    }

    pub fn place(&self) -> String {
        let WaitReport { call, location, poll, .. } = self.0[0].1;
        let how = match poll {
            None => "in",
            Some(Poll::Working) => "running, now in",
            Some(Poll::Looking | Poll::Testing) => "polling with",
        };
        format!("{how} {call}{}", location.iter().map(|it| format!(" at {it}")).collect::<String>())
    }

    /// A line for each of the first few needs.
    pub fn needs(&self, most: usize) -> impl Iterator<Item = String> {
        let (rank, first) = self.0[0];
        let are_alike = self.0.iter().all(|(_, it)| actions(it).eq(actions(first)));
        let more = (first.needs.len() > most).then(|| "and for more".to_owned());
        let need = move |index| match are_alike {
            true => self.need(index),
            false => format!("rank {rank}, for one, is {}", Alike(vec![(rank, first)]).need(index)),
        };
        (0..first.needs.len().min(most)).map(need).chain(more)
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

fn awaited(threads: &[WaitReport]) -> impl Iterator<Item = u32> {
    threads.iter().flat_map(|thread| &thread.needs).flat_map(|need| &need.ranks).copied()
}

/// A rank that is waited for but has finished its work. The lists are sorted.
fn missing_partner(answers: &Answers, gone: &[u32], finalizing: &[u32]) -> Option<String> {
    let is_finalizing = |rank| finalizing.binary_search(&rank).is_ok();
    answers.iter().find_map(|(&rank, threads)| {
        awaited(threads).find_map(|partner| {
            let fate = match gone.binary_search(&partner) {
                Ok(_) => "has exited",
                _ if is_finalizing(partner) && !is_finalizing(rank) => "has reached MPI_Finalize",
                _ => return None,
            };
            Some(format!("rank {rank} waits for rank {partner}, which {fate}"))
        })
    })
}

/// Ranks that wait for each other in a circle, found by a depth-first search.
fn cycle(answers: &Answers) -> Option<String> {
    let mut unvisited: BTreeMap<_, _> =
        answers.iter().map(|(&rank, it)| (rank, awaited(it))).collect();
    while let Some(start) = unvisited.pop_first() {
        let (mut depths, mut path) = (HashMap::from([(start.0, 0)]), vec![start]);
        while let Some((rank, partners)) = path.last_mut() {
            let Some(partner) = partners.next() else {
                depths.remove(rank);
                path.pop();
                continue;
            };
            if let Some(&depth) = depths.get(&partner) {
                return Some(word_cycle(&Vec::from_iter(path[depth..].iter().map(|it| it.0))));
            }
            if let Some(next) = unvisited.remove_entry(&partner) {
                depths.insert(partner, path.len());
                path.push(next);
            }
        }
    }
    None
}

fn word_cycle(ranks: &[u32]) -> String {
    match ranks {
        [alone] => format!("rank {alone} waits for itself"),
        [first, second] => format!("ranks {first} and {second} wait for each other"),
        _ => {
            let circle = listed(ranks.iter().map(u32::to_string), " -> ");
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

    /// A rank without threads has exited.
    fn report_on(answers: &[Vec<WaitReport>]) -> String {
        let standing = |(rank, threads): (u32, &Vec<WaitReport>)| Standing {
            who: crate::Who { job: 1, rank },
            posture: if threads.is_empty() { Posture::Exited } else { Posture::Busy },
            is_finalizing: threads.iter().any(|it| it.call == "MPI_Finalize"),
            threads: threads.clone(),
            ..Standing::default()
        };
        let survey: Vec<_> = (0..).zip(answers).map(standing).collect();
        let members = survey.iter().filter(|it| !it.threads.is_empty()).map(|it| it.who).collect();
        deadlock(&survey, &members, Verdict { is_whole: true, polls: false, is_fatal: true })
    }

    #[test]
    fn any_report_fits_one_screen() {
        for (calls, tags) in [(1, 256), (2, 1), (5, 3), (256, 256)] {
            let wait = |rank: u32| {
                let need = |it| Need {
                    ranks: vec![rank / 2],
                    action: format!("to send {}", it + rank % tags),
                };
                let (call, hints) = (format!("call {}", rank % calls), vec!["a hint".into()]);
                vec![WaitReport {
                    call,
                    needs: (0..9).map(need).collect(),
                    hints,
                    ..WaitReport::default()
                }]
            };
            let report = report_on(&Vec::from_iter((0..256).map(wait).chain([vec![]])));
            assert!(
                report.lines().count() <= 24 && report.lines().all(|it| it.len() < 200),
                "{report}"
            );
        }
    }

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
        assert_eq!(report_on(&answers), expected);
    }

    #[test]
    fn a_partner_that_has_finished_is_the_cause() {
        let report = report_on(&[waiting("MPI_Finalize", 1), waiting("MPI_Recv", 0)]);
        assert!(report.ends_with("cause: rank 1 waits for rank 0, which has reached MPI_Finalize"));
        let report = report_on(&[vec![], waiting("MPI_Recv", 0)]);
        assert!(
            report.ends_with("rank 0: exited\n  cause: rank 1 waits for rank 0, which has exited")
        );
    }
}
