//! What the ranks do for one row: the access, its floor, and the check of the data.

use std::os::unix::fs::FileExt;
use std::path::Path;

use transom_comm::{Communicator, Info, solo, world};
use transom_datatype::Buffer;
use transom_io::{Access, Direction, File, Mode, Position};

use super::pattern::{Array, Block, Pattern, fill};
use super::{Plan, Trial};
use crate::Result;
use crate::disk::{Floor, Scratch, Work, agree, evict, rate, settle};
use crate::measure::Row;

/// In the halos, and in a buffer that is about to be read into.
const FILLER: u8 = 0xee;
const CHECKED_AT_ONCE: usize = 1 << 20;

/// The ranks' data, ready to be written and read.
pub struct Subject<'a> {
    directory: &'a Path,
    users: Communicator,
    array: Array,
    block: Block,
    memory: Vec<u8>,
    is_collective: bool,
}

impl<'a> Subject<'a> {
    pub fn new(plan: &'a Plan, trial: &Trial) -> Result<Subject<'a>> {
        let users = if trial.pattern == Pattern::FilePerProcess { solo() } else { world() };
        let array = trial.pattern.array(trial.bytes, world().size())?;
        let (block, directory) = (array.block(users.rank()), &plan.args.load.directory);
        let mut memory = vec![FILLER; block.bytes_in_memory()];
        block.for_each_row(&mut |row, offset| fill(&mut memory[row], offset));
        Ok(Subject { directory, users, array, block, memory, is_collective: trial.is_collective })
    }

    /// Returns the rate, and the hints that were in effect.
    fn access(
        &mut self,
        target: &Scratch,
        hints: &Info,
        access: Access,
        syncs: bool,
    ) -> Result<(f64, Info)> {
        let file = File::open(&self.users, &target.path, Mode::READ_WRITE | Mode::CREATE, hints);
        let file = world().agree(file)?;
        let (etype, filetype) = (self.block.element()?, self.block.filetype()?);
        let address = self.memory.as_mut_ptr() as usize;
        // SAFETY: the memory holds one such item, and outlives the blocking call that uses the buffer.
        let buffer = unsafe { Buffer::new(address, 1, self.block.memory_type()?) };
        let rate = rate(self.array.bytes() * world().size() / self.users.size(), || {
            file.set_view(Some(0), etype, filetype, "native", &Info::new())?;
            world().agree(file.transfer(access, buffer))?;
            Ok(if syncs { world().agree(file.sync()) } else { Ok(()) }?)
        })?;
        let in_effect = file.info();
        world().agree(file.close())?;
        Ok((rate, in_effect))
    }

    /// Makes a new file and checks it.
    pub fn write(&mut self, hints: &Info, work: Work) -> Result<(Scratch, f64, Info)> {
        if work == Work::DurableWrite {
            settle(self.directory)?;
        }
        let target = Scratch::new(self.directory, &self.users)?;
        let is_measured = matches!(work, Work::CachedWrite | Work::DurableWrite);
        let access = at_start(Direction::Write, self.is_collective || !is_measured);
        let (rate, in_effect) = self.access(&target, hints, access, work == Work::DurableWrite)?;
        if is_measured {
            agree(self.check_file(&target.open(false)?), "verify the file")?;
        }
        Ok((target, rate, in_effect))
    }

    pub fn read(&mut self, source: &Scratch, hints: &Info, work: Work) -> Result<f64> {
        if work == Work::UncachedRead {
            evict(&source.open(false)?)?;
        }
        self.memory.fill(FILLER);
        let access = at_start(Direction::Read, self.is_collective);
        let (rate, _) = self.access(source, hints, access, false)?;
        let (mut expected, mut end, mut outcome) = (Vec::new(), 0, Ok(()));
        let is_halo = |bytes: &[u8]| bytes.iter().all(|&byte| byte == FILLER);
        self.block.for_each_row(&mut |row, offset| {
            let mut parts = self.memory[row.clone()].chunks(CHECKED_AT_ONCE).zip(0..);
            let is_right = |(part, index): (&[u8], usize)| {
                matches(part, offset + index * CHECKED_AT_ONCE, &mut expected)
            };
            if !parts.all(is_right) || !is_halo(&self.memory[end..row.start]) {
                outcome = Err(wrong_at(offset));
            }
            end = row.end;
        });
        agree(outcome, "verify the read").map(|()| rate)
    }

    /// Each rank reads some of the file without Transom.
    fn check_file(&self, file: &std::fs::File) -> std::io::Result<()> {
        let (len, mut chunk, mut expected) = (self.array.bytes(), vec![0; CHECKED_AT_ONCE], vec![]);
        let starts = (0..len).step_by(CHECKED_AT_ONCE).skip(self.users.rank());
        starts.step_by(self.users.size()).try_for_each(|start| {
            let found = &mut chunk[..(len - start).min(CHECKED_AT_ONCE)];
            file.read_exact_at(found, start as u64)?;
            matches(found, start, &mut expected).then_some(()).ok_or_else(|| wrong_at(start))
        })
    }
}

fn at_start(direction: Direction, is_collective: bool) -> Access {
    Access { direction, position: Position::At(0), is_collective }
}

fn matches(found: &[u8], offset: usize, expected: &mut Vec<u8>) -> bool {
    expected.resize(found.len(), 0);
    fill(expected, offset);
    found == expected
}

fn wrong_at(offset: usize) -> std::io::Error {
    std::io::Error::other(format!("the data from byte {offset} of the file came back wrong"))
}

/// Collective.
pub fn measure(plan: &Plan, trial: &Trial) -> Result<Row> {
    let (mut subject, hints) = (Subject::new(plan, trial)?, plan.hints());
    let mut floor = Floor::new(&plan.args.load.directory, plan.bytes);
    let work = || match subject.write(&hints, trial.work)? {
        (_, rate, _) if matches!(trial.work, Work::CachedWrite | Work::DurableWrite) => Ok(rate),
        (source, ..) => subject.read(&source, &hints, trial.work),
    };
    trial.case(plan)?.compare(plan.args.rounds.into(), || floor.measure(trial.work), work)
}
