//! What every collective provides, and the one type that holds any of them.

use super::all_to_all::AllToAll;
use super::broadcast::{Barrier, Broadcast};
use super::fingerprint::Fingerprint;
use super::gather::{AllGather, Gather};
use super::link::Link;
use super::neighbor::Neighbors;
use super::posts::{Posts, Slot};
use super::reduce::{Bystander, Reduce};
use super::scatter::Scatter;
use crate::{Communicator, Error, Rank, Result};

/// What the ranks put on a board.
#[derive(Clone, Copy)]
pub(super) enum Posted {
    /// None has more than this.
    Bytes(usize),
    /// Blocks with their lengths, of which this rank sends or receives so many bytes. Only the
    /// posts tell whether all have fitted.
    Lists(usize),
    Nothing,
}

/// What the ranks must agree on in one operation.
#[derive(Clone)]
pub(super) struct Call {
    pub fingerprint: Fingerprint,
    /// The byte count that must be the same on every rank.
    pub bytes: usize,
    pub posted: Posted,
    /// A contradiction in this rank's own arguments. It takes part anyway, so that the others learn of it.
    pub fault: Option<Error>,
}

impl Call {
    /// A call in which each rank posts at most `bytes`.
    #[inline]
    pub fn new(fingerprint: Fingerprint, bytes: usize) -> Self {
        Call { fingerprint, bytes, posted: Posted::Bytes(bytes), fault: None }
    }

    /// A call in which only each pair of ranks knows what passes between them.
    #[inline]
    pub fn irregular(fingerprint: Fingerprint) -> Self {
        Call { fingerprint, bytes: 0, posted: Posted::Nothing, fault: None }
    }

    /// The same for a `v` or `w` form, in which this rank sends or receives `own` bytes.
    #[inline]
    pub fn of_lists(fingerprint: Fingerprint, own: usize) -> Self {
        Call { posted: Posted::Lists(own), ..Call::irregular(fingerprint) }
    }

    /// Whether every rank's data is known to fit a post of this `capacity`.
    #[inline]
    pub fn fits(&self, capacity: usize) -> bool {
        matches!(self.posted, Posted::Bytes(bytes) if bytes <= capacity)
    }

    /// Neighbourhood collectives exist so that distant ranks need not wait for each other.
    #[inline]
    pub fn may_meet(&self) -> bool {
        !self.fingerprint.kind().is_neighborly()
    }
}

/// A collective with its arguments.
pub(super) trait Algorithm: Sync {
    fn describe(&self, comm: &Communicator) -> Call;

    /// Puts this rank's data on the board.
    fn post(&self, _comm: &Communicator, _slot: Slot<'_>) {}

    /// Takes this rank's result from what everybody has posted.
    fn collect(&self, _comm: &Communicator, _call: Fingerprint, _posts: &Posts<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether the exchange's first step, at both ends, has a message from `rank` to the next rank.
    fn begins_with_next(&self, _comm: &Communicator, _rank: Rank) -> bool {
        false
    }

    /// Does all the work by messages. The last of them may be left for the link to finish, unless
    /// they use scratch memory.
    fn exchange(&self, link: &mut Link<'_>) -> impl Future<Output = Result<()>> + Send;
}

macro_rules! operations {
    ($($name:ident),*) => {
        pub(super) enum Operation {
            $($name($name),)*
        }

        impl Algorithm for Operation {
            #[inline]
            fn describe(&self, comm: &Communicator) -> Call {
                match self { $(Self::$name(it) => it.describe(comm),)* }
            }

            #[inline]
            fn post(&self, comm: &Communicator, slot: Slot<'_>) {
                match self { $(Self::$name(it) => it.post(comm, slot),)* }
            }

            #[inline]
            fn collect(&self, comm: &Communicator, call: Fingerprint, posts: &Posts<'_>) -> Result<()> {
                match self { $(Self::$name(it) => it.collect(comm, call, posts),)* }
            }

            fn begins_with_next(&self, comm: &Communicator, rank: Rank) -> bool {
                match self { $(Self::$name(it) => it.begins_with_next(comm, rank),)* }
            }

            async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
                match self { $(Self::$name(it) => it.exchange(link).await,)* }
            }
        }
    };
}

operations!(Barrier, Broadcast, Gather, Scatter, AllGather, AllToAll, Reduce, Bystander, Neighbors);
