//! The memory of a job's ranks on one host, as whoever launches them makes it.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::getpid;

use crate::segment::Segment;
use crate::{Error, Identity, Process, RankState, Result, liveness, usable_cores};

/// The most ranks that a job may have on one host.
pub const MAX_RANKS: usize = 4096;

/// The memfd is sparse, so its length only bounds the heap's offsets.
const FILE_BYTES: u64 = 1 << 60;
pub(crate) const JOB_VARIABLE: &str = "TRANSOM_JOB";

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
        liveness::hold(&file, liveness::LAUNCHER)
            .map_err(Error::trying_to("lock the job's memory"))?;
        let inode = inode_of(&file)?;
        let segment = Segment::format(file, size, len)?;
        let preamble = segment.preamble();
        preamble.cores.store(usable_cores() as u32, Relaxed);
        preamble.launcher.store(getpid().as_raw(), Relaxed);
        let job = Self { segment, inode };
        job.set_identity(Identity::new()?);
        Ok(job)
    }

    /// Maps what another process has made for `size` ranks.
    pub(crate) fn open(file: File, size: usize) -> Result<Self> {
        Ok(Self { inode: inode_of(&file)?, segment: Segment::open(file, size)? })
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
        let (pid, descriptor, size) = (getpid(), self.descriptor().as_raw_fd(), self.size());
        (JOB_VARIABLE, format!("{pid}:{descriptor}:{}:{size}:{slot}:{appnum}", self.inode))
    }

    /// Whether a rank has begun the world model, in which every rank must take part.
    pub fn needs_every_rank(&self) -> bool {
        self.segment.preamble().needs_every_rank.load(Relaxed) != 0
    }

    /// How far `rank` has come.
    pub fn state(&self, rank: usize) -> RankState {
        self.segment.slot(Process::new(rank)).state()
    }
}

fn inode_of(file: &File) -> Result<u64> {
    Ok(file.metadata().map_err(Error::trying_to("inspect the job's memory"))?.ino())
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
