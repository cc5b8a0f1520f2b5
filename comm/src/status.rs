//! What a finished operation reports (section 3.2.5).

use crate::{Rank, Tag};

/// What a finished operation reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The sender of a received message.
    pub source: Rank,
    /// Its tag.
    pub tag: Tag,
    /// The packed bytes that were stored, or for a probe those that wait.
    pub bytes: usize,
    /// Whether the operation was cancelled instead.
    pub cancelled: bool,
    /// The fingerprint that the sender of a collective's message gave it.
    pub note: u32,
}

impl Status {
    /// The status of an operation that moved this many bytes and has no sender.
    pub fn of_bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }
}
