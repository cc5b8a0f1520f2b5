//! Intercommunicators: joining two groups, and merging them (MPI 5.0, section 7.6.2).

use transom_transport::Name;
use transom_transport::digest::Encode;
use zerocopy::{FromBytes, IntoBytes};

use crate::collective::{Purpose, Steps};
use crate::state::state;
use crate::{
    Communicator, Context, Error, Group, Process, Rank, Result, Tag, bail, block_on, host,
};

/// How one group's leader reaches the other's.
#[derive(Clone)]
pub struct Bridge {
    /// A communicator that holds both leaders.
    pub comm: Communicator,
    /// The other leader's rank in it.
    pub remote_leader: Rank,
    /// Tells apart calls that are made at the same time. It meets no point-to-point message.
    pub tag: Tag,
}

impl Communicator {
    /// Joins this group to another, which makes the same call. Collective over both.
    /// Only the `leader` is asked for its `bridge`, and its error is everybody's.
    pub fn connect(
        &self,
        leader: Rank,
        bridge: impl FnOnce() -> Result<Bridge>,
    ) -> Result<Communicator> {
        self.connect_through(leader, || {
            let Bridge { comm, remote_leader, tag } = bridge()?;
            self.line_to(comm.peer(remote_leader)?, (comm.context(), tag))
        })
    }

    /// Like [`connect`](Self::connect), without communicators. Only the `leader` is asked for the
    /// `remote` group and the rank of its leader.
    pub fn connect_groups(
        local: &Group,
        leader: Rank,
        remote: impl FnOnce() -> Result<(Group, Rank)>,
        tag: &str,
    ) -> Result<Communicator> {
        if local.rank().is_none() {
            bail!(Group, "this process is not a member of the local group");
        }
        let side = Self::meeting_place(local.clone(), ("side", tag));
        side.connect_through(leader, || {
            let (remote, rank) = remote()?;
            match remote.processes().get(rank) {
                Some(&other) => side.line_to(other, tag),
                None => {
                    bail!(Rank, "the remote leader {rank} is not one of {} ranks", remote.size())
                }
            }
        })
    }

    /// Joins this group to another, to whose leader the `leader` opens a line. Collective over both.
    pub fn connect_through<L: Line>(
        &self,
        leader: Rank,
        open: impl FnOnce() -> Result<L>,
    ) -> Result<Communicator> {
        self.require_intra("each side of an intercommunicator")?;
        if leader >= self.size() {
            bail!(Rank, "the local leader {leader} is not one of {} ranks", self.size());
        }
        let steps = Steps::blocking(self, Purpose::Constructor);
        // Ranks that name different leaders must find out before those wait for the other side.
        block_on(steps.broadcast_value(0_u8, leader))?;
        let mut line = block_on(steps.agree((self.rank() == leader).then(open).transpose()))?;
        let mut swap = |ours: &[u8]| {
            let theirs = line.as_mut().map_or(Ok(Vec::new()), |line| line.swap(ours));
            block_on(steps.broadcast_list(block_on(steps.agree(theirs))?, leader))
        };
        let proposal = block_on(steps.broadcast_value(state().fresh_context(), leader))?;
        let ours = self.group().names();
        let answer = swap(&[proposal.as_bytes(), ours.as_bytes()].concat())?;
        let (counterproposal, theirs) = match Context::read_from_prefix(&answer) {
            Ok((context, names)) if names.len() >= size_of::<Name>() => (context, values(names)),
            _ => bail!(Other, "the other side did not name its members"),
        };
        // Processes of one job can always reach each other; others need an introduction.
        if ours.iter().chain(&theirs).any(|name: &Name| name.job != ours[0].job) {
            let leaders = block_on(steps.broadcast_value(host().address(), leader))?;
            let card = block_on(steps.agree(host().card(leaders).map_err(Error::from)))?;
            let cards = block_on(steps.all_gather_value(card))?;
            values(&swap(cards.as_bytes())?).iter().for_each(|card| _ = host().meet(card));
            crate::blocked::watch_connected_jobs();
            // Nobody may call before the other side knows its key.
            block_on(steps.barrier())?;
            swap(&[])?;
        }
        let remote = Group::from_processes(theirs.iter().map(|&name| host().process_named(name)));
        if let Some(rank) =
            remote.processes().iter().find_map(|&process| self.group().rank_of(process))
        {
            bail!(Group, "rank {rank} of the local group is also in the remote group");
        }
        let context = proposal.min(counterproposal);
        Ok(Communicator::new(self.group().clone(), Some(remote), context, None))
    }

    /// The line to the `other` leader, which finds it by the same `name`.
    fn line_to(&self, other: Process, name: impl Encode) -> Result<Leaders> {
        if self.group().contains(other) {
            bail!(Rank, "the remote leader is a member of the local group");
        }
        let mut pair = [host().me(), other];
        pair.sort_by_key(|&process| host().name_of(process));
        Ok(Leaders(Self::meeting_place(Group::from_processes(pair), ("leaders", name))))
    }

    /// Makes one communicator of both groups, with the one that says `high` last. If they say the
    /// same, the group with the lower first process comes first. Collective.
    pub fn merge(&self, high: bool) -> Result<Communicator> {
        let Some(remote) = self.remote_group() else {
            bail!(Comm, "only an intercommunicator can be merged");
        };
        let (steps, context) = self.begin_child();
        let theirs = block_on(steps.all_gather_value(u8::from(high)))?;
        let is_split = theirs.iter().any(|&choice| choice != theirs[0]);
        let ours_is_split = block_on(steps.all_gather_value(u8::from(is_split)))?[0] != 0;
        if is_split || ours_is_split {
            bail!(NotSame, "the ranks of one group do not all pass the same value of `high`");
        }
        let local = self.group();
        let first = |group: &Group| host().name_of(group.process(0));
        let goes_first = (high, first(local)) < (theirs[0] != 0, first(remote));
        let group = if goes_first { local.union(remote) } else { remote.union(local) };
        Ok(Communicator::new(group, None, context, None))
    }
}

/// A way between the leaders of two groups.
pub trait Line {
    /// Gives the other leader `ours`, and returns what that gives.
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>>;
}

struct Leaders(Communicator);

impl Line for Leaders {
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>> {
        let steps = Steps::blocking(&self.0, Purpose::Constructor);
        Ok(block_on(steps.all_gather_lists(ours))?.swap_remove(1 - self.0.rank()))
    }
}

fn values<T: FromBytes>(bytes: &[u8]) -> Vec<T> {
    bytes.chunks(size_of::<T>()).flat_map(T::read_from_bytes).collect()
}
