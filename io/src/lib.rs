//! Parallel file I/O for Transom (MPI 5.0, chapter 14).
//!
//! A call on a [`File`] becomes a transfer: a buffer, and the region of the file that the
//! [`View`] gives it. One rank runs that alone, or all ranks run theirs in two phases. Both ways
//! end in a queue of reads or writes on io_uring or plain system calls.
//!
//! No way ever writes a byte that the program did not ask to write, and a blocking write returns
//! only when the kernel has all its data.

#![deny(unsafe_code)]

mod access;
mod agreement;
mod collective;
mod control;
mod data;
mod file;
mod hints;
mod independent;
#[allow(unsafe_code)]
mod memory;
mod mode;
mod opening;
mod overlaps;
mod placement;
mod read_ahead;
mod report;
mod representation;
mod storage;
mod transfer;
mod two_phase;
mod view;
mod worker;

pub use access::{Access, Position, Whence};
pub use file::File;
pub use hints::{check_hint, parse_size};
pub use mode::Mode;
pub use representation::{Converter, Representation};
pub use storage::{Direction, FileSystem, check_ring, class_of, faults};
pub use view::View;
