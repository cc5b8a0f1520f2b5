//! Moves bytes between processes: through shared memory on one host, and otherwise by [`net`] or
//! [`libfabric`].
//!
//! A [`Job`] is one sparse memfd that every rank inherits, so it has no name
//! and nothing is left of it after a crash. A rank [`join`]s it and gets two halves:
//! the [`Host`], which any thread may use without a lock, and the [`Endpoint`],
//! which owns this rank's ends of the rings.

mod attention;
mod contact;
pub mod cpus;
mod deaths;
pub mod digest;
mod doorbell;
mod endpoint;
mod error;
mod extents;
mod fabric;
mod host;
mod job;
mod layout;
pub mod libfabric;
mod library;
mod life_cycle;
pub mod lifeline;
mod liveness;
mod lock;
mod loss;
mod memory;
mod monitor;
pub mod net;
mod news;
mod observer;
mod peers;
mod pool;
mod prefetch;
mod rdma;
mod ring;
mod roster;
mod segment;
pub mod settings;
mod single_copy;
pub mod spin;
mod startup;
mod sync;
mod threads;

pub use contact::Contact;
pub use cpus::usable_cores;
pub use doorbell::{Doorbell, Ticket};
pub use endpoint::{Endpoint, Header, MAX_PAYLOAD, ONE_LINE, Record};
pub use error::{Error, Result};
pub use fabric::{Capabilities, SourceRun, Urgency};
pub use host::Host;
pub use job::{Job, MAX_RANKS};
pub use layout::Layout;
pub use life_cycle::{LifeCycle, RankState};
pub use lock::{Guard, Lock};
pub use loss::Loss;
pub use memory::{Shareable, SharedId, SharedMemory};
pub use observer::{Observed, Observer};
pub use peers::{Card, Name};
pub use prefetch::prepare_to_write;
pub use rdma::{Access, Direction, Region, Remote, STAGED_BELOW, Transfer};
pub use roster::{Identity, WrappedIdentity};
pub use segment::{CopyCounters, SHARED_COPIES};
pub use single_copy::Span;
pub use startup::{is_launched, join};
pub use threads::{Helper, locked};

/// A process, as this host numbers it. See [`Host::rank_of`] and [`Host::name_of`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u32);

impl Process {
    /// The process with this number.
    #[inline]
    pub const fn new(index: usize) -> Self {
        Self(index as u32)
    }

    /// Its number.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}
