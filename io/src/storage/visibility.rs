//! Keeps hosts that have weak caches from losing or missing each other's writes.
//!
//! A file that another host may be writing goes around the page cache. If its ranks are on several
//! hosts, each write is also on the servers when its call returns, and each read that may follow
//! one asks them. That is more than the standard promises, but an aggregator's writes must look
//! like the caller's own, and HDF5 counts on a barrier alone.

use std::os::fd::{AsRawFd, IntoRawFd};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use nix::fcntl::{self, FcntlArg, OFlag, PosixFadviseAdvice};
use nix::unistd;
use transom_comm::{Result, host};

use super::Storage;
use super::faults::{SystemCall, retrying};
use super::file_system::Visibility;

/// Who else may have a file open.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Company {
    ThisHost,
    /// Other hosts of the job may open it by themselves.
    Job,
    /// Ranks of other hosts have opened it with this one.
    Ranks,
}

impl Storage {
    pub fn share_with(&mut self, company: Company) {
        if self.file_system.is_weak() && self.is_regular && self.access != OFlag::O_RDONLY {
            self.publishes = company == Company::Ranks;
            if company != Company::ThisHost {
                self.avoid_cache(true);
                self.read_ahead = Some(Default::default());
            }
        }
    }

    /// A file system that refuses this, at once or for want of alignment, gets cached writes that
    /// are synced as each call ends.
    pub(super) fn avoid_cache(&self, avoids: bool) {
        let flags = if avoids { OFlag::O_DIRECT } else { OFlag::empty() };
        let is_set = fcntl::fcntl(&self.fd, FcntlArg::F_SETFL(flags)).is_ok();
        self.avoids_cache.store(avoids && is_set, Relaxed);
    }

    /// Ends a call that has written.
    pub(super) fn publish(&self) -> Result<()> {
        match self.file_system.visibility {
            _ if !self.publishes => Ok(()),
            Visibility::Direct if self.avoids_cache.load(Relaxed) => Ok(()),
            Visibility::Close => self.close_copy().map_err(|errno| self.failure("write", errno)),
            _ => self.sync_now(),
        }
    }

    /// Outdates what any rank of this host has read ahead.
    pub(super) fn note_change(&self) {
        if self.file_system.is_weak() {
            host().add_news();
        }
    }

    /// Begins a call that will read.
    pub fn refresh(&self) -> Result<()> {
        match self.file_system.visibility {
            _ if !self.publishes => Ok(()),
            _ if !self.avoids_cache.load(Relaxed) => self.forget_pages(),
            Visibility::Direct => Ok(()),
            Visibility::Close => self.close_copy().map_err(|errno| self.failure("read", errno)),
            _ => self.size().map(drop),
        }
    }

    /// Drops what this host knows of the file, so that a read sees what others have written.
    pub fn forget_cached(&self) -> Result<()> {
        self.note_change();
        self.forget_pages()
    }

    fn forget_pages(&self) -> Result<()> {
        if !self.file_system.is_weak() {
            return Ok(());
        }
        if self.file_system.visibility == Visibility::Close {
            self.close_copy().map_err(|errno| self.failure("sync", errno))?;
        }
        let _ = fcntl::posix_fadvise(&self.fd, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
        self.size().map(drop)
    }

    /// Does what closing does, but leaves our descriptor valid.
    pub(super) fn close_copy(&self) -> nix::Result<()> {
        retrying(SystemCall::Close, || unistd::close(unistd::dup(&self.fd)?.into_raw_fd()))
    }
}

/// The size of a file as its server has it. A plain `stat` may answer from the cache for a minute.
pub(super) fn fresh_size(file: &impl AsRawFd) -> nix::Result<i64> {
    let flags = libc::AT_EMPTY_PATH | libc::AT_STATX_FORCE_SYNC;
    // SAFETY: the name ends in a zero, and zeros are a valid `statx` for the kernel to fill.
    unsafe {
        let mut found: libc::statx = std::mem::zeroed();
        let status =
            libc::statx(file.as_raw_fd(), c"".as_ptr(), flags, libc::STATX_SIZE, &raw mut found);
        Errno::result(status).map(|_| found.stx_size as i64)
    }
}

/// Makes this host forget that names on the way to `path` did not exist: NFS believes that until
/// it sees that their folder has changed.
pub(crate) fn refresh_names(path: &Path) {
    let folders = Vec::from_iter(path.ancestors().skip(1));
    for folder in folders.into_iter().rev() {
        let (folder, flags) = (Path::new(".").join(folder), OFlag::O_PATH | OFlag::O_CLOEXEC);
        let _ = fcntl::open(&folder, flags, nix::sys::stat::Mode::empty())
            .and_then(|folder| fresh_size(&folder));
    }
}
