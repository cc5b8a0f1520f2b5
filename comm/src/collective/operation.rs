//! What every collective provides, and the one type that holds any of them.

use std::borrow::Cow;

use transom_datatype::Buffer;

use super::all_to_all::AllToAll;
use super::board::Posts;
use super::broadcast::{Barrier, Broadcast};
use super::fingerprint::Fingerprint;
use super::gather::{AllGather, Gather};
use super::link::Link;
use super::neighbor::Neighbors;
use super::reduce::{Bystander, Reduce};
use super::scatter::Scatter;
use crate::{Communicator, Error, Result};

/// What the ranks must agree on in one operation.
pub(super) struct Call {
    pub fingerprint: Fingerprint,
    /// The byte count that must be the same on every rank.
    pub bytes: usize,
    /// The most that any rank would post, if the board can serve this operation.
    pub posted_bytes: Option<usize>,
    /// A contradiction in this rank's own arguments. It takes part anyway, so that the others learn of it.
    pub fault: Option<Error>,
}

impl Call {
    /// A call in which each rank posts at most `bytes`.
    #[inline]
    pub fn new(fingerprint: Fingerprint, bytes: usize) -> Self {
        Call { fingerprint, bytes, posted_bytes: Some(bytes), fault: None }
    }

    /// A call in which only each pair of ranks knows what passes between them.
    pub fn irregular(fingerprint: Fingerprint) -> Self {
        Call { fingerprint, bytes: 0, posted_bytes: None, fault: None }
    }
}

/// A collective with its arguments.
pub(super) trait Algorithm: Sync {
    fn describe(&self, comm: &Communicator) -> Call;

    /// What this rank puts on the board, when everybody's data fits there.
    fn post(&self, _comm: &Communicator) -> Option<Cow<'_, Buffer>> {
        None
    }

    /// Takes this rank's result from what everybody has posted.
    fn collect(&self, _comm: &Communicator, _posts: &Posts<'_>) -> Result<()> {
        Ok(())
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
            fn post(&self, comm: &Communicator) -> Option<Cow<'_, Buffer>> {
                match self { $(Self::$name(it) => it.post(comm),)* }
            }

            #[inline]
            fn collect(&self, comm: &Communicator, posts: &Posts<'_>) -> Result<()> {
                match self { $(Self::$name(it) => it.collect(comm, posts),)* }
            }

            async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
                match self { $(Self::$name(it) => it.exchange(link).await,)* }
            }
        }
    };
}

operations!(Barrier, Broadcast, Gather, Scatter, AllGather, AllToAll, Reduce, Bystander, Neighbors);
