//! Contexts (section 7.1.2), which keep the messages of different communicators apart.
//!
//! A context is 64 bits that need no agreement and are never handed back: a hash of its
//! maker's name with a counter, or of something that all members know.

use transom_transport::digest::{Encode, SipHasher13, digest};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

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

impl Encode for Context {
    fn encode(&self, into: &mut SipHasher13) {
        self.0.encode(into);
    }
}

impl Context {
    pub(crate) const WORLD: Self = Self(0);
    pub(crate) const SOLO: Self = Self(1 << 2);

    /// The context that every process gets for this name. Two names collide once in 2⁶².
    pub fn named(name: impl Encode) -> Self {
        Self(digest(name) & !COLLECTIVE | NAMED)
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
