//! `MPI_Session`.

use crate::errors::{HandlerCell, HasHandler};
use crate::handle::kind;
use crate::prelude::*;

pub struct Session {
    pub handler: HandlerCell,
    pub send_buffer: SendBuffer,
    /// The hints in use.
    pub info: Info,
}

impl Kind for Session {
    kind!(Session, "session", SESSION_NULL, Session);
}

impl HasHandler for Session {
    fn handler(&self) -> &HandlerCell {
        &self.handler
    }
}

impl HasSendBuffer for Session {
    fn send_buffer(&self) -> &SendBuffer {
        &self.send_buffer
    }
}
