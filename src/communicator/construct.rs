//! Making communicators from others (sections 7.4 and 7.6).

use transom_comm::{self as raw, Bridge, SplitType, bail};

use super::Communicator;
use crate::form::Lent;
use crate::{Group, Info, Rank, Request, Result, Tag};

pub(super) fn wrap(made: Result<Option<raw::Communicator>>) -> Result<Option<Communicator>> {
    Ok(made?.map(Communicator::from_raw))
}

impl Communicator {
    /// A communicator with the same ranks and topology, but messages of its own. Collective.
    pub fn duplicate(&self) -> Result<Communicator> {
        let _call = raw::Call::enter("Communicator::duplicate");
        Ok(self.twin(self.raw().duplicate()?))
    }

    /// The nonblocking form of [`duplicate`](Self::duplicate). Collective.
    pub fn start_duplicate(&self) -> Request<'static, Communicator> {
        let _call = raw::Call::enter("Communicator::start_duplicate");
        let (duplicate, request) = self.raw().start_duplicate();
        Request::new(request, Lent::new(self.twin(duplicate)), false)
    }

    fn twin(&self, duplicate: raw::Communicator) -> Communicator {
        let twin = Communicator::from_raw(duplicate);
        self.shared.attributes.copy_to(&twin.shared.attributes);
        twin
    }

    /// The communicator of all ranks that give the same `color`, in their order here. Collective.
    pub fn split(&self, color: usize) -> Result<Communicator> {
        match self.split_ordered(Some(color), 0)? {
            Some(part) => Ok(part),
            None => bail!(
                Arg,
                "no rank on the other side of the intercommunicator has the colour {color}"
            ),
        }
    }

    /// Like [`split`](Self::split), in the order of `key`. A rank without a colour gets `None`. Collective.
    pub fn split_ordered(&self, color: Option<usize>, key: i64) -> Result<Option<Communicator>> {
        let _call = raw::Call::enter("Communicator::split");
        wrap(self.raw().split(color.map(|color| color as i64), key))
    }

    /// The communicator of the ranks that can share memory with this one. Collective.
    pub fn split_shared(&self) -> Result<Communicator> {
        let _call = raw::Call::enter("Communicator::split_shared");
        match wrap(self.raw().split_by_type(Some(SplitType::Shared), 0, &Info::new()))? {
            Some(part) => Ok(part),
            None => {
                bail!(Comm, "no rank on the other side of the intercommunicator shares this memory")
            }
        }
    }

    /// The communicator of the ranks that are confined to the same `"core"`, `"numanode"`, `"package"`
    /// or the like as this one. A rank that is not confined to one gets `None`. Collective.
    pub fn split_by_hardware(&self, resource: &str) -> Result<Option<Communicator>> {
        let _call = raw::Call::enter("Communicator::split_by_hardware");
        let hints = Info::from_iter([("mpi_hw_resource_type", resource)]);
        wrap(self.raw().split_by_type(Some(SplitType::HardwareGuided), 0, &hints))
    }

    /// The communicator of `group`, for its members. Collective over this whole communicator.
    pub fn create(&self, group: &Group) -> Result<Option<Communicator>> {
        let _call = raw::Call::enter("Communicator::create");
        wrap(self.raw().create(&group.0))
    }

    /// The communicator of `group`, for its members. Collective over them alone.
    /// The `tag` tells apart calls that are made at the same time.
    pub fn from_group(group: &Group, tag: &str) -> Result<Option<Communicator>> {
        let _call = raw::Call::enter("Communicator::from_group");
        wrap(raw::Communicator::from_group(&group.0, tag))
    }

    /// An intercommunicator to another group that makes the same call. Collective over both.
    ///
    /// Rank `leader` here meets the other leader, which has rank `remote_leader` in `bridge`.
    pub fn connect(
        &self,
        leader: Rank,
        bridge: &Communicator,
        remote_leader: Rank,
        tag: Tag,
    ) -> Result<Communicator> {
        let _call = raw::Call::enter("Communicator::connect");
        let bridge = || Ok(Bridge { comm: bridge.raw().clone(), remote_leader, tag });
        self.raw().connect(leader, bridge).map(Communicator::from_raw)
    }

    /// An intercommunicator between two groups, each given with its leader. Collective over both.
    pub fn connect_groups(
        local: (&Group, Rank),
        remote: (&Group, Rank),
        tag: &str,
    ) -> Result<Communicator> {
        let _call = raw::Call::enter("Communicator::connect_groups");
        let remote = || Ok((remote.0.0.clone(), remote.1));
        raw::Communicator::connect_groups(&local.0.0, local.1, remote, tag)
            .map(Communicator::from_raw)
    }

    /// One communicator of both sides of an intercommunicator, with the `high` side last. Collective.
    pub fn merge(&self, high: bool) -> Result<Communicator> {
        let _call = raw::Call::enter("Communicator::merge");
        self.raw().merge(high).map(Communicator::from_raw)
    }
}
