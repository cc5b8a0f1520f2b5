//! What the ranks do for one row: the access, its floor, and the check of the data.

use std::fs::File as PlainFile;
use std::os::unix::fs::FileExt;

use transom_comm::{Communicator, Info, solo, world};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_io::{Access, Direction, File, Mode, Position};
use zerocopy::IntoBytes;

use super::pattern::{Block, Pattern, WORD};
use super::{Args, Trial};
use crate::Result;
use crate::disk::{Floor, Nameless, Work, agree, evict, rate, settle};
use crate::measure::Row;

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
        let (etype, filetype) = (word.clone(), self.block.filetype()?);
        // SAFETY: the words outlive the blocking call that uses the buffer.
        let buffer =
            unsafe { Buffer::new(self.words.as_mut_ptr() as usize, self.words.len(), word) };
        let rate = rate(buffer.len() * world().size(), || {
            file.set_view(Some(0), etype, filetype, "native", &Info::new())?;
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
        if work == Work::DurableWrite {
            settle(&self.args.load.directory)?;
        }
        let target = Nameless::new(&self.args.load.directory, &self.users)?;
        let is_write = matches!(work, Work::CachedWrite | Work::DurableWrite);
        let written = self.access(&target, Direction::Write, is_collective || !is_write)?;
        if is_write {
            return agree(self.check_file(&target.file), "verify the file").map(|()| written);
        }
        if work == Work::UncachedRead {
            evict(&target.file)?;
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
    let (mut floor, mut subject) = (
        Floor::new(&args.load.directory, args.load.size),
        Subject { args, trial, users, block, words },
    );
    trial.case(args).compare(args.rounds.into(), || floor.measure(trial.work), || subject.measure())
}
