//! `MPI_Win`.

use crate::errors::{HandlerCell, HasHandler};
use crate::handle::kind;
use crate::prelude::*;

pub struct Win {
    handler: HandlerCell,
    attributes: Attributes,
    name: Lock<String>,
}

impl Kind for Win {
    kind!(Win, "window", WIN_NULL, Win);
}

impl HasHandler for Win {
    fn handler(&self) -> &HandlerCell {
        &self.handler
    }
}

impl HasAttributes for Win {
    const PREDEFINED_KEYS: &[Constant] =
        &[mpi::WIN_BASE, mpi::WIN_SIZE, mpi::WIN_DISP_UNIT, mpi::WIN_CREATE_FLAVOR, mpi::WIN_MODEL];

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl HasName for Win {
    fn object_name(&self) -> String {
        self.name.lock().clone()
    }

    fn set_object_name(&self, name: String) {
        *self.name.lock() = name;
    }
}
