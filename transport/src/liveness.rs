//! Whether a process of the job still lives, told by its lock on one byte of the job's memory.
//!
//! Unlike a process id, that holds across pid namespaces and is never reused. The locks are
//! POSIX's classic ones, which a forked child does not inherit. So a process that holds one
//! must not close a second descriptor of the memory, which would release it.

use std::fs::File;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::MAX_RANKS;

/// The byte of the process that made the memory. A rank's is the number of its slot.
pub(crate) const LAUNCHER: usize = MAX_RANKS;

fn lock(kind: i32, byte: usize) -> libc::flock {
    let (l_type, l_whence) = (kind as i16, libc::SEEK_SET as i16);
    libc::flock { l_type, l_whence, l_start: byte as i64, l_len: 1, l_pid: 0 }
}

pub(crate) fn hold(memory: &File, byte: usize) -> nix::Result<()> {
    fcntl(memory, FcntlArg::F_SETLK(&lock(libc::F_WRLCK, byte))).map(drop)
}

/// Whether it is certain that no other process holds the byte.
pub(crate) fn has_ended(memory: &File, byte: usize) -> bool {
    let mut found = lock(libc::F_RDLCK, byte);
    fcntl(memory, FcntlArg::F_GETLK(&mut found)).is_ok() && found.l_type == libc::F_UNLCK as i16
}

pub(crate) fn await_end(memory: &File, byte: usize) -> nix::Result<()> {
    loop {
        match fcntl(memory, FcntlArg::F_SETLKW(&lock(libc::F_RDLCK, byte))) {
            Err(Errno::EINTR) => {}
            outcome => return outcome.map(drop),
        }
    }
}
