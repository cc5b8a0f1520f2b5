//! Contexts (section 7.1.2), which keep the messages of different communicators apart.
//!
//! A context is 64 bits that need no agreement and are never handed back: a hash of its
//! maker's name with a counter, or of something that all members know.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::host;

/// Set in the twin of a context that carries its collectives.
const COLLECTIVE: u64 = 1;
/// Set in hashed contexts, so that they never meet the predefined ones.
const NAMED: u64 = 2;

/// The identity of a communicator, the same at all its members.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct Context(pub u64);

impl Context {
    pub(crate) const WORLD: Self = Self(0);
    pub(crate) const SOLO: Self = Self(1 << 2);

    /// A context that no other call, in any process, returns.
    pub fn fresh() -> Self {
        static COUNTER: AtomicU64 = AtomicU64::new(0);
        Self::named((host().name_of(host().me()), COUNTER.fetch_add(1, Relaxed)))
    }

    /// The context that every process gets for this name. Two names collide once in 2⁶².
    pub fn named(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish() & !COLLECTIVE | NAMED)
    }

    pub(crate) fn is_collective(self) -> bool {
        self.0 & COLLECTIVE != 0
    }

    pub(crate) fn for_messages(self) -> Self {
        Self(self.0 & !COLLECTIVE)
    }

    pub(crate) fn collective(self) -> Self {
        Self(self.0 | COLLECTIVE)
    }
}
