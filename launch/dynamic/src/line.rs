//! A socket as the line between two leaders.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::thread;

use socket2::Socket;
use transom_comm::{Error, ErrorClass, Line, Result, host, wait_until};
use transom_transport::Helper;
use transom_transport::net::send_all;

pub(crate) struct Wire(Socket);

fn broken(cause: io::Error) -> Error {
    Error::new(ErrorClass::Port, format_args!("the connection to the other side failed: {cause}"))
}

impl Wire {
    pub fn new(socket: Socket) -> Result<Wire> {
        socket.set_nonblocking(false).map(|()| Wire(socket)).map_err(broken)
    }

    fn receive(&self) -> io::Result<Vec<u8>> {
        let (mut len, mut bytes) = ([0; 4], Vec::new());
        (&self.0).read_exact(&mut len)?;
        let len = u32::from_le_bytes(len).into();
        let read = (&self.0).take(len).read_to_end(&mut bytes)?;
        if read as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Line for Wire {
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>> {
        let message = [&(ours.len() as u32).to_le_bytes(), ours].concat();
        // Both sides send first, and neither socket may have room for all of it.
        let swap = || {
            thread::scope(|scope| {
                let sending = Helper::Port.spawn_scoped(scope, || send_all(&self.0, &message))?;
                let theirs = self.receive();
                sending.join().expect("sending does not panic").and(theirs)
            })
        };
        with_progress(swap).map_err(broken)
    }
}

/// Runs `work`, which blocks in the kernel, while this process's messages go on.
pub(crate) fn with_progress<T: Send + Sync>(
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let outcome = OnceLock::new();
    thread::scope(|scope| {
        Helper::Port.spawn_scoped(scope, || {
            outcome.get_or_init(work);
            host().doorbell().ring();
        })?;
        wait_until(|| outcome.get().is_some());
        io::Result::Ok(())
    })?;
    outcome.into_inner().expect("the wait ended with an outcome")
}
