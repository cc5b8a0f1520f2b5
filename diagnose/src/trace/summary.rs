//! Where the time went, on one page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MOST_EVENTS, Wanted};

const MOST_CALLS_LISTED: usize = 20;
const MOST_RANKS_LISTED: usize = 64;
/// The rows of each part of a profile.
const MOST_ROWS: usize = 8;
const SIZES: [&str; 6] =
    ["up to 64 B", "up to 1 KiB", "up to 16 KiB", "up to 256 KiB", "up to 4 MiB", "longer"];

/// What a rank knows beyond its totals.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    /// Nanoseconds by call site.
    pub sites: BTreeMap<String, u64>,
    /// Nanoseconds by the rank that was waited for.
    pub waits: BTreeMap<u32, u64>,
    /// Messages and their bytes.
    sizes: [[u64; 2]; SIZES.len()],
    /// For each of some files: the nanoseconds of its slowest rank, and a few lines on it.
    pub files: Vec<(u64, String)>,
}

impl Profile {
    /// Counts a message of the program's.
    pub fn count_message(&mut self, bytes: usize) {
        let class = (0..SIZES.len() - 1).take_while(|class| bytes > 64 << (4 * class)).count();
        self.sizes[class][0] += 1;
        self.sizes[class][1] += bytes as u64;
    }

    /// Keeps the few largest of each kind.
    pub fn trim(&mut self) {
        self.sites = largest(std::mem::take(&mut self.sites), 16 * MOST_ROWS).collect();
        self.waits = largest(std::mem::take(&mut self.waits), 16 * MOST_ROWS).collect();
        self.files.sort_by_key(|it| Reverse(it.0));
        self.files.truncate(MOST_ROWS / 2);
    }
}

fn largest<K>(
    times: impl IntoIterator<Item = (K, u64)>,
    count: usize,
) -> impl Iterator<Item = (K, u64)> {
    let mut times = Vec::from_iter(times);
    times.sort_by_key(|it| Reverse(it.1));
    times.into_iter().take(count)
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Total {
    pub calls: u64,
    pub nanoseconds: u64,
}

impl Total {
    pub fn add(&mut self, other: Total) {
        self.calls += other.calls;
        self.nanoseconds += other.nanoseconds;
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct RankTotal {
    pub rank: usize,
    pub in_mpi: Total,
    /// From its first call to the end of its last.
    pub lifetime: u64,
    pub is_cut_short: bool,
}

/// The totals of some ranks.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    by_call: BTreeMap<String, Total>,
    by_rank: Vec<(RankTotal, Profile)>,
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Summary {
    pub(super) fn add_rank(
        &mut self,
        mut rank: RankTotal,
        calls: Vec<(String, Total)>,
        profile: Profile,
    ) {
        for (name, total) in calls.into_iter().filter(|(_, total)| total.calls > 0) {
            rank.in_mpi.add(total);
            self.by_call.entry(name).or_default().add(total);
        }
        self.by_rank.push((rank, profile));
    }

    /// Adds those of another host.
    pub fn add(&mut self, other: Summary) {
        other
            .by_call
            .into_iter()
            .for_each(|(name, it)| self.by_call.entry(name).or_default().add(it));
        self.by_rank.extend(other.by_rank);
    }

    /// The page.
    pub fn text(mut self, wanted: Wanted) -> String {
        self.by_rank.sort_by_key(|it| it.0.rank);
        let (most_calls, most_ranks) = if wanted.profile {
            (MOST_ROWS, MOST_ROWS / 2)
        } else {
            (MOST_CALLS_LISTED, MOST_RANKS_LISTED)
        };
        let mut lines = self.totals(most_calls, most_ranks);
        if wanted.profile {
            self.add_profile(&mut lines);
        }
        if self.by_rank.iter().any(|it| it.0.is_cut_short) {
            lines.push(format!(
                "  the timeline holds only the first {MOST_EVENTS} events of a rank"
            ));
        }
        lines.join("\n")
    }

    fn totals(&self, most_calls: usize, most_ranks: usize) -> Vec<String> {
        let row = |name: &str, Total { calls, nanoseconds }: Total, whole: u64| {
            format!(
                "  {name:<36} {calls:>12} {:>12.6} {:>7.1}%",
                seconds(nanoseconds),
                percent(nanoseconds, whole)
            )
        };
        let heading =
            |name, share| format!("  {name:<36} {:>12} {:>12} {share:>8}", "calls", "seconds");
        let all = self.by_call.values().map(|total| total.nanoseconds).sum();
        let mut calls = Vec::from_iter(&self.by_call);
        calls.sort_by_key(|(_, total)| Reverse(total.nanoseconds));
        let mut lines =
            vec!["time in MPI".to_owned(), heading("by call, over all ranks", "of MPI")];
        let (listed, others) = calls.split_at(calls.len().min(most_calls));
        lines.extend(listed.iter().map(|(name, total)| row(name, **total, all)));
        if !others.is_empty() {
            let mut rest = Total::default();
            others.iter().for_each(|(_, total)| rest.add(**total));
            lines.push(row(&format!("{} others", others.len()), rest, all));
        }
        let mut ranks = Vec::from_iter(self.by_rank.iter().map(|it| &it.0));
        if ranks.len() <= most_ranks {
            lines.push(heading("by rank", "of run"));
        } else {
            lines.push(heading("by rank, the least and the most", "of run"));
            ranks.sort_by_key(|rank| rank.in_mpi.nanoseconds);
            ranks.drain(most_ranks / 2..ranks.len() - most_ranks / 2);
        }
        lines.extend(
            ranks.iter().map(|it| row(&format!("rank {}", it.rank), it.in_mpi, it.lifetime)),
        );
        lines
    }

    fn add_profile(&self, lines: &mut Vec<String>) {
        let profiles = || self.by_rank.iter().map(|it| &it.1);
        let mut part = |heading: &str, rows: Vec<String>| {
            lines.extend((!rows.is_empty()).then(|| heading.to_owned()));
            lines.extend(rows);
        };
        let (mut sites, mut waits) = (BTreeMap::<&str, u64>::new(), BTreeMap::<u32, Vec<_>>::new());
        for (RankTotal { rank, .. }, profile) in &self.by_rank {
            profile.sites.iter().for_each(|(site, time)| *sites.entry(site).or_default() += time);
            profile
                .waits
                .iter()
                .for_each(|(awaited, time)| waits.entry(*awaited).or_default().push((rank, *time)));
        }
        let sites = largest(sites, MOST_ROWS)
            .map(|(site, time)| format!("  {:>10.3} s  {site}", seconds(time)));
        part("time by call site, over all ranks", sites.collect());
        let totals =
            waits.iter().map(|(awaited, by)| ((awaited, by), by.iter().map(|it| it.1).sum()));
        let waits = largest(totals, MOST_ROWS / 2).map(|((awaited, by), time)| {
            let longest = largest(by.iter().copied(), 3)
                .map(|(rank, time)| format!("rank {rank} for {:.3} s", seconds(time)));
            format!(
                "  {:>10.3} s  for rank {awaited}: {}",
                seconds(time),
                Vec::from_iter(longest).join(", ")
            )
        });
        part("who waited for whom", waits.collect());
        let sizes = SIZES.iter().enumerate().filter_map(|(class, size)| {
            let [count, bytes] =
                [0, 1].map(|what| profiles().map(|it| it.sizes[class][what]).sum::<u64>());
            (count > 0).then(|| format!("  {size:<14} {count:>12} messages {bytes:>16} bytes"))
        });
        part("point-to-point messages", sizes.collect());
        let files = largest(
            profiles().flat_map(|it| &it.files).map(|(time, text)| (text, *time)),
            MOST_ROWS / 2,
        );
        part(
            "files",
            files.flat_map(|(text, _)| text.lines()).map(|line| format!("  {line}")).collect(),
        );
    }
}
