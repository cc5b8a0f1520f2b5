//! Moves bytes between the processes of one host.
//!
//! A [`Job`] is one sparse memfd that every rank inherits, so it has no name
//! and nothing is left of it after a crash. A rank joins it and gets two halves:
//! the [`Host`], which any thread may use without a lock, and the [`Endpoint`],
//! which owns this rank's ends of the rings.

mod doorbell;
mod endpoint;
mod error;
mod host;
mod job;
pub mod lifeline;
mod memory;
mod observer;
mod pool;
mod ring;
mod segment;
pub mod settings;
mod single_copy;
mod sync;

pub use doorbell::{Doorbell, Ticket};
pub use endpoint::{Endpoint, Header, MAX_PAYLOAD, Record};
pub use error::{Error, Result};
pub use host::Host;
pub use job::{Job, MAX_RANKS, RankState, is_launched, usable_cores};
pub use memory::{Shareable, SharedId, SharedMemory};
pub use observer::{Observed, Observer};
pub use segment::{TRANSFERS, Transfer};
pub use single_copy::Span;

/// A process, numbered across the whole job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u32);

impl Process {
    /// The process with this rank in the world communicator.
    #[inline]
    pub const fn new(index: usize) -> Self {
        Self(index as u32)
    }

    /// Its rank in the world communicator.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}
