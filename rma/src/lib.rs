//! One-sided communication for Transom (MPI 5.0, chapter 12).
//!
//! Every window keeps its locks and counters in shared memory, so synchronising never needs the
//! target's help. Only the route of the data varies:
//!
//! | The target's memory | Route |
//! | --- | --- |
//! | Allocated by the window or by [`allocate_memory`], or this rank's own | Loads and stores |
//! | Private, in long runs or a few short ones | `process_vm_writev` and `readv` |
//! | Private, otherwise or where those are refused | Commands for the target's service thread |
//! | On another host, or in another job | The same commands, in messages |

mod conflicts;
mod control;
mod create;
mod direct;
mod epoch;
mod far;
mod heap;
mod hints;
mod latch;
mod locate;
mod needs;
mod operations;
mod pace;
mod protocol;
mod regions;
mod remote;
mod wait;
mod window;

pub use direct::Run;
pub use heap::{allocate_memory, free_memory};
pub use locate::Target;
pub use protocol::LockMode;
pub use window::{Flavor, Segment, Window};
