//! Ordered sets of processes.

use transom_comm as raw;

use crate::{Rank, Result, Similarity};

/// An ordered set of processes. Making one needs no communication.
#[derive(Clone, Debug, Default)]
pub struct Group(pub(crate) raw::Group);

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// This process's rank in it, if it is a member.
    pub fn rank(&self) -> Option<Rank> {
        self.0.rank()
    }

    /// The members with these ranks, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Group> {
        self.0.include(&self.list(ranks)).map(Group)
    }

    /// All members but those with these ranks.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = Rank>) -> Result<Group> {
        self.0.exclude(&self.list(ranks)).map(Group)
    }

    /// One rank more than there are members is enough to show a fault, even in an endless list.
    fn list(&self, ranks: impl IntoIterator<Item = Rank>) -> Vec<Rank> {
        ranks.into_iter().take(self.size() + 1).collect()
    }

    /// Its members, and then those of `other` that it lacks.
    pub fn union(&self, other: &Group) -> Group {
        Group(self.0.union(&other.0))
    }

    /// Its members that `other` has too.
    pub fn intersection(&self, other: &Group) -> Group {
        Group(self.0.intersection(&other.0))
    }

    /// Its members that `other` lacks.
    pub fn difference(&self, other: &Group) -> Group {
        Group(self.0.difference(&other.0))
    }

    /// The rank in `other` of the member with `rank`, if it has one.
    pub fn translate(&self, rank: Rank, other: &Group) -> Result<Option<Rank>> {
        self.0.translate(rank, &other.0)
    }

    /// Whether both have the same members, and in the same order.
    pub fn compare(&self, other: &Group) -> Similarity {
        self.0.compare(&other.0)
    }
}
