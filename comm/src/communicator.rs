//! Communicators (chapter 7): a group or two, a context, and what hangs on them.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use transom_transport::Lock;

use crate::fault::Health;
use crate::hosts::Hosts;
use crate::state::state;
use crate::topology::Topology;
use crate::{
    Context, Error, ErrorClass, Group, Info, Process, Rank, Result, blocked, collective,
    partitioned,
};

/// A handle to a communicator. Clones are the same communicator, which ends with the last of them.
#[derive(Clone)]
pub struct Communicator(Arc<Shared>);

struct Shared {
    context: Context,
    rank: Rank,
    /// The group in which sources and destinations are counted.
    peers: Group,
    group: Group,
    is_inter: bool,
    local: OnceLock<Communicator>,
    near: OnceLock<Communicator>,
    hosts: OnceLock<Option<Arc<Hosts>>>,
    topology: Option<Topology>,
    collectives_begun: AtomicU32,
    collective: collective::State,
    health: Health,
    pairings: partitioned::Pairings,
    name: Lock<String>,
    has_title: AtomicBool,
    info: Lock<Info>,
}

impl Communicator {
    /// A communicator over `group`, of which this process is a member. Local: all members pass the same context.
    pub fn new(
        group: Group,
        remote: Option<Group>,
        context: Context,
        topology: Option<Topology>,
    ) -> Self {
        let rank = group.rank().expect("a process belongs to its own communicators");
        Self::for_rank(rank, group, remote, context, topology)
    }

    /// That of a rank which exists only in a simulation.
    #[cfg(test)]
    pub(crate) fn simulated(rank: Rank, group: Group, hosts: Arc<Hosts>) -> Self {
        let communicator = Self::for_rank(rank, group, None, Context::WORLD, None);
        communicator.0.hosts.get_or_init(|| Some(hosts));
        communicator
    }

    fn for_rank(
        rank: Rank,
        group: Group,
        remote: Option<Group>,
        context: Context,
        topology: Option<Topology>,
    ) -> Self {
        Self(Arc::new(Shared {
            context,
            rank,
            is_inter: remote.is_some(),
            peers: remote.unwrap_or_else(|| group.clone()),
            group,
            local: OnceLock::new(),
            near: OnceLock::new(),
            hosts: OnceLock::new(),
            topology,
            collectives_begun: AtomicU32::new(0),
            collective: Default::default(),
            health: Default::default(),
            pairings: Default::default(),
            name: Default::default(),
            has_title: false.into(),
            info: Default::default(),
        }))
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.0.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.group.size()
    }

    /// The local group.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.0.group
    }

    /// The other group of an intercommunicator.
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(self.peers())
    }

    /// The group that messages go to and come from: the remote one if there is one.
    #[inline]
    pub fn peers(&self) -> &Group {
        &self.0.peers
    }

    /// Whether it joins two groups.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.0.is_inter
    }

    /// An intracommunicator over the local group: itself, unless it joins two groups.
    pub fn local(&self) -> Communicator {
        if !self.is_inter() {
            return self.clone();
        }
        let make = || {
            Self::new(self.group().clone(), None, Context::named((self.context(), "local")), None)
        };
        self.0.local.get_or_init(make).clone()
    }

    /// How the local group is spread over hosts, if it has several.
    pub fn hosts(&self) -> Option<&Hosts> {
        self.0.hosts.get_or_init(|| self.group().hosts()).as_deref()
    }

    /// An intracommunicator's ranks on this host, for the library's own blocking collectives:
    /// itself, unless it has other hosts.
    pub fn near(&self) -> &Communicator {
        let Some(hosts) = self.hosts() else { return self };
        self.0.near.get_or_init(|| {
            let processes = hosts.near().iter().map(|&rank| self.group().process(rank));
            let context = Context::named((self.context(), "near"));
            let near = Self::new(Group::from_processes(processes), None, context, None);
            near.health().whole.get_or_init(|| self.twin(self.context()));
            near
        })
    }

    /// What tells its messages from those of other communicators.
    #[inline]
    pub fn context(&self) -> Context {
        self.0.context
    }

    /// Whether both handles are the same communicator.
    pub fn is(&self, other: &Communicator) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Its topology, if it was made with one.
    pub fn topology(&self) -> Option<&Topology> {
        self.0.topology.as_ref()
    }

    /// The name that this process has given it, or an empty one.
    pub fn name(&self) -> String {
        self.0.name.lock().clone()
    }

    /// Names it in this process's error messages.
    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut self.0.name.lock());
        match name {
            "" => _ = state().titles.lock().remove(&self.context()),
            _ => self.set_title(format!("communicator {name:?}")),
        }
    }

    /// Says how messages refer to it: for one of the library's own, by the window or file that it serves.
    pub fn set_title(&self, title: String) {
        self.0.has_title.store(true, Relaxed);
        state().titles.lock().insert(self.context(), title);
    }

    /// Its hints.
    pub fn info(&self) -> Info {
        self.0.info.lock().clone()
    }

    /// Adds hints, or changes their values.
    pub fn set_info(&self, info: &Info) {
        self.0.info.lock().extend(info.iter());
    }

    /// The process that `rank` names as a source or destination.
    #[inline]
    pub fn peer(&self, rank: Rank) -> Result<Process> {
        self.peers().processes().get(rank).copied().ok_or_else(|| self.no_such_peer(rank))
    }

    #[cold]
    fn no_such_peer(&self, rank: Rank) -> Error {
        let (side, size) =
            (if self.is_inter() { "the remote group of " } else { "" }, self.peers().size());
        Error::new(
            ErrorClass::Rank,
            format_args!(
                "rank {rank} is not in {side}{self}, whose ranks are 0 to {}",
                size.saturating_sub(1)
            ),
        )
    }

    /// Numbers a collective call. All members make their calls in the same order, so they agree.
    #[inline]
    pub(crate) fn next_sequence(&self) -> u32 {
        // They may not make two at once, so this needs no locked instruction.
        let sequence = self.0.collectives_begun.load(Relaxed);
        self.0.collectives_begun.store(sequence.wrapping_add(1), Relaxed);
        sequence
    }

    #[inline]
    pub(crate) fn collective_state(&self) -> &collective::State {
        &self.0.collective
    }

    pub(crate) fn health(&self) -> &Health {
        &self.0.health
    }

    pub(crate) fn pairings(&self) -> &partitioned::Pairings {
        &self.0.pairings
    }
}

impl fmt::Display for Communicator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&blocked::title(self.context()))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if *self.has_title.get_mut() {
            state().titles.lock().remove(&self.context);
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "rank {} of {} in {self}", self.rank(), self.size())
    }
}
