//! How a two-phase access cuts up the file, and which ranks handle each block.
//!
//! Stripes go to the storage targets in turn, and the targets are dealt out to the aggregators.
//! So each stripe has one writer, and each target hears from one host, which keeps its lock.

use transom_comm::Rank;

use crate::hints::{BLOCKS_PER_AGGREGATOR, CollectiveHints, LARGEST_BUFFER};
use crate::placement::Placement;
use crate::storage::Striping;

/// More keep no disk of one host busier.
const LEAST_DEFAULT_AGGREGATORS: usize = 8;
/// Longer stripes are written in parts, so that an aggregator needs at most 32 MiB.
const LONGEST_DEFAULT_BLOCK: usize = 4 << 20;
/// For each of its ranks, a host holds at most this much that is on its way to other hosts.
const BYTES_IN_LANES: usize = 16 << 20;
const MOST_LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    /// Blocks start at multiples of this size.
    pub block: usize,
    pub aggregators: usize,
    /// The stripe, which divides a block or is made of several.
    pub unit: usize,
    /// The blocks in a row that go to one target.
    streak: usize,
    targets: usize,
    /// A host sends the blocks of other hosts' aggregators through this many ranks' slots.
    pub lanes: usize,
}

impl Geometry {
    pub fn new(hints: &CollectiveHints, placement: &Placement, striping: Striping) -> Geometry {
        let (count, hosts) = (usize::from(striping.count), &placement.hosts);
        let is_hinted = hints.striping_unit > 0 && count == 0;
        let unit = if is_hinted { hints.striping_unit } else { striping.unit }.max(1) as usize;
        let wanted = hints.buffer_size as usize / BLOCKS_PER_AGGREGATOR;
        let mut block = if count > 1 { unit } else { (wanted / unit).max(1) * unit };
        let mut streak = 1;
        while block > wanted.max(LONGEST_DEFAULT_BLOCK) {
            (block, streak) = (block.div_ceil(2), 2 * streak);
        }
        let buffer = block * BLOCKS_PER_AGGREGATOR;

        let [most, per_host] = hints.aggregators.map(|count| count as usize);
        let most = match most {
            0 if count > 0 && hosts.len() > 1 => count,
            0 => LEAST_DEFAULT_AGGREGATORS.max(hosts.len()).max(count),
            _ => most,
        };
        let per_host = per_host.min(LARGEST_BUFFER / buffer);
        let mut aggregators = most.min(hosts.iter().map(|ranks| ranks.len().min(per_host)).sum());
        if (1..aggregators).contains(&count) {
            aggregators -= aggregators % count;
        }
        let fewest = hosts.iter().map(Vec::len).min().unwrap_or(1);
        let lanes = match hosts.len() {
            1 => 0,
            _ => (fewest * BYTES_IN_LANES / buffer).clamp(1, aggregators.min(MOST_LANES)),
        };
        Geometry { block, aggregators, unit, streak, targets: aggregators.max(count), lanes }
    }

    /// After this many blocks the aggregators repeat, and each has had a whole number of buffers.
    pub fn period(&self) -> usize {
        self.streak * self.targets * BLOCKS_PER_AGGREGATOR
    }

    pub fn aggregator_of(&self, block: u64) -> usize {
        block as usize / self.streak % self.targets % self.aggregators
    }

    /// The host and the rank of each aggregator. They are dealt out to the hosts in turn, and each
    /// host's are spread over its ranks.
    pub fn place(&self, hosts: &[Vec<Rank>]) -> Vec<(usize, Rank)> {
        let deal = |turn| {
            (0..hosts.len()).filter(move |&host| turn < hosts[host].len()).map(move |it| (it, turn))
        };
        let seats = Vec::from_iter((0..).flat_map(deal).take(self.aggregators));
        let mut counts = vec![0; hosts.len()];
        seats.iter().for_each(|&(host, _)| counts[host] += 1);
        let rank = |host: usize, turn| hosts[host][turn * hosts[host].len() / counts[host]];
        seats.into_iter().map(|(host, turn)| (host, rank(host, turn))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hints::Hints;

    fn hosts(count: usize, ranks: usize) -> Placement {
        Placement { hosts: vec![vec![0; ranks]; count], here: 0 }
    }

    fn on(placement: &Placement, unit: u32, count: u16, hints: &[(&str, &str)]) -> Geometry {
        let mut striping = Striping::of_unit(unit);
        striping.count = count;
        let hints = Hints::built_in(u32::MAX).updated(&hints.iter().copied().collect());
        Geometry::new(&hints.collective, placement, striping)
    }

    #[test]
    fn aggregators_go_to_each_host_in_turn_and_to_different_ranks() {
        let placement = Placement { hosts: vec![vec![0, 1, 2, 3], vec![4], vec![5, 6]], here: 0 };
        let ranks = |count| {
            let placed = on(&placement, 4096, 0, &[("cb_nodes", count)]).place(&placement.hosts);
            Vec::from_iter(placed.iter().map(|it| it.1))
        };
        assert_eq!(ranks("4"), [0, 4, 5, 2]);
        assert_eq!(ranks("7"), [0, 4, 5, 1, 6, 2, 3]);
    }

    #[test]
    fn aggregators_grow_with_the_hosts_and_the_stripes() {
        let count = |placement, stripes| on(&placement, 1 << 20, stripes, &[]).aggregators;
        assert_eq!([count(hosts(1, 64), 0), count(hosts(1000, 64), 0)], [8, 1000]);
        assert_eq!([count(hosts(1, 64), 24), count(hosts(10, 64), 300)], [24, 300]);
        assert_eq!([count(hosts(1000, 64), 4), count(hosts(3, 2), 7)], [4, 6]);
    }

    #[test]
    fn each_target_has_one_aggregator_and_a_rank_at_most_48_mib() {
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..500 {
            let (unit, count) = (random.u32(1..2000) << 16, random.u16(1..40));
            let ranks = random.usize(1..9);
            let geometry = on(&hosts(random.usize(2..50), ranks), unit, count, &[]);
            let (block, mut owners) = (geometry.block as u64, vec![None; count.into()]);
            for number in 0..3 * geometry.period() as u64 {
                for offset in [number * block, (number + 1) * block - 1] {
                    let target = (offset / u64::from(unit) % u64::from(count)) as usize;
                    let owner = geometry.aggregator_of(number);
                    assert_eq!(*owners[target].get_or_insert(owner), owner, "{geometry:?}");
                }
            }
            let buffers = 2 * ranks + geometry.lanes;
            assert!(buffers * BLOCKS_PER_AGGREGATOR * geometry.block <= ranks * (48 << 20));
        }
    }

    #[test]
    fn staging_stays_bounded_whatever_is_asked() {
        let hints = [("cb_config_list", "*:*"), ("striping_unit", "9G"), ("cb_buffer_size", "9G")];
        let geometry = on(&hosts(10, 100), 4096, 0, &hints);
        assert_eq!(geometry.block * BLOCKS_PER_AGGREGATOR, LARGEST_BUFFER);
        assert_eq!(geometry.aggregators, 10);
    }
}
