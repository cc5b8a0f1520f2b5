//! What the ranks do for one row: the access, its floor, and the check of the data.
//!
//! Files never have a name, so nothing is left of them however the benchmark ends.

use std::fs::{File as PlainFile, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::fcntl::{FallocateFlags, OFlag, PosixFadviseAdvice, fallocate, posix_fadvise};
use transom_comm::{Communicator, Error, ErrorClass, Info, solo, world};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_io::{Access, Direction, File, Mode, Position};
use zerocopy::IntoBytes;

use super::pattern::{Block, Pattern, WORD};
use super::{Args, Trial, Work};
use crate::Result;
use crate::measure::{Row, megabytes_per_second};

const FLOOR_CHUNK: usize = 4 << 20;
const PAGE: usize = 4096;

/// A file without a name that all ranks of a communicator can open.
struct Nameless {
    path: PathBuf,
    /// This rank's own descriptor.
    file: PlainFile,
}

/// Gives every rank the same verdict on something that each did alone.
fn agree<T>(outcome: std::io::Result<T>, what: &str) -> Result<T> {
    let error = |error| Error::new(ErrorClass::Io, format_args!("cannot {what}: {error}"));
    Ok(world().agree(outcome.map_err(error))?)
}

impl Nameless {
    fn new(directory: &Path, users: &Communicator) -> Result<Nameless> {
        let made = (users.rank() == 0).then(|| tempfile::tempfile_in(directory)).transpose();
        let made = agree(made, &format!("make a file in {directory:?}"))?;
        let mine = [std::process::id(), made.as_ref().map_or(0, |file| file.as_raw_fd() as u32)];
        let [process, descriptor] = users.broadcast_value(mine, 0)?;
        let path = PathBuf::from(format!("/proc/{process}/fd/{descriptor}"));
        let file = made.map_or_else(|| OpenOptions::new().read(true).write(true).open(&path), Ok);
        Ok(Nameless { file: agree(file, "open the file")?, path })
    }

    fn evict(&self) -> Result<()> {
        let evict =
            || Ok(posix_fadvise(&self.file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?);
        agree(self.file.sync_data().and_then(|()| evict()), "empty the page cache")
    }
}

/// The rate of `work` on all ranks together.
fn rate(bytes: usize, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    world().synchronize()?;
    let start = Instant::now();
    work()?;
    world().synchronize()?;
    Ok(megabytes_per_second(bytes, start.elapsed().as_nanos() as f64))
}

/// Two processes that take turns with chunks of a preallocated file, by plain system calls.
struct Floor<'a> {
    args: &'a Args,
    memory: Vec<u8>,
    offsets: Vec<u64>,
}

impl<'a> Floor<'a> {
    fn new(args: &'a Args) -> Floor<'a> {
        let (rank, workers) = (world().rank(), world().size().min(2));
        let chunks = (0..args.size / FLOOR_CHUNK).filter(|chunk| chunk % workers == rank);
        let offsets: Vec<u64> = chunks.map(|chunk| (chunk * FLOOR_CHUNK) as u64).collect();
        Floor { args, memory: vec![1; offsets.len() * FLOOR_CHUNK + PAGE], offsets }
    }

    fn bytes(&self) -> usize {
        self.args.size / FLOOR_CHUNK * FLOOR_CHUNK
    }

    fn chunks(&mut self) -> impl Iterator<Item = (&mut [u8], u64)> {
        let start = self.memory.as_ptr().align_offset(PAGE);
        self.memory[start..].chunks_exact_mut(FLOOR_CHUNK).zip(self.offsets.iter().copied())
    }

    fn write(&mut self, is_synced: bool, flags: OFlag) -> Result<(Nameless, f64)> {
        let target = Nameless::new(&self.args.directory, &world())?;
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

    fn measure(&mut self, work: Work) -> Result<f64> {
        let (source, written) = self.write(work == Work::DurableWrite, OFlag::empty())?;
        match work {
            Work::CachedWrite => return Ok(written),
            Work::DurableWrite => {
                drop(source);
                let direct = self.write(true, OFlag::O_DIRECT).map_or(0.0, |(_, rate)| rate);
                return Ok(written.max(direct));
            }
            Work::CachedRead => {}
            Work::UncachedRead => source.evict()?,
        }
        rate(self.bytes(), || {
            agree(
                self.chunks().try_for_each(|(chunk, at)| source.file.read_exact_at(chunk, at)),
                "read",
            )
        })
    }
}

struct Subject<'a> {
    args: &'a Args,
    trial: &'a Trial,
    users: Communicator,
    block: Block,
    words: Vec<u64>,
}

impl Subject<'_> {
    fn access(
        &mut self,
        target: &Nameless,
        direction: Direction,
        is_collective: bool,
    ) -> Result<f64> {
        let hints: Info = self.args.hints.iter().cloned().collect();
        let file = File::open(&self.users, &target.path, Mode::READ_WRITE, &hints)?;
        let word = Datatype::of(Primitive::Uint64);
        let types = (word.clone(), self.block.filetype()?);
        // SAFETY: the words outlive the blocking call that uses the buffer.
        let buffer =
            unsafe { Buffer::new(self.words.as_mut_ptr() as usize, self.words.len(), word) };
        let rate = rate(buffer.len() * world().size(), || {
            file.set_view(Some(0), types, "native", &Info::new())?;
            let access = Access { direction, position: Position::At(0), is_collective };
            world().agree(file.transfer(access, buffer))?;
            if self.trial.work == Work::DurableWrite {
                world().agree(file.sync())?;
            }
            Ok(())
        })?;
        world().agree(file.close())?;
        Ok(rate)
    }

    fn measure(&mut self) -> Result<f64> {
        let Trial { work, is_collective, .. } = *self.trial;
        let target = Nameless::new(&self.args.directory, &self.users)?;
        let is_write = matches!(work, Work::CachedWrite | Work::DurableWrite);
        let written = self.access(&target, Direction::Write, is_collective || !is_write)?;
        if is_write {
            return agree(self.check_file(&target.file), "verify the file").map(|()| written);
        }
        if work == Work::UncachedRead {
            target.evict()?;
        }
        self.words.fill(u64::MAX);
        let read = self.access(&target, Direction::Read, is_collective)?;
        agree(check(&self.words, self.block.indices()), "verify the read").map(|()| read)
    }

    /// Each rank reads some of the file without Transom.
    fn check_file(&self, file: &PlainFile) -> std::io::Result<()> {
        let (len, mut chunk) = (self.block.words_in_file(), vec![0u64; 1 << 15]);
        let starts = (0..len).step_by(chunk.len()).skip(self.users.rank());
        starts.step_by(self.users.size()).try_for_each(|start| {
            let found = &mut chunk[..(len - start).min(1 << 15)];
            file.read_exact_at(found.as_mut_bytes(), (start * WORD) as u64)?;
            check(found, start as u64..(start + found.len()) as u64)
        })
    }
}

fn check(found: &[u64], mut expected: impl Iterator<Item = u64>) -> std::io::Result<()> {
    let mut found = found.iter();
    expected.try_for_each(|index| match found.next() {
        Some(&word) if word == index => Ok(()),
        _ => Err(std::io::Error::other(format!("word {index} of the file came back wrong"))),
    })
}

/// Collective.
pub fn measure(args: &Args, trial: &Trial) -> Result<Row> {
    let block = trial.pattern.block(trial.bytes, world().rank(), world().size())?;
    let mut words = Vec::with_capacity(block.words());
    block.indices().for_each(|index| words.push(index));
    let users = if trial.pattern == Pattern::FilePerProcess { solo() } else { world() };
    let (mut floor, mut subject) = (Floor::new(args), Subject { args, trial, users, block, words });
    trial.case(args).compare(args.rounds.into(), || floor.measure(trial.work), || subject.measure())
}
