//! `MPI_File`.

use crate::errors::{HandlerCell, HasHandler};
use crate::handle::kind;
use crate::prelude::*;

pub struct File {
    handler: HandlerCell,
}

/// The handler of `MPI_FILE_NULL`, which new files inherit.
static NULL_HANDLER: HandlerCell = HandlerCell::new();

impl File {
    pub fn new() -> File {
        File { handler: NULL_HANDLER.clone() }
    }
}

impl Kind for File {
    kind!(File, "file", FILE_NULL, File);
    const IS_POINTER: bool = true;
}

impl HasHandler for File {
    const DEFAULT_HANDLER: Constant = mpi::ERRORS_RETURN;

    fn handler(&self) -> &HandlerCell {
        &self.handler
    }

    fn null_handler() -> Option<&'static HandlerCell> {
        Some(&NULL_HANDLER)
    }
}
