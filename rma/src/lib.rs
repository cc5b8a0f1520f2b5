//! One-sided communication for Transom (MPI 5.0, chapter 12).
//!
//! Each host keeps a window's locks and counters in shared memory, so its ranks synchronise without
//! the target's help. Data takes one of four [routes](route), and a rank of another host
//! synchronises by the last. On none of them does the target's program take part.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod check;
#[allow(unsafe_code)]
mod control;
#[allow(unsafe_code)]
mod create;
#[allow(unsafe_code)]
mod direct;
mod epoch;
mod heap;
mod hints;
#[allow(unsafe_code)]
mod latch;
mod locate;
mod needs;
mod notification;
#[allow(unsafe_code)]
mod operations;
mod pace;
#[allow(unsafe_code)]
mod peers;
mod placement;
mod protocol;
#[allow(unsafe_code)]
mod regions;
#[allow(unsafe_code)]
mod remote;
mod route;
mod wait;
#[allow(unsafe_code)]
mod window;

pub use check::Assertions;
pub use direct::Run;
pub use heap::{allocate_memory, free_memory};
pub use locate::Target;
pub use notification::MOST_COUNTERS;
pub use protocol::LockMode;
pub use window::{Flavor, Segment, Window};
