//! A socket as the line between two leaders.

use std::io;
use std::sync::OnceLock;
use std::thread;

use transom_comm::{Error, ErrorClass, Line, Result, host, wait_until};
use transom_transport::Helper;
use transom_transport::net::Channel;

pub(crate) struct Wire(pub Channel);

fn broken(cause: io::Error) -> Error {
    Error::new(ErrorClass::Port, format_args!("the connection to the other side failed: {cause}"))
}

impl Line for Wire {
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>> {
        let (mut out, mut back) = self.0.split().map_err(broken)?;
        // Both sides send first, and neither socket may have room for all of it.
        let swap = || {
            thread::scope(|scope| {
                let sending = Helper::Port.spawn_scoped(scope, || out.send(ours))?;
                let theirs = back.receive();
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
