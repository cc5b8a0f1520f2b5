//! Dynamic processes for Transom (MPI 5.0, sections 11.7 to 11.10).
//!
//! Every way to meet another job ends in one: the two leaders get a socket, over which they
//! introduce their groups. Jobs share no memory, so they then talk by sockets, as hosts do.

mod line;
mod names;
mod port;
mod spawn;

use std::os::fd::BorrowedFd;

pub use names::{look_up, publish, unpublish};
pub use port::{accept, close_port, connect, open_port};
pub use spawn::{parent, program, spawn};
use transom_comm::{Communicator, Error, ErrorClass, Result, host, solo};
pub use transom_launch::Program;
use transom_transport::net::Channel;

/// Joins this process to the one at the other end of a connected socket, which does the same.
pub fn join(socket: BorrowedFd<'_>) -> Result<Communicator> {
    let refuse =
        |cause| Error::new(ErrorClass::Arg, format_args!("the socket is unusable: {cause}"));
    let socket = socket2::Socket::from(socket.try_clone_to_owned().map_err(refuse)?);
    socket.peer_addr().map_err(refuse)?;
    solo().connect_through(0, || Ok(line::Wire(Channel::clear(socket))))
}

/// Waits for all of `communicator`, after which its other jobs may end or fail by themselves.
pub fn disconnect(communicator: &Communicator) -> Result<()> {
    communicator.synchronize()?;
    let groups = [communicator.group(), communicator.peers()];
    groups.iter().flat_map(|group| group.processes()).for_each(|&other| host().part_from(other));
    Ok(())
}
