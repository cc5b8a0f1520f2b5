//! One process's descriptors of a file, and every system call on them.
//!
//! Nothing here knows about ranks. Each failure comes back with its class and the path.

#[allow(unsafe_code)]
mod bounce;
mod errors;
pub mod faults;
mod names;
#[allow(unsafe_code)]
mod operation;
#[allow(unsafe_code)]
mod queue;
#[allow(unsafe_code)]
mod ring;
#[allow(unsafe_code)]
mod scatter;
#[allow(unsafe_code)]
mod write_back;

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use nix::errno::Errno;
use nix::fcntl::{self, FallocateFlags, OFlag, PosixFadviseAdvice};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{self, FileStat, Mode, SFlag};
use nix::sys::statfs::{
    BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, FsType, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,
    XFS_SUPER_MAGIC, fstatfs,
};
use nix::unistd;
use transom_comm::{Error, Result};
use transom_transport::locked;

pub(crate) use self::bounce::BounceBuffer;
pub use self::errors::class_of;
use self::errors::failure;
use self::faults::{SystemCall, retrying};
pub(crate) use self::names::{Entry, remove, resolve};
pub(crate) use self::operation::Operation;
pub(crate) use self::queue::Queue;
use self::ring::Ring;
use self::write_back::WriteBack;
use crate::memory::{Bytes, zeroes};
use crate::report::{Phase, Report};

/// The unit of the page cache, which also suits `O_DIRECT` on every common device.
pub(crate) fn page_size() -> usize {
    static SIZE: LazyLock<Option<libc::c_long>> =
        LazyLock::new(|| unistd::sysconf(unistd::SysconfVar::PAGE_SIZE).ok().flatten());
    SIZE.unwrap_or(64 << 10) as usize
}

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file to memory.
    Read,
    /// From memory to the file.
    Write,
}

impl Direction {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Direction::Read => "read",
            Direction::Write => "write",
        }
    }
}

/// How reads and writes reach the kernel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backend {
    /// A ring where it overlaps other work and the kernel allows one, else system calls.
    Automatic,
    Uring,
    Sync,
}

/// Checks that the kernel gives this thread a ring.
pub fn check_ring() -> nix::Result<()> {
    Ring::take().map(Ring::put_back)
}

const CREATED: u8 = 1;
const WRITTEN: u8 = 2;

pub(crate) struct Storage {
    pub path: PathBuf,
    pub backend: Backend,
    pub report: Report,
    /// The device and inode.
    pub identity: [u64; 2],
    /// The file system's block size.
    pub io_unit: usize,
    is_regular: bool,
    access: OFlag,
    fd: Arc<OwnedFd>,
    /// Opened at first use; `None` where the file system has no direct I/O.
    direct: OnceLock<Option<OwnedFd>>,
    /// Likewise, one that can be mapped for writing.
    mappable: OnceLock<Option<OwnedFd>>,
    /// What has happened since the last sync: nothing, [`CREATED`] or [`WRITTEN`].
    changes: AtomicU8,
    write_back: Mutex<WriteBack>,
    /// The kernel reports a failed write-back once and drops the data. We go on reporting it.
    lost_data: OnceLock<Errno>,
}

impl Storage {
    pub fn open(path: &Path, flags: OFlag, permissions: u32, backend: Backend) -> Result<Storage> {
        let fail = |errno| failure("open", path, errno);
        // Opening a pipe would wait for its other end.
        if stat::stat(path).is_ok_and(|found| kind_of(&found) == SFlag::S_IFIFO) {
            return Err(fail(Errno::ESPIPE));
        }
        let permissions = Mode::from_bits_truncate(permissions);
        let open = || fcntl::open(path, flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, permissions);
        let fd = retrying(SystemCall::Open, open).map_err(fail)?;
        let found = retrying(SystemCall::Stat, || stat::fstat(&fd)).map_err(fail)?;
        if kind_of(&found) == SFlag::S_IFDIR {
            return Err(fail(Errno::EISDIR));
        }
        let creates = flags.intersects(OFlag::O_CREAT | OFlag::O_TRUNC);
        Ok(Storage {
            path: path.to_owned(),
            backend,
            report: Report::new(),
            identity: [found.st_dev, found.st_ino],
            io_unit: found.st_blksize as usize,
            is_regular: kind_of(&found) == SFlag::S_IFREG,
            access: flags & OFlag::O_ACCMODE,
            fd: Arc::new(fd),
            direct: OnceLock::new(),
            mappable: OnceLock::new(),
            changes: AtomicU8::new(if creates { CREATED } else { 0 }),
            write_back: Mutex::default(),
            lost_data: OnceLock::new(),
        })
    }

    /// Whether operations may be direct. Opens the second descriptor that they need.
    pub fn allows_direct(&self) -> bool {
        self.direct.get_or_init(|| self.reopen(self.access | OFlag::O_DIRECT)).is_some()
    }

    /// Only on a local file system: elsewhere whole pages would travel, other hosts' bytes included.
    fn mappable(&self) -> Option<BorrowedFd<'_>> {
        let local = [
            EXT4_SUPER_MAGIC,
            XFS_SUPER_MAGIC,
            BTRFS_SUPER_MAGIC,
            TMPFS_MAGIC,
            OVERLAYFS_SUPER_MAGIC,
        ];
        let open = || self.is_on(&local).then(|| self.reopen(OFlag::O_RDWR))?;
        self.mappable.get_or_init(open).as_ref().map(AsFd::as_fd)
    }

    fn reopen(&self, flags: OFlag) -> Option<OwnedFd> {
        // This name leads to our file even after a rename or a change of directory.
        let name = format!("/proc/self/fd/{}", self.fd.as_raw_fd());
        let open = || fcntl::open(name.as_str(), flags | OFlag::O_CLOEXEC, Mode::empty());
        self.is_regular.then(|| retrying(SystemCall::Open, open).ok())?
    }

    fn descriptor(&self, is_direct: bool) -> RawFd {
        match self.direct.get() {
            Some(Some(direct)) if is_direct => direct.as_raw_fd(),
            _ => self.fd.as_raw_fd(),
        }
    }

    pub fn size(&self) -> Result<u64> {
        let size = retrying(SystemCall::Stat, || match self.is_regular {
            true => stat::fstat(&self.fd).map(|found| found.st_size),
            false => unistd::lseek(&self.fd, 0, unistd::Whence::SeekEnd),
        });
        size.map(|size| size as u64).map_err(|errno| self.failure("find the size of", errno))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.check_growth(size)?;
        retrying(SystemCall::Truncate, || unistd::ftruncate(&self.fd, size as i64))
            .map_err(|errno| self.failure("resize", errno))
    }

    /// Reserves the blocks that a large write is about to fill, where that beats allocating them
    /// page by page. Direct writes run side by side only inside the file, so for them it `grows`.
    /// A failure is left for the writes to find.
    pub fn reserve(&self, bytes: Range<u64>, grows: bool) {
        let flags =
            if grows { FallocateFlags::empty() } else { FallocateFlags::FALLOC_FL_KEEP_SIZE };
        let (offset, len) = (bytes.start as i64, (bytes.end - bytes.start) as i64);
        if self.is_on(&[EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC]) && bytes.end <= self.prepare_change() {
            let _ =
                retrying(SystemCall::Reserve, || fcntl::fallocate(&self.fd, flags, offset, len));
        }
    }

    /// Drops this host's clean copy of `bytes`, or of the whole file if that range is empty, so
    /// that a read sees what other hosts have written.
    pub fn forget_cached(&self, bytes: Range<u64>) {
        // Only whole folios go, and none is larger than this.
        const FOLIO: u64 = 2 << 20;
        let (start, end) = (bytes.start / FOLIO * FOLIO, bytes.end.next_multiple_of(FOLIO));
        let advice = PosixFadviseAdvice::POSIX_FADV_DONTNEED;
        let _ = fcntl::posix_fadvise(&self.fd, start as i64, (end - start) as i64, advice);
    }

    fn is_on(&self, file_systems: &[FsType]) -> bool {
        let found = retrying(SystemCall::Stat, || fstatfs(&self.fd));
        found.is_ok_and(|found| file_systems.contains(&found.filesystem_type()))
    }

    /// Reserves the first `size` bytes. Without `fallocate` that means writing zeros, which is
    /// safe only past the end of the file.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.check_growth(size)?;
        let allocate = || fcntl::fallocate(&self.fd, FallocateFlags::empty(), 0, size as i64);
        match if size == 0 { Ok(()) } else { retrying(SystemCall::Allocate, allocate) } {
            Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => {}
            outcome => return outcome.map_err(|errno| self.failure("reserve space for", errno)),
        }
        let mut zeros = Bytes(zeroes(1 << 20)?);
        let (buffer, mut queue) = (zeros.buffer(), Queue::new(self, Direction::Write, false));
        for offset in (self.size()?..size).step_by(buffer.len()) {
            let len = buffer.len().min((size - offset) as usize);
            queue.push(Operation::new(offset, &buffer.elements(0..len)));
            queue.finish()?;
        }
        Ok(())
    }

    /// Counts written bytes, and now and then starts them on their way to the disk.
    pub fn write_back(&self, bytes: usize) {
        locked(&self.write_back).add(bytes, &self.fd);
    }

    /// Makes what this process has changed durable.
    pub fn sync(&self) -> Result<()> {
        if self.changes.swap(0, Ordering::Relaxed) != 0 {
            let _timer = self.report.timer(Phase::Sync);
            match retrying(SystemCall::Sync, || unistd::fdatasync(&self.fd)) {
                Ok(()) => {}
                Err(Errno::EINVAL) if !self.is_regular => {}
                Err(errno) => _ = self.lost_data.set(errno),
            }
        }
        self.lost_data.get().map_or(Ok(()), |&errno| Err(self.failure("sync", errno)))
    }

    /// Passes on how the file will be read. It is only advice, so a refusal is no error.
    pub fn advise(&self, access_style: &str) {
        let advice = match access_style {
            "sequential" => PosixFadviseAdvice::POSIX_FADV_SEQUENTIAL,
            "random" => PosixFadviseAdvice::POSIX_FADV_RANDOM,
            _ => PosixFadviseAdvice::POSIX_FADV_NORMAL,
        };
        let _ = fcntl::posix_fadvise(&self.fd, 0, 0, advice);
    }

    /// If it `syncs`, makes what has been written durable. Reports the errors that a file system
    /// holds back until `close`: it gives them for any descriptor, so closing a copy leaves ours
    /// valid for as long as `self` lives.
    pub fn close(&self, syncs: bool) -> Result<()> {
        let close = || unistd::close(unistd::dup(&self.fd)?.into_raw_fd());
        let syncs = syncs && self.changes.load(Ordering::Relaxed) == WRITTEN;
        match retrying(SystemCall::Close, close) {
            // Without a spare descriptor, only a sync brings such errors out.
            Err(Errno::EMFILE) => self.sync(),
            Ok(()) if syncs || self.lost_data.get().is_some() => self.sync(),
            closed => closed.map_err(|errno| self.failure("close", errno)),
        }
    }

    /// Notes that the file is about to change, and returns the size that it may reach. The
    /// kernel would answer a larger one with `SIGXFSZ`, which kills the process.
    fn prepare_change(&self) -> u64 {
        self.changes.store(WRITTEN, Ordering::Relaxed);
        match getrlimit(Resource::RLIMIT_FSIZE) {
            Ok((limit, _)) if self.is_regular => limit,
            _ => u64::MAX,
        }
    }

    fn check_growth(&self, size: u64) -> Result<()> {
        if size > self.prepare_change() && size > self.size()? {
            return Err(self.failure("grow", Errno::EFBIG));
        }
        Ok(())
    }

    fn failure(&self, action: &str, errno: Errno) -> Error {
        failure(action, &self.path, errno)
    }
}

fn kind_of(found: &FileStat) -> SFlag {
    SFlag::from_bits_truncate(found.st_mode) & SFlag::S_IFMT
}
