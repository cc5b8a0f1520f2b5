//! What a folder's file system does by plain system calls.
//!
//! On one host's own disk files never have a name, so nothing is left however the benchmark ends.

use std::fs::{File as PlainFile, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::fcntl::{FallocateFlags, OFlag, PosixFadviseAdvice, fallocate, posix_fadvise};
use tempfile::TempPath;
use transom_comm::{Communicator, Error, ErrorClass, Hosts, world};
use transom_io::FileSystem;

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

/// The path of a file that all ranks of a communicator can open, and that ends with this.
pub struct Scratch {
    pub path: PathBuf,
    /// The first rank has one of these.
    _nameless: Option<PlainFile>,
    _named: Option<TempPath>,
}

/// Gives every rank the same verdict on something that each did alone.
pub fn agree<T>(outcome: std::io::Result<T>, what: &str) -> Result<T> {
    let error = |error| Error::new(ErrorClass::Io, format_args!("cannot {what}: {error}"));
    Ok(world().agree(outcome.map_err(error))?)
}

impl Scratch {
    /// Collective. On a shared file system the file is yet to be created, so that hints lay it out.
    pub fn new(directory: &Path, users: &Communicator) -> Result<Scratch> {
        let (mut nameless, mut named) = (None, None);
        let mut make = || {
            if users.hosts().is_none() && FileSystem::of(PlainFile::open(directory)?)?.is_local() {
                let file = nameless.insert(tempfile::tempfile_in(directory)?);
                return Ok(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
            }
            let file = tempfile::Builder::new().prefix("transom-bench-").tempfile_in(directory)?;
            let path = named.insert(file.into_temp_path());
            std::fs::remove_file(&path)?;
            Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
        };
        let name = if users.rank() == 0 { make() } else { Ok(String::new()) };
        let name = agree(name, &format!("make a file in {directory:?}"))?;
        let names = users.all_gather_bytes(name.as_bytes())?;
        let path = directory.join(&*String::from_utf8_lossy(&names[0]));
        Ok(Scratch { path, _nameless: nameless, _named: named })
    }

    /// Collective.
    pub fn open(&self, is_direct: bool) -> Result<PlainFile> {
        let flags = if is_direct { OFlag::O_DIRECT } else { OFlag::empty() };
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(flags.bits());
        agree(options.open(&self.path), "open the file")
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

/// Two processes of each host with chunks of a preallocated file, by plain system calls. On one
/// host they take turns. On several each has a stretch of its own, which moves the fewest locks.
pub struct Floor<'a> {
    directory: &'a Path,
    bytes: usize,
    chunk: usize,
    memory: Vec<u8>,
    offsets: Vec<u64>,
}

impl<'a> Floor<'a> {
    pub fn new(directory: &'a Path, size: usize) -> Floor<'a> {
        let world = world();
        let mut seen = vec![0; world.hosts().map_or(1, Hosts::count)];
        let workers = Vec::from_iter((0..world.size()).filter(|&rank| {
            let seen = &mut seen[world.hosts().map_or(0, |hosts| hosts.of_rank(rank))];
            *seen += 1;
            *seen <= 2
        }));
        let chunk = FLOOR_CHUNK.min(size.div_ceil(workers.len()).next_multiple_of(PAGE));
        let count = (size / chunk).max(1);
        let worker_of = |index: usize| match seen.len() {
            1 => workers[index % workers.len()],
            _ => workers[index * workers.len() / count],
        };
        let own = (0..count).filter(|&index| worker_of(index) == world.rank());
        let offsets = Vec::from_iter(own.map(|index| (index * chunk) as u64));
        let memory = vec![1; offsets.len() * chunk + PAGE];
        Floor { directory, bytes: count * chunk, chunk, memory, offsets }
    }

    fn chunks(&mut self) -> impl Iterator<Item = (&mut [u8], u64)> {
        let start = self.memory.as_ptr().align_offset(PAGE);
        self.memory[start..].chunks_exact_mut(self.chunk).zip(self.offsets.iter().copied())
    }

    fn write(&mut self, is_synced: bool, is_direct: bool) -> Result<(Scratch, f64)> {
        if is_synced {
            settle(self.directory)?;
        }
        let target = Scratch::new(self.directory, &world())?;
        let created = (world().rank() == 0)
            .then(|| OpenOptions::new().append(true).create(true).open(&target.path))
            .transpose();
        agree(created, "make a file")?;
        let file = target.open(is_direct)?;
        if world().rank() == 0 {
            // Not every file system can; a lack of space shows in the writes.
            let _ = fallocate(&file, FallocateFlags::empty(), 0, self.bytes as i64);
        }
        let rate = rate(self.bytes, || {
            let written = self.chunks().try_for_each(|(chunk, at)| file.write_all_at(chunk, at));
            agree(written.and_then(|()| if is_synced { file.sync_data() } else { Ok(()) }), "write")
        })?;
        Ok((target, rate))
    }

    pub fn measure(&mut self, work: Work) -> Result<f64> {
        let (source, written) = self.write(work == Work::DurableWrite, false)?;
        let file = source.open(false)?;
        match work {
            Work::CachedWrite => return Ok(written),
            Work::DurableWrite => {
                drop((file, source));
                let direct = self.write(true, true).map_or(0.0, |(_, rate)| rate);
                return Ok(written.max(direct));
            }
            Work::CachedRead => {}
            Work::UncachedRead => evict(&file)?,
        }
        rate(self.bytes, || {
            agree(self.chunks().try_for_each(|(chunk, at)| file.read_exact_at(chunk, at)), "read")
        })
    }
}
