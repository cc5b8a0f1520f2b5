//! Which ranks of a group share memory.
//!
//! Cost: a word for each host and each rank of this one, shared by the group's communicators.

use rustc_hash::FxHashMap;
use transom_transport::Layout;

use crate::{Group, Rank, host};

/// The hosts of a group, numbered in the order of their first ranks, which lead them.
#[derive(Debug)]
pub struct Hosts {
    layout: Layout,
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
        let here = group.rank().expect("a process belongs to its own communicators");
        Some(Hosts::seen_from(here, group.size(), |rank| host().host_of(group.process(rank))))
    }

    pub(crate) fn seen_from(me: Rank, size: usize, host_of: impl Fn(Rank) -> u64) -> Hosts {
        let (mut numbers, mut leaders) = (FxHashMap::default(), Vec::new());
        let number = |rank| {
            *numbers.entry(host_of(rank)).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() - 1
            })
        };
        let layout: Layout = (0..size).map(number).collect();
        let near = layout.ranks_on(layout.host_of(me)).collect();
        Hosts { layout, leaders, near }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.leaders.len()
    }

    /// The host of `rank`.
    pub fn of_rank(&self, rank: Rank) -> usize {
        self.layout.host_of(rank)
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
