//! Barrier and broadcast (MPI 5.0, sections 6.3 and 6.4).

use transom_datatype::Buffer;

use super::arguments::Root;
use super::fingerprint::{Fingerprint, Kind, Purpose};
use super::lane::Work;
use super::link::Link;
use super::link::Partner::{Member, Peer};
use super::operation::{Algorithm, Call, Operation};
use super::plan::Plan;
use super::posts::{Posts, Slot};
use super::steps::Steps;
use crate::{Communicator, Hosts, Rank, Request, Result};

impl Communicator {
    /// Completes on no rank before all have started it.
    pub fn barrier(&self) -> Plan<'_> {
        Plan::new(self, Operation::Barrier(Barrier))
    }

    /// Blocks until every rank has called it. The same as running a [`barrier`](Self::barrier).
    #[inline]
    pub fn synchronize(&self) -> Result<()> {
        let steps = Steps::blocking(self, Purpose::Program);
        match self.collective_state().board.ready() {
            Some(board) => board.meet(self, &Barrier.describe(self), |_| {}).map(drop),
            None if self.size() == 1 && !self.is_inter() => self.check_peer(None),
            None => steps.run(&Barrier),
        }
    }

    /// The same as starting a [`barrier`](Self::barrier).
    #[inline]
    pub fn start_barrier(&self) -> Request {
        match self.collective_state().lane.ready().filter(|lane| lane.board().is_some()) {
            Some(lane) => lane.start(Barrier.describe(self), self.next_sequence(), Work::Barrier),
            None => self.barrier().start(),
        }
    }

    /// Copies the root's `buffer` into everybody else's.
    #[inline]
    pub fn broadcast(&self, buffer: Buffer, root: impl Into<Root>) -> Result<Plan<'_>> {
        let root = root.into().check(self)?;
        Ok(Plan::new(self, Operation::Broadcast(Broadcast { buffer, root })))
    }
}

pub(super) struct Barrier;

impl Algorithm for Barrier {
    #[inline]
    fn describe(&self, _: &Communicator) -> Call {
        Call::new(Fingerprint::of(Kind::Barrier), 0)
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        let (me, size) = link.place();
        let nothing = Buffer::empty();
        match link.comm.hosts().filter(|hosts| hosts.count() < size) {
            Some(hosts) => meet_by_host(link, hosts).await?,
            None => {
                // On an intracommunicator, the greeting is the first round.
                link.settle().await?;
                let first = if link.comm.is_inter() { 1 } else { 2 };
                disseminate(link, (me, size), first, |place| place).await?;
            }
        }
        if link.comm.is_inter() {
            swap_between_leaders(link, &nothing, &nothing).await?;
            spread(link, &nothing, 0).await?;
        }
        Ok(())
    }
}

/// After the round at distance `d`, each of `size` places has heard of the `2d - 1` before it.
async fn disseminate(
    link: &mut Link<'_>,
    (me, size): (usize, usize),
    first_distance: usize,
    rank_at: impl Fn(usize) -> Rank,
) -> Result<()> {
    for distance in doublings(size).filter(|&distance| distance >= first_distance) {
        link.receive(&Buffer::empty(), Member(rank_at((me + size - distance) % size)));
        link.send(&Buffer::empty(), Member(rank_at((me + distance) % size)));
        link.flush().await?;
    }
    Ok(())
}

/// The ranks of each host report to their leader, who meets the other leaders and then lets them go.
async fn meet_by_host(link: &mut Link<'_>, hosts: &Hosts) -> Result<()> {
    let (me, nothing) = (link.comm.rank(), Buffer::empty());
    let (leader, followers) = (hosts.near()[0], &hosts.near()[1..]);
    if me != leader {
        link.send(&nothing, Member(leader));
        link.receive(&nothing, Member(leader));
        return link.flush().await;
    }
    followers.iter().for_each(|&rank| link.receive(&nothing, Member(rank)));
    link.flush().await?;
    disseminate(link, (hosts.of_rank(me), hosts.count()), 1, |host| hosts.leader(host)).await?;
    followers.iter().for_each(|&rank| link.send(&nothing, Member(rank)));
    link.flush().await
}

pub(super) struct Broadcast {
    pub buffer: Buffer,
    pub root: Root,
}

impl Algorithm for Broadcast {
    #[inline]
    fn describe(&self, comm: &Communicator) -> Call {
        let fingerprint = Fingerprint::of(Kind::Broadcast).with_root(self.root.rank(comm));
        Call::new(fingerprint, self.buffer.len())
    }

    #[inline]
    fn post(&self, comm: &Communicator, mut slot: Slot<'_>) {
        if self.root.is_caller(comm) {
            slot.put(0, &self.buffer);
        }
    }

    #[inline]
    fn collect(&self, comm: &Communicator, _: Fingerprint, posts: &Posts<'_>) -> Result<()> {
        if !self.root.is_caller(comm) {
            posts.read(self.root.rank(comm), 0, &self.buffer);
        }
        Ok(())
    }

    fn begins_with_next(&self, comm: &Communicator, rank: Rank) -> bool {
        comm.size() == 2 && self.root == Root::Rank(rank)
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        match self.root {
            Root::Rank(root) if link.comm.is_inter() => {
                if link.comm.rank() == 0 {
                    link.receive(&self.buffer, Peer(root));
                    link.flush().await?;
                }
                spread(link, &self.buffer, 0).await
            }
            Root::Rank(root) => spread(link, &self.buffer, root).await,
            Root::Here => {
                link.send(&self.buffer, Peer(0));
                link.flush().await
            }
            Root::Elsewhere => Ok(()),
        }
    }
}

/// The powers of two below `size`.
pub(super) fn doublings(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..size.next_power_of_two().trailing_zeros()).map(|exponent| 1 << exponent)
}

/// Copies `root`'s buffer to the rest of the caller's group. It enters each host once.
pub(super) async fn spread(link: &mut Link<'_>, buffer: &Buffer, root: Rank) -> Result<()> {
    let (me, size) = link.place();
    let Some(hosts) = link.comm.hosts() else {
        return descend(link, buffer, [me, root, size], &|place| place).await;
    };
    let (here, origin, near) = (hosts.of_rank(me), hosts.of_rank(root), hosts.near());
    let entry = |host| if host == origin { root } else { hosts.leader(host) };
    if me == entry(here) {
        descend(link, buffer, [here, origin, hosts.count()], &entry).await?;
    }
    let [me, root] = [me, entry(here)].map(|rank| near.partition_point(|&other| other < rank));
    descend(link, buffer, [me, root, near.len()], &|place| near[place]).await
}

/// Copies the buffer along a binomial tree over `size` places.
async fn descend(
    link: &mut Link<'_>,
    buffer: &Buffer,
    [me, root, size]: [usize; 3],
    rank_at: &(dyn Fn(usize) -> Rank + Sync),
) -> Result<()> {
    let place = (me + size - root) % size;
    // This rank serves the places from its own up to its lowest set bit further.
    let mut reach = size;
    if place != 0 {
        reach = 1 << place.trailing_zeros();
        link.receive(buffer, Member(rank_at((me + size - reach) % size)));
        link.flush().await?;
    }
    for distance in doublings(reach.min(size - place)).rev() {
        link.send(buffer, Member(rank_at((me + distance) % size)));
    }
    link.flush().await
}

/// On an intercommunicator, has rank 0 of each group send to the other.
pub(super) async fn swap_between_leaders(
    link: &mut Link<'_>,
    outgoing: &Buffer,
    incoming: &Buffer,
) -> Result<()> {
    if link.comm.rank() == 0 {
        link.receive(incoming, Peer(0));
        link.send(outgoing, Peer(0));
    }
    link.flush().await
}
