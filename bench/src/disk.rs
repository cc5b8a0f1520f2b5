//! What a folder's file system does by plain system calls.
//!
//! Files never have a name, so nothing is left of them however the benchmark ends.

use std::fs::{File as PlainFile, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::fcntl::{FallocateFlags, OFlag, PosixFadviseAdvice, fallocate, posix_fadvise};
use transom_comm::{Communicator, Error, ErrorClass, world};

use crate::Result;
use crate::measure::megabytes_per_second;

const FLOOR_CHUNK: usize = 4 << 20;
const PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    CachedWrite,
    CachedRead,
    DurableWrite,
    UncachedRead,
}

/// A file without a name that all ranks of a communicator can open.
pub struct Nameless {
    pub path: PathBuf,
    /// This rank's own descriptor.
    pub file: PlainFile,
}

/// Gives every rank the same verdict on something that each did alone.
pub fn agree<T>(outcome: std::io::Result<T>, what: &str) -> Result<T> {
    let error = |error| Error::new(ErrorClass::Io, format_args!("cannot {what}: {error}"));
    Ok(world().agree(outcome.map_err(error))?)
}

impl Nameless {
    pub fn new(directory: &Path, users: &Communicator) -> Result<Nameless> {
        let made = (users.rank() == 0).then(|| tempfile::tempfile_in(directory)).transpose();
        let made = agree(made, &format!("make a file in {directory:?}"))?;
        let mine = [std::process::id(), made.as_ref().map_or(0, |file| file.as_raw_fd() as u32)];
        let [process, descriptor] = users.broadcast_value(mine, 0)?;
        let path = PathBuf::from(format!("/proc/{process}/fd/{descriptor}"));
        let file = made.map_or_else(|| OpenOptions::new().read(true).write(true).open(&path), Ok);
        Ok(Nameless { file: agree(file, "open the file")?, path })
    }
}

/// Drops the file's pages from the cache. Collective.
pub fn evict(file: &PlainFile) -> Result<()> {
    let advise = |()| Ok(posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?);
    agree(file.sync_data().and_then(advise), "empty the page cache")
}

/// Lets the file system finish with what has been removed, which the next sync would else pay for.
pub fn settle(directory: &Path) -> Result<()> {
    let sync = || Ok(nix::unistd::syncfs(PlainFile::open(directory)?)?);
    agree(if world().rank() == 0 { sync() } else { Ok(()) }, "sync the file system")
}

/// The rate of `work` on all ranks together.
pub fn rate(bytes: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    world().synchronize()?;
    let start = Instant::now();
    work()?;
    world().synchronize()?;
    Ok(megabytes_per_second(bytes, start.elapsed().as_nanos() as f64))
}

/// Two processes that take turns with chunks of a preallocated file, by plain system calls.
pub struct Floor<'a> {
    directory: &'a Path,
    size: usize,
    memory: Vec<u8>,
    offsets: Vec<u64>,
}

impl<'a> Floor<'a> {
    pub fn new(directory: &'a Path, size: usize) -> Floor<'a> {
        let (rank, workers) = (world().rank(), world().size().min(2));
        let chunks = (0..size / FLOOR_CHUNK).filter(|chunk| chunk % workers == rank);
        let offsets: Vec<u64> = chunks.map(|chunk| (chunk * FLOOR_CHUNK) as u64).collect();
        Floor { directory, size, memory: vec![1; offsets.len() * FLOOR_CHUNK + PAGE], offsets }
    }

    fn bytes(&self) -> usize {
        self.size / FLOOR_CHUNK * FLOOR_CHUNK
    }

    fn chunks(&mut self) -> impl Iterator<Item = (&mut [u8], u64)> {
        let start = self.memory.as_ptr().align_offset(PAGE);
        self.memory[start..].chunks_exact_mut(FLOOR_CHUNK).zip(self.offsets.iter().copied())
    }

    fn write(&mut self, is_synced: bool, flags: OFlag) -> Result<(Nameless, f64)> {
        if is_synced {
            settle(self.directory)?;
        }
        let target = Nameless::new(self.directory, &world())?;
        let file = OpenOptions::new().write(true).custom_flags(flags.bits()).open(&target.path);
        let file = agree(file, "open the file")?;
        if world().rank() == 0 {
            // Not every file system can; a lack of space shows in the writes.
            let _ = fallocate(&file, FallocateFlags::empty(), 0, self.bytes() as i64);
        }
        let rate = rate(self.bytes(), || {
            let written = self.chunks().try_for_each(|(chunk, at)| file.write_all_at(chunk, at));
            agree(written.and_then(|()| if is_synced { file.sync_data() } else { Ok(()) }), "write")
        })?;
        Ok((target, rate))
    }

    pub fn measure(&mut self, work: Work) -> Result<f64> {
        let (source, written) = self.write(work == Work::DurableWrite, OFlag::empty())?;
        match work {
            Work::CachedWrite => return Ok(written),
            Work::DurableWrite => {
                drop(source);
                let direct = self.write(true, OFlag::O_DIRECT).map_or(0.0, |(_, rate)| rate);
                return Ok(written.max(direct));
            }
            Work::CachedRead => {}
            Work::UncachedRead => evict(&source.file)?,
        }
        rate(self.bytes(), || {
            agree(
                self.chunks().try_for_each(|(chunk, at)| source.file.read_exact_at(chunk, at)),
                "read",
            )
        })
    }
}
