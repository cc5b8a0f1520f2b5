//! `transom bench`: what Transom does, beside what the machine does with no MPI in the way.
//!
//! Every figure is measured in turn with its floor, and the median ratio counts.
//! The programs in `c/` do the same through the C API.

pub mod floors;
pub mod measure;

use std::error::Error;

/// Whatever stops a benchmark.
pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
