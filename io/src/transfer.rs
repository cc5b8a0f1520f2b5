//! One rank's read or write once its place in the file is settled.

use std::ops::Range;
use std::sync::Arc;

use transom_comm::check::Site;
use transom_datatype::Buffer;

use crate::hints::Hints;
use crate::storage::Direction;
use crate::view::{Region, View};

/// A buffer of this size would not stay in the caches, so a read need not pass through them.
const VAST: usize = 16 << 20;

/// How a call moves its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Independent,
    /// The call is collective, but each rank accesses the file itself.
    Bypass,
    TwoPhase,
}

/// It holds all that the call depends on, so that it can run on another thread.
pub(crate) struct FileTransfer {
    pub direction: Direction,
    pub buffer: Buffer,
    pub view: Arc<View>,
    /// Checked against the view.
    pub positions: Range<usize>,
    pub hints: Hints,
    pub is_atomic: bool,
    /// Under `--check`, the call of a collective write.
    pub site: Option<Site>,
}

impl FileTransfer {
    pub fn region(&self) -> Region<'_> {
        self.view.region(self.positions.clone())
    }

    pub fn is_vast(&self) -> bool {
        self.positions.len() >= VAST
    }

    /// Whether the hints want aggregators to go around the page cache.
    pub fn is_direct(&self) -> bool {
        self.hints.collective.direct[self.direction as usize].unwrap_or(false)
    }
}
