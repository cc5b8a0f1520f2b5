//! Communicator constructors (MPI 5.0, sections 7.4 and 7.6).
//!
//! Ranks count the constructors called on a communicator alike, so a new context is named after
//! the parent's and that count, and needs no agreement. What the ranks do exchange makes sure that
//! they are in the same call, and that an error on one of them is an error on all.

mod inter;
mod resource;

pub use inter::{Bridge, Line};
pub use resource::{SplitType, hardware_resources};
use transom_transport::digest::Encode;

use crate::collective::{Purpose, Steps};
use crate::state::state;
use crate::topology::Topology;
use crate::{
    Communicator, Context, Group, Request, Result, Similarity, Status, Tag, bail, block_on, spawn,
};

/// The colour of a rank that joins no new communicator. No `i64` has it.
const NO_COLOR: [i64; 2] = [0, 0];

impl Communicator {
    /// Starts a constructor that every rank calls: its collective steps and the new context.
    pub(crate) fn begin_child(&self) -> (Steps<'_>, Context) {
        let context = Context::named((self.context(), self.collective_state().count_constructor()));
        (Steps::blocking(self, Purpose::Constructor), context)
    }

    /// Refuses to do `what` on an intercommunicator.
    pub(crate) fn require_intra(&self, what: &str) -> Result<()> {
        if self.is_inter() {
            bail!(Comm, "{what} needs an intracommunicator, not an intercommunicator");
        }
        Ok(())
    }

    pub(crate) fn twin(&self, context: Context) -> Communicator {
        let (remote, topology) = (self.remote_group().cloned(), self.topology().cloned());
        let twin = Communicator::new(self.group().clone(), remote, context, topology);
        if self.health().owner.get().is_some() {
            twin.revoke_with(self);
        }
        twin
    }

    /// A communicator with the same groups and topology, but messages of its own. Collective.
    pub fn duplicate(&self) -> Result<Communicator> {
        let (steps, context) = self.begin_child();
        block_on(steps.barrier())?;
        Ok(self.twin(context))
    }

    /// The nonblocking form of [`duplicate`](Self::duplicate).
    pub fn start_duplicate(&self) -> (Communicator, Request) {
        let (steps, context) = self.begin_child();
        let steps = steps.nonblocking();
        let request = spawn(async move { steps.barrier().await.map(|()| Status::default()) });
        (self.twin(context), request)
    }

    /// Makes a communicator for each `color`, in the order of `key` and then of rank. Collective.
    /// There is none for a rank without a colour, or whose colour no remote rank has.
    pub fn split(&self, color: Option<i64>, key: i64) -> Result<Option<Communicator>> {
        self.split_with(color, key, None)
    }

    pub(crate) fn split_with(
        &self,
        color: Option<i64>,
        key: i64,
        topology: Option<Topology>,
    ) -> Result<Option<Communicator>> {
        let (steps, context) = self.begin_child();
        let color = color.map_or(NO_COLOR, |color| [1, color]);
        let select = |steps: Steps<'_>| -> Result<Group> {
            let choices = block_on(steps.all_gather_value([color[0], color[1], key]))?;
            let mut ranks: Vec<_> =
                (0..choices.len()).filter(|&rank| choices[rank][..2] == color).collect();
            ranks.sort_by_key(|&rank| choices[rank][2]);
            steps.comm().peers().include(&ranks)
        };
        let peers = select(steps)?;
        let (group, remote) = if self.is_inter() {
            (select(Steps::blocking(&self.local(), Purpose::Constructor))?, Some(peers))
        } else {
            (peers, None)
        };
        let exists = color != NO_COLOR && remote.as_ref().is_none_or(|remote| remote.size() > 0);
        Ok(exists.then(|| Communicator::new(group, remote, context, topology)))
    }

    /// Makes a communicator of `group`, for its members. Collective over this whole communicator,
    /// whose ranks may name different groups as long as those are disjoint.
    pub fn create(&self, group: &Group) -> Result<Option<Communicator>> {
        // Ranks that name the same group get the same colour, and their ranks in it as keys.
        let fault = self.check_subgroup(group).err();
        let place = group.rank().filter(|_| fault.is_none());
        let first = || self.group().rank_of(group.process(0)).filter(|_| !self.is_inter());
        let color = place.map(|_| first().unwrap_or(0) as i64);
        let made = self.split(color, place.unwrap_or(0) as i64)?;
        if let Some(fault) = fault {
            return Err(fault);
        }
        if made.as_ref().is_some_and(|made| made.group().compare(group) != Similarity::Identical) {
            bail!(Group, "the members of the group do not all name that same group");
        }
        Ok(made)
    }

    /// Makes a communicator of `group`. Collective over its members; others get `None` at once.
    /// The `tag` tells apart calls that threads make at the same time.
    pub fn create_group(&self, group: &Group, tag: Tag) -> Result<Option<Communicator>> {
        self.require_intra("making a communicator over a group alone")?;
        self.check_subgroup(group)?;
        Self::from_group_named(group, (self.context(), tag))
    }

    /// Like [`create_group`](Self::create_group), without a parent.
    pub fn from_group(group: &Group, tag: &str) -> Result<Option<Communicator>> {
        Self::from_group_named(group, tag)
    }

    fn from_group_named(group: &Group, name: impl Encode) -> Result<Option<Communicator>> {
        if group.rank().is_none() {
            return Ok(None);
        }
        let meeting = Self::meeting_place(group.clone(), name);
        let steps = Steps::blocking(&meeting, Purpose::Constructor);
        let context = block_on(steps.broadcast_value(state().fresh_context(), 0))?;
        Ok(Some(Communicator::new(group.clone(), None, context, None)))
    }

    /// A communicator for one call, on which the members of `group` find each other by `name`.
    /// Later calls may use the same name, since messages keep their order.
    fn meeting_place(group: Group, name: impl Encode) -> Communicator {
        let context = Context::named((name, &group.names()[..]));
        Communicator::new(group, None, context, None)
    }

    fn check_subgroup(&self, group: &Group) -> Result<()> {
        if let Some(rank) =
            group.processes().iter().position(|&process| !self.group().contains(process))
        {
            bail!(Group, "rank {rank} of the group is not a member of the communicator");
        }
        Ok(())
    }

    /// How alike two communicators are (`MPI_Comm_compare`).
    pub fn compare(&self, other: &Communicator) -> Similarity {
        if self.is(other) {
            return Similarity::Identical;
        }
        if self.is_inter() != other.is_inter() {
            return Similarity::Unequal;
        }
        let sides = self.group().compare(other.group()).max(self.peers().compare(other.peers()));
        sides.max(Similarity::Congruent)
    }
}
