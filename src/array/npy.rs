//! What a program needs to know of a `.npy` file before it has an array.

use std::path::Path;

use transom_array::npy;

use crate::{Communicator, Result};

/// Collective: the shape of the array in a file, which is checked to be numeric and whole.
pub fn shape(communicator: &Communicator, path: impl AsRef<Path>) -> Result<Vec<usize>> {
    Ok(npy::header(communicator.raw(), path.as_ref())?.shape)
}

/// Collective: fails if no file can be written at `path`, which is best learnt before a long
/// computation. It changes nothing.
pub fn check_destination(communicator: &Communicator, path: impl AsRef<Path>) -> Result<()> {
    npy::check_destination(communicator.raw(), path.as_ref())
}
