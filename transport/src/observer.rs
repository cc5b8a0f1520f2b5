//! A look at a job from the side: for its launcher, and for tools that report on it.

use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use zerocopy::IntoBytes;

use crate::segment::{LOGBOOK_BYTES, Segment};
use crate::{Doorbell, Error, Host, Job, Process, RankState, Result, Shareable, SharedId};

/// Read access to the state of a job's ranks on this host.
#[derive(Clone, Copy)]
pub struct Observer<'a>(&'a Segment);

impl<'a> Observer<'a> {
    /// The number of ranks.
    pub fn size(self) -> usize {
        self.0.size
    }

    /// How far `process` has come.
    pub fn state(self, process: Process) -> RankState {
        self.0.slot(process).state()
    }

    /// Its rank in the job, which on one of several hosts is known only once it has joined.
    pub fn rank(self, process: Process) -> usize {
        let known = self.0.slot(process).traffic.rank.load(Relaxed).checked_sub(1);
        known.map_or(process.index(), |rank| rank as usize)
    }

    /// Its process id, or 0 before it has joined.
    pub fn pid(self, process: Process) -> i32 {
        self.0.slot(process).pid.load(Relaxed)
    }

    /// What tells its job from any other, once the hosts have been introduced.
    pub fn token(self) -> u64 {
        self.0.preamble().token.load(Relaxed)
    }

    /// Whether it has lost a peer, which will end its waits.
    pub fn has_lost_peer(self, process: Process) -> bool {
        self.0.slot(process).traffic.has_lost_peer.load(SeqCst) != 0
    }

    /// The bell on which it sleeps.
    pub fn bell(self, process: Process) -> &'a Doorbell {
        &self.0.slot(process).bell
    }

    /// Its logbook: memory that starts as zeroes and that the transport itself never uses.
    pub fn logbook<T: Shareable>(self, process: Process) -> &'a T {
        const { assert!(size_of::<T>() <= LOGBOOK_BYTES && align_of::<T>() <= 4096) };
        // SAFETY: a logbook is page-aligned, long enough and mapped for `'a`, and any bytes are a `T`.
        unsafe { &*self.0.logbook(process).cast() }
    }

    /// A copy of some `words` of a block that a rank has allocated and never freed.
    pub fn read_words(self, block: SharedId, words: Range<usize>) -> io::Result<Vec<u64>> {
        let mut copy = vec![0; words.len()];
        let offset = block.offset + (words.start * size_of::<u64>()) as u64;
        self.0.file.read_exact_at(copy.as_mut_bytes(), offset).map(|()| copy)
    }
}

impl Host {
    /// This rank's own job.
    pub fn observer(&self) -> Observer<'_> {
        Observer(&self.segment)
    }
}

impl Job {
    /// The state of the ranks.
    pub fn observer(&self) -> Observer<'_> {
        Observer(&self.segment)
    }
}

/// Where `/proc` shows the memory of a job that `pid` has open.
pub(crate) fn find_memory(pid: u32) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        let path = entry?.path();
        if fs::read_link(&path).is_ok_and(|target| target.as_os_str() == Job::MEMORY_PATH) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// The job of some other process.
pub struct Observed(Segment);

impl Observed {
    /// Opens the job that `pid` launches or is a rank of. The kernel allows that to the job's owner alone.
    pub fn open(pid: u32) -> Result<Self> {
        let refused = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => Error::NoJob { pid, reason: "there is no such process" },
            io::ErrorKind::PermissionDenied => {
                Error::NoJob { pid, reason: "it belongs to another user" }
            }
            _ => Error::System { action: "look at the process", cause },
        };
        let path = find_memory(pid).map_err(refused)?;
        let path =
            path.ok_or(Error::NoJob { pid, reason: "it is neither a launcher nor a rank" })?;
        let file = OpenOptions::new().read(true).write(true).open(path).map_err(refused)?;
        Segment::open_any(file).map(Self)
    }

    /// The state of the ranks.
    pub fn observer(&self) -> Observer<'_> {
        Observer(&self.0)
    }
}
