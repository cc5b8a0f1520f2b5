//! Passes a host's memory from its first rank to the others, over an abstract Unix socket.
//!
//! Unlike `/proc/PID/fd`, that works between containers with their own user and pid namespaces.
//! In return each rank says which CPUs it may use.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sendmsg,
};
use nix::unistd::geteuid;
use zerocopy::IntoBytes;

use crate::cpus;

/// A random name.
pub(super) type Name = [u8; 16];

fn address(name: Name) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("transom-{}", hex::encode(name)))
}

fn uninterrupted<T, E: Into<io::Error>>(mut call: impl FnMut() -> Result<T, E>) -> io::Result<T> {
    loop {
        match call().map_err(Into::into) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

pub(super) fn listen(name: Name) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(name)?)
}

/// Gives `memory` to so many `ranks`, and counts the CPUs that any of them or this one may use.
pub(super) fn serve(listener: &UnixListener, memory: &File, ranks: usize) -> io::Result<usize> {
    let (mut union, mut served) = (BTreeSet::from_iter(cpus::allowed()?), 0);
    while served < ranks {
        let (mut rank, _) = listener.accept()?;
        // Any user of the host can call an abstract socket.
        if getsockopt(&rank, PeerCredentials)?.uid() != geteuid().as_raw() {
            continue;
        }
        let mut cpus = Vec::new();
        rank.read_to_end(&mut cpus)?;
        union.extend(cpus.as_chunks().0.iter().copied().map(usize::from_ne_bytes));
        let descriptors = [memory.as_raw_fd()];
        let (byte, rights) = ([IoSlice::new(&[0])], [ControlMessage::ScmRights(&descriptors)]);
        let flags = MsgFlags::MSG_NOSIGNAL;
        uninterrupted(|| sendmsg::<()>(rank.as_raw_fd(), &byte, &rights, flags, None))?;
        served += 1;
    }
    Ok(union.len())
}

pub(super) fn fetch(name: Name) -> io::Result<File> {
    let mut first = uninterrupted(|| UnixStream::connect_addr(&address(name)?))?;
    first.write_all(cpus::allowed()?.as_bytes())?;
    first.shutdown(Shutdown::Write)?;
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let rights = uninterrupted(|| {
        let (mut parts, flags) = ([IoSliceMut::new(&mut byte)], MsgFlags::MSG_CMSG_CLOEXEC);
        let message = recvmsg::<()>(first.as_raw_fd(), &mut parts, Some(&mut space), flags)?;
        // The kernel cuts the message short if this process has no descriptor left.
        message.cmsgs().map(|mut all| all.next()).map_err(|_| nix::Error::EMFILE)
    })?;
    match rights {
        Some(ControlMessageOwned::ScmRights(descriptors)) if !descriptors.is_empty() => {
            // SAFETY: the kernel has just opened it for this process.
            Ok(unsafe { File::from_raw_fd(descriptors[0]) })
        }
        _ => Err(io::Error::other("it has ended, or belongs to another user")),
    }
}
