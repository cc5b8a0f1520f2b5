//! How `transom status` reaches whoever can survey all hosts of a job.
//!
//! That process listens on an abstract Unix socket that is named after it, and answers its own user.

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;

use crate::{QueryKind, Question, Standing, status};

const PATIENCE: Duration = Duration::from_secs(20);

fn address_of(pid: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("transom-status-{pid}"))
}

/// This process's socket.
pub struct Desk(UnixListener);

impl Desk {
    /// Opens it.
    pub fn open() -> io::Result<Desk> {
        let listener = UnixListener::bind_addr(&address_of(std::process::id())?)?;
        listener.set_nonblocking(true).map(|()| Desk(listener))
    }

    /// Answers a caller, if there is one.
    pub fn serve(&self, survey: impl FnOnce(Question) -> Vec<Standing>) {
        let Ok((mut caller, _)) = self.0.accept() else { return };
        let user = getsockopt(&caller, PeerCredentials).map(|it| it.uid());
        if user.is_ok_and(|user| user == 0 || user == geteuid().as_raw()) {
            let text = status(&survey(Question::Ask(QueryKind::Status)));
            // A caller that has left needs no answer.
            let _ = caller
                .set_write_timeout(Some(PATIENCE))
                .and_then(|()| caller.write_all(text.as_bytes()));
        }
    }
}

/// What the desk of `pid` says, if that process has one.
pub fn ask(pid: u32) -> Option<String> {
    let mut desk = UnixStream::connect_addr(&address_of(pid).ok()?).ok()?;
    // Anybody can take a name.
    getsockopt(&desk, PeerCredentials).ok().filter(|it| it.pid() as u32 == pid)?;
    let mut text = String::new();
    desk.set_read_timeout(Some(PATIENCE)).and_then(|()| desk.read_to_string(&mut text)).ok()?;
    Some(text).filter(|it| !it.is_empty())
}
