//! Which ranks can never go on.
//!
//! A rank sleeps only after it has armed its bell and found nothing to do, and whoever gives it
//! something to do rings that bell. Take some ranks that all sleep at once, unrung, with no other
//! thread that could run, and that have each received what the others have sent. If only ranks
//! among them could end any of their waits, then none of those waits ever ends.

use std::collections::{BTreeMap, BTreeSet};

use crate::survey::Posture;
use crate::{Standing, Ties, Who};

/// Some ranks, out of a survey.
pub(crate) type Members = BTreeSet<Who>;

/// Whether the survey has all ranks of its jobs, and none but `members` could still act.
pub(crate) fn is_everybody(survey: &[Standing], members: &Members) -> bool {
    let mut missing = BTreeMap::new();
    for standing in survey {
        let is_still = standing.posture == Posture::Exited || members.contains(&standing.who);
        *missing.entry(standing.who.job).or_insert(standing.job_size) -= u32::from(is_still);
    }
    let mut connected = survey.iter().flat_map(|it| &it.threads).flat_map(|it| &it.ties.jobs);
    missing.values().all(|&count| count == 0) && connected.all(|job| missing.contains_key(job))
}

/// The most of the `candidates` that wait only for each other, by their answers in `survey`.
pub(crate) fn closed(survey: &[Standing], mut candidates: Members) -> Members {
    let by_name: BTreeMap<Who, &Standing> = survey.iter().map(|it| (it.who, it)).collect();
    let ties =
        |who: &Who| by_name.get(who).into_iter().flat_map(|it| &it.threads).map(|it| &it.ties);
    let tally = |of: &Who, with: Who| {
        let tallies = &ties(of).next()?.tallies;
        Some(tallies.binary_search_by_key(&with, |it| it.0).map_or([0; 2], |at| tallies[at].1))
    };
    let is_settled = |who: &Who| {
        let has_arrived = |&(peer, [sent, received]): &(Who, [u64; 2])| {
            !candidates.contains(&peer) || tally(&peer, *who) == Some([received, sent])
        };
        let is_at_rest = |it: &Ties| !it.is_moving && it.tallies.iter().all(has_arrived);
        by_name.get(who).is_some_and(|it| it.has_answered && !it.threads.is_empty())
            && ties(who).all(is_at_rest)
    };
    candidates = candidates.iter().copied().filter(is_settled).collect();
    if is_everybody(survey, &candidates) {
        return candidates;
    }
    // A rank in `MPI_Finalize` does nothing for anybody until all have come.
    let is_done = |who: &Who| {
        by_name.get(who).is_some_and(|it| {
            it.posture == Posture::Exited || (it.is_finalizing && candidates.contains(who))
        })
    };
    let (mut dependents, mut loose) = (BTreeMap::<Who, Vec<Who>>::new(), Vec::new());
    for who in &candidates {
        if ties(who).any(|it| it.are_open) || by_name[who].holds_send {
            loose.push(*who);
        }
        for partner in ties(who).flat_map(|it| &it.partners).filter(|it| !is_done(it)) {
            dependents.entry(*partner).or_default().push(*who);
        }
    }
    loose.extend(dependents.keys().filter(|it| !candidates.contains(it)));
    while let Some(who) = loose.pop() {
        candidates.remove(&who);
        loose.extend(dependents.remove(&who).unwrap_or_default());
    }
    // Whether those are stuck is for the others' waits to show.
    if candidates.iter().all(|who| by_name[who].is_finalizing) {
        candidates.clear();
    }
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::WaitReport;

    fn who(rank: u32) -> Who {
        Who { job: 7, rank }
    }

    /// `None` computes, and an empty list waits for anybody.
    fn survey_of(waits: &[Option<Vec<u32>>]) -> (Vec<Standing>, Members) {
        let standing = |(rank, wait): (u32, &Option<Vec<u32>>)| {
            let thread = wait.as_ref().map(|partners| {
                let partners: Vec<_> = partners.iter().copied().map(who).collect();
                let ties = Ties { are_open: partners.is_empty(), partners, ..Ties::default() };
                WaitReport { ties, ..WaitReport::default() }
            });
            let (threads, job_size) = (Vec::from_iter(thread), waits.len() as u32);
            Standing {
                who: who(rank),
                job_size,
                threads,
                has_answered: true,
                ..Standing::default()
            }
        };
        let survey: Vec<_> = (0..).zip(waits).map(standing).collect();
        let waiting = survey.iter().filter(|it| !it.threads.is_empty()).map(|it| it.who).collect();
        (survey, waiting)
    }

    #[test]
    fn agrees_with_letting_every_rank_go_on_that_might() {
        let (mut random, mut partial) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let size = random.u32(1..8);
            let mut wait = |_| {
                let count = random.usize(..3);
                (random.u8(..6) > 0).then(|| (0..count).map(|_| random.u32(..size)).collect())
            };
            let waits: Vec<Option<Vec<u32>>> = (0..size).map(&mut wait).collect();
            let mut runs: Vec<bool> = waits.iter().map(Option::is_none).collect();
            for rank in (0..waits.len()).cycle().take(waits.len().pow(2)) {
                let Some(partners) = &waits[rank] else { continue };
                runs[rank] |= partners.iter().any(|&it| runs[it as usize])
                    || (partners.is_empty() && runs.contains(&true));
            }
            let stuck: Members = (0..size).filter(|&it| !runs[it as usize]).map(who).collect();
            partial += usize::from(!stuck.is_empty() && runs.contains(&true));
            let (survey, waiting) = survey_of(&waits);
            assert_eq!(closed(&survey, waiting), stuck, "{waits:?}");
        }
        assert!(partial > 100);
    }

    #[test]
    fn a_message_on_its_way_is_no_deadlock() {
        let (mut survey, waiting) = survey_of(&[Some(vec![1]), Some(vec![0]), None]);
        survey[0].threads[0].ties.tallies = vec![(who(1), [8, 0])];
        assert!(closed(&survey, waiting.clone()).is_empty());
        survey[1].threads[0].ties.tallies = vec![(who(0), [0, 8])];
        assert_eq!(closed(&survey, waiting.clone()), waiting);
    }
}
