//! What each rank of a running job is doing: for `transom status`, and when the job is ended from outside.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Standing;
use crate::report::{Answers, alike, waits};
use crate::words::Ranks;

const MOST_STATES: usize = 6;

/// A few lines for each rank.
pub fn status(survey: &[Standing]) -> String {
    let mut lines = Vec::new();
    for Standing { who, pid, threads, doing, ago, waited, .. } in by_rank(survey) {
        let pid = if *pid == 0 { String::new() } else { format!(" (pid {pid})") };
        let name = format!("rank {}{pid}", who.rank);
        if threads.is_empty() {
            let ago = ago.map(|ago| format!(", {} ago", seconds(ago))).unwrap_or_default();
            lines.push(format!("{name}: {doing}{ago}"));
        }
        for (thread, waited) in threads.iter().zip(waited) {
            let answers = Answers::from([(who.rank, std::slice::from_ref(thread))]);
            let group = &alike(&answers, true)[0];
            let time = if thread.needs.is_empty() && thread.poll.is_some() {
                String::new()
            } else {
                format!(" for {}", seconds(*waited))
            };
            lines.push(format!("{name}: {}{time}", group.place()));
            lines.extend(group.needs(usize::MAX).map(|need| format!("    {need}")));
        }
    }
    lines.join("\n")
}

/// The ranks' places, with those that are alike together. `None` if no rank has used MPI.
pub fn places(survey: &[Standing], occasion: &str) -> Option<String> {
    let survey = by_rank(survey);
    let mut lines = vec![format!("where the ranks were {occasion}:")];
    lines.extend(waits(&survey.iter().map(|it| (it.who.rank, &it.threads[..])).collect()));
    let mut states = BTreeMap::<&str, Vec<u32>>::new();
    for standing in survey.iter().filter(|it| it.threads.is_empty()) {
        states.entry(&standing.doing).or_default().push(standing.who.rank);
    }
    let mut states = Vec::from_iter(states);
    // The few that differ are the likeliest cause.
    states.sort_by_key(|(_, ranks)| (ranks.len(), ranks[0]));
    let more = states.len().saturating_sub(MOST_STATES);
    if more > 0 {
        states.drain(MOST_STATES / 2..MOST_STATES / 2 + more);
    }
    lines.extend(states.iter().map(|(doing, ranks)| format!("  {}: {doing}", Ranks(ranks))));
    lines.extend((more > 0).then(|| format!("  and {more} more places")));
    survey.iter().any(|it| it.has_joined).then(|| lines.join("\n"))
}

fn by_rank(survey: &[Standing]) -> Vec<&Standing> {
    let mut sorted = Vec::from_iter(survey);
    sorted.sort_by_key(|it| it.who);
    sorted
}

fn seconds(time: Duration) -> String {
    format!("{:.1} s", time.as_secs_f64())
}
