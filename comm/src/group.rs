//! Groups (section 7.3): ordered sets of processes. Every operation is local.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use transom_transport::Name;

use crate::state::try_state;
use crate::{Hosts, Process, Rank, Result, bail, host};

/// How alike two groups or communicators are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Similarity {
    /// The same communicator, or groups with the same members in the same order.
    Identical,
    /// Different communicators over identical groups.
    Congruent,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

/// An ordered set of processes. Clones share the list.
#[derive(Clone, Debug, Default)]
pub struct Group(Arc<Members>);

#[derive(Debug, Default)]
struct Members {
    processes: Box<[Process]>,
    my_rank: Option<Rank>,
    ranks: OnceLock<FxHashMap<Process, Rank>>,
    hosts: OnceLock<Option<Arc<Hosts>>>,
}

impl Group {
    /// The group with no members.
    pub fn empty() -> Self {
        Self::default()
    }

    /// The group of these distinct processes.
    pub fn from_processes(processes: impl IntoIterator<Item = Process>) -> Self {
        let me = try_state().map(|_| host().me());
        let processes: Box<[Process]> = processes.into_iter().collect();
        let my_rank = processes.iter().position(|&process| Some(process) == me);
        Self(Arc::new(Members { processes, my_rank, ..Members::default() }))
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.processes.len()
    }

    /// This process's rank, if it is a member.
    #[inline]
    pub fn rank(&self) -> Option<Rank> {
        self.0.my_rank
    }

    /// The members in rank order.
    #[inline]
    pub fn processes(&self) -> &[Process] {
        &self.0.processes
    }

    /// The member with this rank. Panics if there is none.
    #[inline]
    pub fn process(&self, rank: Rank) -> Process {
        self.0.processes[rank]
    }

    /// The rank of `process`, if it is a member.
    pub fn rank_of(&self, process: Process) -> Option<Rank> {
        self.0.ranks.get_or_init(|| self.members().zip(0..).collect()).get(&process).copied()
    }

    /// The rank in `other` of the member with this rank here.
    pub fn translate(&self, rank: Rank, other: &Group) -> Result<Option<Rank>> {
        self.check(rank)?;
        Ok(other.rank_of(self.process(rank)))
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: &[Rank]) -> Result<Group> {
        self.mark(ranks)?;
        Ok(Self::from_processes(ranks.iter().map(|&rank| self.process(rank))))
    }

    /// The members but for those with these ranks.
    pub fn exclude(&self, ranks: &[Rank]) -> Result<Group> {
        let listed = self.mark(ranks)?;
        Ok(Self::from_processes(
            self.members().zip(listed).filter_map(|(process, listed)| (!listed).then_some(process)),
        ))
    }

    /// The ranks that `[first, last, stride]` triplets name, for `include` and `exclude`.
    pub fn ranks_in_ranges(&self, ranges: &[[i32; 3]]) -> Result<Vec<Rank>> {
        let mut ranks = Vec::new();
        for range in ranges {
            let [first, last, stride] = range.map(i64::from);
            if stride == 0 || (last - first) * stride < 0 {
                bail!(Arg, "a stride of {stride} does not lead from rank {first} to rank {last}");
            }
            for rank in (0..=(last - first) / stride).map(|step| first + step * stride) {
                if !(0..self.size() as i64).contains(&rank) {
                    bail!(
                        Arg,
                        "the range {range:?} reaches rank {rank}, but the group has {} members",
                        self.size()
                    );
                }
                ranks.push(rank as Rank);
            }
        }
        Ok(ranks)
    }

    /// These members, then the further ones of `other`.
    pub fn union(&self, other: &Group) -> Group {
        Self::from_processes(
            self.members().chain(other.members().filter(|&process| !self.contains(process))),
        )
    }

    /// The members that are also in `other`.
    pub fn intersection(&self, other: &Group) -> Group {
        Self::from_processes(self.members().filter(|&process| other.contains(process)))
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Group) -> Group {
        Self::from_processes(self.members().filter(|&process| !other.contains(process)))
    }

    /// Identical, similar or unequal.
    pub fn compare(&self, other: &Group) -> Similarity {
        if self.processes() == other.processes() {
            Similarity::Identical
        } else if self.size() == other.size()
            && self.members().all(|process| other.contains(process))
        {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// Whether `process` is a member.
    pub fn contains(&self, process: Process) -> bool {
        self.rank_of(process).is_some()
    }

    /// How it is spread over hosts, if it has several. It must hold this process.
    pub(crate) fn hosts(&self) -> Option<Arc<Hosts>> {
        self.0.hosts.get_or_init(|| Hosts::of(self).map(Arc::new)).clone()
    }

    /// The members as every process knows them.
    pub(crate) fn names(&self) -> Vec<Name> {
        self.members().map(|process| host().name_of(process)).collect()
    }

    fn members(&self) -> impl Iterator<Item = Process> {
        self.processes().iter().copied()
    }

    fn check(&self, rank: Rank) -> Result<()> {
        if rank >= self.size() {
            bail!(Rank, "rank {rank} is not in the group, which has {} members", self.size());
        }
        Ok(())
    }

    /// Which ranks a list of distinct, valid ranks names.
    fn mark(&self, ranks: &[Rank]) -> Result<Vec<bool>> {
        let mut listed = vec![false; self.size()];
        for &rank in ranks {
            self.check(rank)?;
            if std::mem::replace(&mut listed[rank], true) {
                bail!(Rank, "rank {rank} is listed twice");
            }
        }
        Ok(listed)
    }
}
