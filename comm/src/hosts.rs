//! Which ranks of a group share memory.

use rustc_hash::FxHashMap;

use crate::{Group, Rank, host};

/// The hosts of a group, numbered in the order of their first ranks, which lead them.
pub struct Hosts {
    of_rank: Box<[u32]>,
    leaders: Vec<Rank>,
    near: Vec<Rank>,
}

impl Hosts {
    /// Local. `None` if the group, which holds this process, has no other host.
    pub(crate) fn of(group: &Group) -> Option<Hosts> {
        let shares_memory = |&rank: &Rank| host().capabilities(group.process(rank)).shares_memory;
        if (0..group.size()).all(|rank| shares_memory(&rank)) {
            return None;
        }
        let (mut numbers, mut leaders) = (FxHashMap::default(), Vec::new());
        let number = |rank| {
            *numbers.entry(host().host_of(group.process(rank))).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() as u32 - 1
            })
        };
        let of_rank = (0..group.size()).map(number).collect();
        let near = (0..group.size()).filter(shares_memory).collect();
        Some(Hosts { of_rank, leaders, near })
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.leaders.len()
    }

    /// The host of `rank`.
    pub fn of_rank(&self, rank: Rank) -> usize {
        self.of_rank[rank] as usize
    }

    /// The first rank of `host`.
    pub fn leader(&self, host: usize) -> Rank {
        self.leaders[host]
    }

    /// The ranks of this host, in ascending order.
    pub fn near(&self) -> &[Rank] {
        &self.near
    }
}
