//! The tags of the messages on a file's own communicator, between ranks of several hosts.

use transom_comm::Tag;

/// To the keeper of the shared pointer and the locks, and its two kinds of answer.
pub(crate) const QUESTION: Tag = 0;
pub(crate) const POINTER: Tag = 1;
pub(crate) const LOCK: Tag = 2;
