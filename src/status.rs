//! What a finished operation reports.

use transom_comm as raw;

use crate::{Element, Rank, Tag};

/// What a finished operation or a probe reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    source: Option<Rank>,
    tag: Tag,
    bytes: usize,
    is_cancelled: bool,
}

impl Status {
    /// `has_source` says whether the operation takes in a message.
    #[inline]
    pub(crate) fn from_raw(status: raw::Status, has_source: bool) -> Status {
        let source = (has_source && !status.cancelled).then_some(status.source);
        Status { source, tag: status.tag, bytes: status.bytes, is_cancelled: status.cancelled }
    }

    /// Who sent the message; `None` if the operation received none.
    pub fn source(&self) -> Option<Rank> {
        self.source
    }

    /// The message's tag.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// The bytes of data that arrived.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many whole `T` arrived.
    pub fn count<T: Element>(&self) -> usize {
        self.bytes.checked_div(T::datatype().size()).unwrap_or(0)
    }

    /// Whether the operation was [cancelled](crate::Request::cancel) before it took effect.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }
}
