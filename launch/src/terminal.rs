//! Stands between ranks and the user's terminal.
//!
//! Ranks are outside the terminal's foreground process group, so they may not
//! read it: the launcher relays what is typed. They write to pseudo-terminals,
//! so that they flush each line, and draw progress, as they would alone.

use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, read, tcgetpgrp};

/// Opens a pseudo-terminal of the size of `model`: the end to read, and the end for a rank.
pub(crate) fn open_like(model: BorrowedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let slave = (File::options().read(true).write(true).custom_flags(libc::O_NOCTTY))
        .open(ptsname_r(&master)?)?;
    // The real terminal translates newlines; doing it here too would double the returns.
    let mut modes = tcgetattr(&slave)?;
    modes.output_flags.remove(OutputFlags::OPOST);
    tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: both requests take a pointer to a `winsize`, which outlives them.
    unsafe {
        if libc::ioctl(model.as_raw_fd(), libc::TIOCGWINSZ, &mut size) == 0 {
            libc::ioctl(slave.as_raw_fd(), libc::TIOCSWINSZ, &size);
        }
    }
    Ok((master.into(), slave.into()))
}

/// Carries typed input to rank 0.
pub(crate) struct Relay {
    terminal: io::Stdin,
    rank: PipeWriter,
    pending: Vec<u8>,
}

impl Relay {
    /// The relay, and the end of it that the rank reads.
    pub(crate) fn new() -> io::Result<(Relay, OwnedFd)> {
        let (reader, rank) = io::pipe()?;
        fcntl(&rank, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Relay { terminal: io::stdin(), rank, pending: Vec::new() }, reader.into()))
    }

    /// What to wait for. In the background that is nothing, since a read would stop the launcher.
    pub(crate) fn interest(&self) -> Option<PollFd<'_>> {
        if !self.pending.is_empty() {
            return Some(PollFd::new(self.rank.as_fd(), PollFlags::POLLOUT));
        }
        let in_background = tcgetpgrp(&self.terminal).is_ok_and(|group| group != getpgrp());
        (!in_background).then(|| PollFd::new(self.terminal.as_fd(), PollFlags::POLLIN))
    }

    /// Moves what is ready, and returns false once either end has closed.
    pub(crate) fn advance(&mut self) -> bool {
        if self.pending.is_empty() {
            let mut typed = [0; 4096];
            match read(&self.terminal, &mut typed) {
                Err(Errno::EINTR | Errno::EAGAIN) => return true,
                Ok(0) | Err(_) => return false,
                Ok(len) => self.pending.extend(&typed[..len]),
            }
        }
        match self.rank.write(&self.pending) {
            Ok(len) => drop(self.pending.drain(..len)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return false,
        }
        true
    }
}
