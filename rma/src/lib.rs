//! One-sided communication for Transom (MPI 5.0, chapter 12).
//!
//! Each host keeps a window's locks and counters in shared memory, so its ranks synchronise without
//! the target's help. Data takes one of three [routes](route), and a rank of another host
//! synchronises by the third. On none of them does the target's program take part.

mod conflicts;
mod control;
mod create;
mod direct;
mod epoch;
mod heap;
mod hints;
mod latch;
mod locate;
mod needs;
mod operations;
mod pace;
mod placement;
mod protocol;
mod regions;
mod remote;
mod route;
mod wait;
mod window;

pub use direct::Run;
pub use heap::{allocate_memory, free_memory};
pub use locate::Target;
pub use protocol::LockMode;
pub use window::{Flavor, Segment, Window};
