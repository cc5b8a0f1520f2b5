//! Collective operations (MPI 5.0, chapter 6 and section 8.6).
//!
//! Each call checks its arguments and returns a [`Plan`], which runs in any of the three forms:
//! blocking, nonblocking or persistent. Every algorithm is one `async fn` over a `Link`.
//! Calls on a communicator that is used often first meet on a `Board` in shared memory, which is
//! all that small ones need. Nonblocking ones get there through a `Lane`.
//!
//! Ranks choose an algorithm from values that they must share (the number of ranks and of bytes),
//! never from a local layout. Whatever they exchange carries a `Fingerprint` of the call.

mod all_to_all;
mod arguments;
mod board;
mod broadcast;
mod fingerprint;
mod gather;
mod lane;
mod link;
mod neighbor;
mod operation;
mod plan;
mod posts;
mod reduce;
mod scatter;
#[cfg(test)]
mod simulation;
mod steps;
mod types;
mod values;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use arguments::{Blocks, Root};
pub use fingerprint::Errand;
pub(crate) use fingerprint::Purpose;
pub(crate) use lane::Lane;
pub use plan::{Persistent, Plan};
pub(crate) use steps::Steps;
pub use values::Plain;

/// What a communicator keeps between collectives.
#[derive(Default)]
pub struct State {
    board: board::Lazy<board::Board>,
    lane: board::Lazy<Arc<Lane>>,
    constructors: AtomicU64,
}

impl State {
    pub(crate) fn abandon_boards(&self) {
        let lanes = self.lane.ready().and_then(|lane| lane.board());
        self.board.ready().into_iter().chain(lanes).for_each(board::Board::abandon);
    }

    /// Counts a call that makes new communicators from this one. Every rank gets the same number.
    pub(crate) fn count_constructor(&self) -> u64 {
        self.constructors.fetch_add(1, Relaxed)
    }
}
