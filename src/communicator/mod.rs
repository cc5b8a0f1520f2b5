//! Communicators, with one file for each family of their methods.

mod attributes;
mod collective;
mod construct;
mod dynamic;
mod envelope;
mod faults;
mod partitioned;
mod point_to_point;
mod quick;
mod topology;
mod transfer;
mod values;

use std::fmt;
use std::sync::Arc;

pub use attributes::Attribute;
pub use dynamic::Port;
pub use envelope::{Any, Peer, SourcePattern, TagPattern};
pub use faults::Agreement;
pub use partitioned::{Arrivals, Partition, PartitionedReceive, PartitionedSend};
pub use point_to_point::Message;
use transom_comm as raw;

use crate::form::{self, Blocking, Nonblocking, Scoped};
use crate::{Group, Info, Rank, Scope, Similarity};

/// A group of ranks with messages of its own.
///
/// Its operations block. [`nonblocking`](Self::nonblocking), [`within`](Self::within) and
/// [`persistent`](Self::persistent) give the same communicator in another [`form`], with the same methods.
///
/// Clones are the same communicator, which ends with the last of them; any thread may use it.
#[derive(Clone)]
pub struct Communicator<F = Blocking> {
    shared: Arc<Shared>,
    form: F,
}

struct Shared {
    raw: raw::Communicator,
    attributes: attributes::Attributes,
}

impl Communicator {
    pub(crate) fn from_raw(raw: raw::Communicator) -> Self {
        Communicator {
            shared: Arc::new(Shared { raw, attributes: Default::default() }),
            form: Blocking,
        }
    }
}

impl<F> Communicator<F> {
    #[inline]
    pub(crate) fn raw(&self) -> &raw::Communicator {
        &self.shared.raw
    }

    fn in_form<G>(&self, form: G) -> Communicator<G> {
        Communicator { shared: self.shared.clone(), form }
    }

    /// This communicator, with operations that own their buffers and return a [`Request`](crate::Request).
    pub fn nonblocking(&self) -> Communicator<Nonblocking> {
        self.in_form(Nonblocking)
    }

    /// This communicator, with operations that may borrow their buffers, return a
    /// [`Request`](crate::Request), and finish before the [`scope`](crate::scope) ends.
    pub fn within<'scope>(&self, scope: &'scope Scope<'scope, '_>) -> Communicator<Scoped<'scope>> {
        self.in_form(scope.form())
    }

    /// This communicator, with operations that return a [`Persistent`](crate::Persistent).
    pub fn persistent(&self) -> Communicator<form::Persistent> {
        self.in_form(form::Persistent)
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.raw().rank()
    }

    /// The number of ranks; in an intercommunicator, those on this side.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw().size()
    }

    /// Its ranks; in an intercommunicator, those on this side.
    pub fn group(&self) -> Group {
        Group(self.raw().group().clone())
    }

    /// The other side of an intercommunicator.
    pub fn remote_group(&self) -> Option<Group> {
        self.raw().remote_group().cloned().map(Group)
    }

    /// Whether both are the same communicator, or have the same ranks.
    pub fn compare<G>(&self, other: &Communicator<G>) -> Similarity {
        self.raw().compare(other.raw())
    }

    /// The name that this process has given it.
    pub fn name(&self) -> String {
        self.raw().name()
    }

    /// Names it in this process's error messages.
    pub fn set_name(&self, name: &str) {
        self.raw().set_name(name);
    }

    /// Its hints.
    pub fn info(&self) -> Info {
        self.raw().info()
    }

    /// Adds hints, or changes their values.
    pub fn set_info(&self, info: &Info) {
        self.raw().set_info(info);
    }
}

impl<F> fmt::Debug for Communicator<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw().fmt(f)
    }
}
