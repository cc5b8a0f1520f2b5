//! Which ranks of a file share memory, and with it a page cache. No other module asks.

use transom_comm::{Communicator, Hosts, Rank};

pub(crate) struct Placement {
    /// The ranks of each host, in ascending order.
    pub hosts: Vec<Vec<Rank>>,
    /// The index of this rank's host.
    pub here: usize,
}

impl Placement {
    pub fn of(communicator: &Communicator) -> Placement {
        let host_of = |rank| communicator.hosts().map_or(0, |hosts| hosts.of_rank(rank));
        let mut hosts = vec![Vec::new(); communicator.hosts().map_or(1, Hosts::count)];
        (0..communicator.size()).for_each(|rank| hosts[host_of(rank)].push(rank));
        Placement { hosts, here: host_of(communicator.rank()) }
    }

    /// The ranks of this host.
    pub fn near(&self) -> &[Rank] {
        &self.hosts[self.here]
    }

    pub fn is_one_host(&self) -> bool {
        self.hosts.len() == 1
    }
}
