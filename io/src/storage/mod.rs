//! One process's descriptors of a file, and every system call on them.
//!
//! Nothing here knows about ranks. Each failure comes back with its class and the path.

#[allow(unsafe_code)]
mod bounce;
mod errors;
pub mod faults;
mod file_system;
#[allow(unsafe_code)]
mod layout;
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
mod single;
#[allow(unsafe_code)]
mod visibility;
#[allow(unsafe_code)]
mod write_back;

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use nix::errno::Errno;
use nix::fcntl::{self, FallocateFlags, OFlag, PosixFadviseAdvice};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{self, FileStat, Mode, SFlag};
use nix::sys::statfs::statfs;
use nix::unistd;
use transom_comm::{Error, Result, host};

pub(crate) use self::bounce::BounceBuffer;
pub use self::errors::class_of;
use self::errors::failure;
use self::faults::{SystemCall, retrying};
pub use self::file_system::FileSystem;
pub(crate) use self::file_system::{Alignment, Visibility};
pub(crate) use self::layout::{ANY, Layout, Striping};
pub(crate) use self::names::{Entry, remove, resolve};
pub(crate) use self::operation::Operation;
pub(crate) use self::queue::Queue;
use self::ring::Ring;
pub(crate) use self::single::LONGEST_SINGLE;
pub(crate) use self::visibility::{Company, refresh_names};
use self::write_back::WriteBack;
use crate::memory::{Bytes, zeroes};
use crate::read_ahead::ReadAhead;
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

const UNTOUCHED: u8 = 0;
const CREATED: u8 = 1;
const WRITTEN: u8 = 2;
const SYNCED: u8 = 3;

pub(crate) struct Storage {
    pub path: PathBuf,
    pub backend: Backend,
    pub report: Report,
    /// Present if other hosts may write behind this one's cache.
    pub read_ahead: Option<Mutex<ReadAhead>>,
    /// The device and inode.
    pub identity: [u64; 2],
    /// As this host has it mounted.
    pub file_system: &'static FileSystem,
    /// The file system's block size.
    io_unit: u32,
    is_regular: bool,
    access: OFlag,
    fd: Arc<OwnedFd>,
    /// Opened at first use; `None` where the file system has no direct I/O.
    direct: OnceLock<Option<OwnedFd>>,
    /// Likewise, one that can be mapped for writing.
    mappable: OnceLock<Option<OwnedFd>>,
    /// What has happened to the file last, from [`UNTOUCHED`] to [`SYNCED`].
    changes: AtomicU8,
    /// A write that ends here or before is known to be within the size limit.
    admitted: AtomicU64,
    /// Whether `fd` has `O_DIRECT`.
    avoids_cache: AtomicBool,
    /// Whether each call deals with the caches of other hosts.
    publishes: bool,
    write_back: WriteBack,
    /// The kernel reports a failed write-back once and drops the data. We go on reporting it.
    lost_data: OnceLock<Errno>,
}

impl Storage {
    /// The `striping` is for a file that this creates on Lustre.
    pub fn open(
        path: &Path,
        flags: OFlag,
        permissions: u32,
        striping: Striping,
        backend: Backend,
    ) -> Result<Storage> {
        let fail = |errno| failure("open", path, errno);
        // Opening one end of a pipe would wait for the other.
        if !flags.contains(OFlag::O_RDWR)
            && stat::stat(path).is_ok_and(|found| kind_of(&found) == SFlag::S_IFIFO)
        {
            return Err(fail(Errno::ESPIPE));
        }
        let open = |flags| {
            let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
            let open = |flags| fcntl::open(path, flags, Mode::from_bits_truncate(permissions));
            // FUSE looks the name up and then creates it, and another host may come between.
            let open = || match open(flags) {
                Err(Errno::EEXIST) if !flags.contains(OFlag::O_EXCL) => open(flags),
                opened => opened,
            };
            retrying(SystemCall::Open, open).map_err(fail)
        };
        let lays_out = flags.contains(OFlag::O_CREAT)
            && striping != Striping::DEFAULT
            && statfs(names::folder_of(path))
                .is_ok_and(|it| FileSystem::described_by(it).alignment == Alignment::LustreStripes);
        let delay = OFlag::from_bits_retain(if lays_out { layout::DELAY_CREATE } else { 0 });
        let mut fd = open(flags | delay)?;
        // The file has a layout already, or the site forbids this one. It is only a hint, and an
        // ordinary open gives the file the default layout if it has none.
        if lays_out && layout::set_lustre(fd.as_fd(), striping).is_err() {
            fd = open(flags & OFlag::O_ACCMODE)?;
        }
        let found = retrying(SystemCall::Stat, || stat::fstat(&fd)).map_err(fail)?;
        match kind_of(&found) {
            SFlag::S_IFDIR => return Err(fail(Errno::EISDIR)),
            SFlag::S_IFIFO => return Err(fail(Errno::ESPIPE)),
            _ => {}
        }
        let creates = flags.intersects(OFlag::O_CREAT | OFlag::O_TRUNC);
        Ok(Storage {
            path: path.to_owned(),
            backend,
            report: Report::new(),
            read_ahead: None,
            identity: [found.st_dev, found.st_ino],
            file_system: FileSystem::numbered(0),
            io_unit: found.st_blksize as u32,
            is_regular: kind_of(&found) == SFlag::S_IFREG,
            access: flags & OFlag::O_ACCMODE,
            fd: Arc::new(fd),
            direct: OnceLock::new(),
            mappable: OnceLock::new(),
            changes: AtomicU8::new(if creates { CREATED } else { UNTOUCHED }),
            admitted: AtomicU64::new(0),
            avoids_cache: AtomicBool::new(false),
            publishes: false,
            write_back: WriteBack::default(),
            lost_data: OnceLock::new(),
        })
    }

    /// Finds out its file system.
    pub fn identify(&mut self) -> Result<()> {
        self.file_system = FileSystem::of(&self.fd).map_err(|it| self.failure("open", it))?;
        Ok(())
    }

    /// Whether it lies on a block device, as no file does that has come over NFS.
    pub fn is_on_disk(&self) -> bool {
        stat::major(self.identity[0]) != 0
    }

    pub fn layout(&self) -> Layout {
        Layout::of(self.fd.as_fd(), self.file_system, self.io_unit)
    }

    /// Whether operations may ask to be direct. Opens the second descriptor that they need.
    pub fn allows_direct(&self) -> bool {
        !self.avoids_cache.load(Ordering::Relaxed)
            && self.direct.get_or_init(|| self.reopen(self.access | OFlag::O_DIRECT)).is_some()
    }

    fn mappable(&self) -> Option<BorrowedFd<'_>> {
        let open = || self.file_system.maps.then(|| self.reopen(OFlag::O_RDWR))?;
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
            true if self.file_system.is_weak() => visibility::fresh_size(&self.fd),
            true => stat::fstat(&self.fd).map(|found| found.st_size),
            false => unistd::lseek(&self.fd, 0, unistd::Whence::SeekEnd),
        });
        size.map(|size| size as u64).map_err(|errno| self.failure("find the size of", errno))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.check_growth(size)?;
        retrying(SystemCall::Truncate, || unistd::ftruncate(&self.fd, size as i64))
            .map(|()| self.note_change())
            .map_err(|errno| self.failure("resize", errno))
    }

    /// Reserves the blocks that a large write is about to fill, where that beats allocating them
    /// page by page. Direct writes run side by side only inside the file, so for them it `grows`.
    /// A failure is left for the writes to find.
    pub fn reserve(&self, bytes: Range<u64>, grows: bool) {
        let flags =
            if grows { FallocateFlags::empty() } else { FallocateFlags::FALLOC_FL_KEEP_SIZE };
        let (offset, len) = (bytes.start as i64, (bytes.end - bytes.start) as i64);
        if self.file_system.reserves && bytes.end <= self.prepare_change() {
            let _ =
                retrying(SystemCall::Reserve, || fcntl::fallocate(&self.fd, flags, offset, len));
        }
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
        queue.publish()
    }

    /// Says whether written data should start for the disk early. A shared file system's client
    /// sends it on by itself.
    pub fn set_write_back(&self, is_on: bool) {
        self.write_back.is_on.store(is_on && self.file_system.is_local(), Ordering::Relaxed);
    }

    /// Counts `bytes` that a call under way has put in the page cache.
    fn note_cached(&self, bytes: usize) {
        self.write_back.add(bytes);
        if host().has_spare_core() {
            self.write_back.catch_up(&self.fd);
        }
    }

    /// Makes what this process has changed durable.
    pub fn sync(&self) -> Result<()> {
        match self.changes.swap(SYNCED, Ordering::Relaxed) {
            UNTOUCHED | SYNCED => self.check_lost_data(),
            _ => self.sync_now(),
        }
    }

    fn sync_now(&self) -> Result<()> {
        let _timer = self.report.timer(Phase::Sync);
        match retrying(SystemCall::Sync, || unistd::fdatasync(&self.fd)) {
            Ok(()) => {}
            Err(Errno::EINVAL) if !self.is_regular => {}
            Err(errno) => _ = self.lost_data.set(errno),
        }
        self.check_lost_data()
    }

    fn check_lost_data(&self) -> Result<()> {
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
        let changes = self.changes.load(Ordering::Relaxed);
        if changes == UNTOUCHED && self.file_system.is_local() {
            return self.check_lost_data();
        }
        let syncs = syncs && changes == WRITTEN;
        match self.close_copy() {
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
        self.admitted.store(0, Ordering::Relaxed);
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
