//! Start-up: the launcher makes a job, and each rank finds and claims its place in it.

use std::fs::{File, OpenOptions};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::kill;
use nix::unistd::{Pid, getpid};

use crate::segment::{Segment, Slot};
use crate::{Error, Identity, Process, Result, pmi};

/// The most ranks that a job may have on one host.
pub const MAX_RANKS: usize = 4096;

/// The memfd is sparse, so its length only bounds the heap's offsets.
const FILE_BYTES: u64 = 1 << 60;
const JOB_VARIABLE: &str = "TRANSOM_JOB";

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankState {
    /// It has not initialised MPI.
    NotStarted,
    /// It has initialised MPI and not finalized it.
    Running,
    /// It has finalized MPI.
    Finalized,
    /// It has asked for the job to end with this code.
    Aborted(i32),
}

impl Slot {
    pub(crate) fn state(&self) -> RankState {
        // Pairs with the Release store in `set_state`.
        match self.state.load(Acquire) {
            0 => RankState::NotStarted,
            1 => RankState::Running,
            2 => RankState::Finalized,
            _ => RankState::Aborted(self.abort_code.load(Relaxed)),
        }
    }

    pub(crate) fn set_state(&self, state: RankState) {
        let word = match state {
            RankState::NotStarted => 0,
            RankState::Running => 1,
            RankState::Finalized => 2,
            RankState::Aborted(code) => {
                self.abort_code.store(code, Relaxed);
                3
            }
        };
        self.state.store(word, Release);
    }
}

/// The cores that this process may keep busy: the smaller of its affinity mask and its cgroup quota.
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Whether a launcher or a scheduler started this process, or one of its ancestors, as a rank.
pub fn is_launched() -> bool {
    std::env::var_os(JOB_VARIABLE).is_some() || pmi::descriptor().is_some() || pmi::has_joined()
}

/// The socket of the scheduler that started this process, unless our own launcher did.
pub(crate) fn scheduler() -> Option<RawFd> {
    pmi::descriptor().filter(|_| std::env::var_os(JOB_VARIABLE).is_none())
}

/// The shared memory of a job, as its launcher sees it.
pub struct Job {
    pub(crate) segment: Segment,
    inode: u64,
}

impl Job {
    /// How `/proc` names a job's memory.
    pub const MEMORY_PATH: &str = "/memfd:transom (deleted)";

    /// Makes the memory for `size` ranks, with the calling process as their launcher.
    pub fn create(size: usize) -> Result<Self> {
        if !(1..=MAX_RANKS).contains(&size) {
            return Err(Error::Size(size));
        }
        let descriptor = memfd_create("transom", MFdFlags::MFD_CLOEXEC);
        let file = File::from(descriptor.map_err(Error::trying_to("create the job's memory"))?);
        let len = grow(&file, Segment::fixed_bytes(size))?;
        let inode = file.metadata().map_err(Error::trying_to("inspect the job's memory"))?.ino();
        let segment = Segment::format(file, size, len)?;
        let preamble = segment.preamble();
        preamble.cores.store(if size == 1 { 1 } else { usable_cores() as u32 }, Relaxed);
        preamble.launcher.store(getpid().as_raw(), Relaxed);
        let job = Self { segment, inode };
        job.set_identity(Identity::new()?);
        Ok(job)
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.segment.size
    }

    /// The descriptor that ranks inherit under the same number. Clear its close-on-exec flag after the fork.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.segment.file.as_fd()
    }

    /// The variable with which the rank in `slot`, running program number `appnum`, finds the job.
    pub fn variable(&self, slot: usize, appnum: usize) -> (&'static str, String) {
        (JOB_VARIABLE, format!("{}:{slot}:{appnum}", self.whereabouts()))
    }

    pub(crate) fn whereabouts(&self) -> String {
        format!("{}:{}:{}:{}", getpid(), self.descriptor().as_raw_fd(), self.inode, self.size())
    }

    /// How far `rank` has come.
    pub fn state(&self, rank: usize) -> RankState {
        self.segment.slot(Process::new(rank)).state()
    }
}

/// Gives the memfd its length once and for all, so that a file size limit set later cannot hit it.
fn grow(file: &File, needed: u64) -> Result<u64> {
    let (soft, hard) =
        getrlimit(Resource::RLIMIT_FSIZE).map_err(Error::trying_to("read the file size limit"))?;
    let len = FILE_BYTES.min(hard);
    if len < needed {
        return Err(Error::FileSizeLimit(hard));
    }
    let set_soft_limit = |bytes| {
        setrlimit(Resource::RLIMIT_FSIZE, bytes, hard)
            .map_err(Error::trying_to("set the file size limit"))
    };
    if soft < len {
        set_soft_limit(len)?;
    }
    let grown = file.set_len(len).map_err(Error::trying_to("size the job's memory"));
    if soft < len {
        set_soft_limit(soft)?;
    }
    grown.map(|()| len)
}

/// This process's place in a job.
pub(crate) struct Place {
    pub segment: Segment,
    pub me: Process,
    /// `None` if no launcher gave out this place.
    pub appnum: Option<usize>,
}

impl Place {
    /// Claims the rank that the environment names, or else makes a job of one rank.
    pub fn claim() -> Result<Self> {
        let Some(variable) = std::env::var_os(JOB_VARIABLE) else { return Self::alone() };
        let fields: Option<Vec<u64>> =
            variable.to_string_lossy().split(':').map(|field| field.parse().ok()).collect();
        let (launcher, descriptor, inode, size, rank, appnum) = match fields.as_deref() {
            Some(&[launcher, descriptor, inode, size, rank, appnum])
                if rank < size && size <= MAX_RANKS as u64 =>
            {
                (
                    launcher,
                    descriptor as RawFd,
                    inode,
                    size as usize,
                    rank as usize,
                    appnum as usize,
                )
            }
            _ => return Err(Error::Join("the variable is not as mpiexec sets it")),
        };
        let segment = Segment::open(find_memfd(launcher, descriptor, inode)?, size)?;
        let me = Process::new(rank);
        match segment.slot(me).pid.compare_exchange(0, getpid().as_raw(), SeqCst, SeqCst) {
            Ok(_) => Ok(Self { segment, me, appnum: Some(appnum) }),
            // A program that a rank starts inherits the variable, but is a job of its own.
            Err(holder) if size == 1 || kill(Pid::from_raw(holder), None).is_ok() => Self::alone(),
            Err(_) => Err(Error::Join(
                "another program has already run as this rank; give each its own mpiexec",
            )),
        }
    }

    /// Takes `slot` in the job that another process of this host holds at `whereabouts`.
    pub fn beside(whereabouts: &str, slot: usize) -> Result<Self> {
        let fields: Vec<u64> = whereabouts.split(':').flat_map(str::parse).collect();
        let [holder, descriptor, inode, size] = fields[..] else {
            return Err(Error::Scheduler(format!("it garbled {whereabouts:?}")));
        };
        let segment =
            Segment::open(open_memfd(holder, descriptor as RawFd, inode)?, size as usize)?;
        segment.slot(Process::new(slot)).pid.store(getpid().as_raw(), SeqCst);
        Ok(Self { segment, me: Process::new(slot), appnum: None })
    }

    fn alone() -> Result<Self> {
        let segment = Job::create(1)?.segment;
        segment.slot(Process(0)).pid.store(getpid().as_raw(), Relaxed);
        Ok(Self { segment, me: Process(0), appnum: None })
    }
}

/// The inherited memfd or, if a wrapper has closed that, the launcher's own.
fn find_memfd(launcher: u64, descriptor: RawFd, inode: u64) -> Result<File> {
    // SAFETY: all zeroes is a valid `stat`, and `fstat` fails cleanly on a closed descriptor.
    let inherited = unsafe {
        let mut stat: libc::stat = std::mem::zeroed();
        libc::fstat(descriptor, &mut stat) == 0 && stat.st_ino == inode && stat.st_nlink == 0
    };
    if inherited {
        // SAFETY: the descriptor is open, and the launcher passed it on for this library alone.
        let file = unsafe { File::from_raw_fd(descriptor) };
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))
            .map_err(Error::trying_to("keep the job's memory from child processes"))?;
        return Ok(file);
    }
    open_memfd(launcher, descriptor, inode)
}

fn open_memfd(launcher: u64, descriptor: RawFd, inode: u64) -> Result<File> {
    let path = format!("/proc/{launcher}/fd/{descriptor}");
    if !std::fs::metadata(&path).is_ok_and(|found| found.ino() == inode && found.nlink() == 0) {
        return Err(Error::Join(
            "its launcher has ended or is out of reach; unset the variable to run alone",
        ));
    }
    OpenOptions::new()
        .read(true)
        .write(true)
        .open(path)
        .map_err(Error::trying_to("open the job's memory"))
}
