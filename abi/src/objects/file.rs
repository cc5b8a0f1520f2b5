//! `MPI_File`.

use std::ops::Deref;

use crate::errors::{HandlerCell, HasHandler};
use crate::handle::kind;
use crate::prelude::*;

pub struct File {
    core: transom_io::File,
    /// The session that it derives from, or the null handle in the world model.
    pub session: Handle<Session>,
    handler: HandlerCell,
}

/// The handler of `MPI_FILE_NULL`, which new files inherit.
static NULL_HANDLER: HandlerCell = HandlerCell::new();

impl File {
    pub fn new(core: transom_io::File, session: Handle<Session>) -> File {
        File { core, session, handler: NULL_HANDLER.clone() }
    }
}

impl Deref for File {
    type Target = transom_io::File;

    fn deref(&self) -> &transom_io::File {
        &self.core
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
