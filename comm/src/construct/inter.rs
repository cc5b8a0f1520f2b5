//! Intercommunicators: joining two groups, and merging them (MPI 5.0, section 7.6.2).

use std::hash::Hash;

use crate::collective::{Purpose, Steps};
use crate::{Communicator, Context, Group, Process, Rank, Result, Tag, bail, block_on};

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
        self.require_intra("each side of an intercommunicator")?;
        self.connect_through(leader, || {
            let Bridge { comm, remote_leader, tag } = bridge()?;
            self.introduce(comm.peer(remote_leader)?, (comm.context(), tag))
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
                Some(&other) => side.introduce(other, tag),
                None => {
                    bail!(Rank, "the remote leader {rank} is not one of {} ranks", remote.size())
                }
            }
        })
    }

    /// Has the `leader` learn the context and the other group, and pass them on.
    fn connect_through(
        &self,
        leader: Rank,
        introduce: impl FnOnce() -> Result<Vec<u64>>,
    ) -> Result<Communicator> {
        if leader >= self.size() {
            bail!(Rank, "the local leader {leader} is not one of {} ranks", self.size());
        }
        let steps = Steps::blocking(self, Purpose::Constructor);
        // Ranks that name different leaders must find out before those wait for the other side.
        block_on(steps.broadcast_value(0_u8, leader))?;
        let card = if self.rank() == leader { introduce() } else { Ok(Vec::new()) };
        let card = block_on(steps.agree(card))?;
        let card = block_on(steps.broadcast_list(card, leader))?;
        let remote =
            Group::from_processes(card[1..].iter().map(|&index| Process::new(index as usize)));
        if let Some(rank) =
            remote.processes().iter().find_map(|&process| self.group().rank_of(process))
        {
            bail!(Group, "rank {rank} of the local group is also in the remote group");
        }
        Ok(Communicator::new(self.group().clone(), Some(remote), Context(card[0]), None))
    }

    /// Swaps cards with the `other` leader. Returns the new context, then the other's members.
    fn introduce(&self, other: Process, name: impl Hash) -> Result<Vec<u64>> {
        if self.group().contains(other) {
            bail!(Rank, "the remote leader is a member of the local group");
        }
        let me = self.group().process(self.rank());
        let leaders = Group::from_processes([me.min(other), me.max(other)]);
        let leaders = Self::meeting_place(leaders, ("leaders", name));
        let members = self.group().processes().iter().map(|process| process.index() as u64);
        let card: Vec<u64> = [Context::fresh().0].into_iter().chain(members).collect();
        let steps = Steps::blocking(&leaders, Purpose::Constructor);
        let mut cards = block_on(steps.all_gather_lists(&card))?;
        let context = cards[0][0];
        let mut theirs = cards.swap_remove(1 - leaders.rank());
        theirs[0] = context;
        Ok(theirs)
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
        let goes_first = (high, local.process(0)) < (theirs[0] != 0, remote.process(0));
        let group = if goes_first { local.union(remote) } else { remote.union(local) };
        Ok(Communicator::new(group, None, context, None))
    }
}
