//! A rank's part of a window, as its service offers it to origins.
//!
//! Origins check their accesses where they can, but nothing here relies on that.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use transom_comm::{Answers, Communicator, Group, Handler, Rank, Requester, Result, bail, host};
use transom_datatype::{Buffer, Grid, move_run};
use transom_transport::{Access, ONE_LINE, Region, SharedMemory, Span};
use zerocopy::IntoBytes;

use super::command::{Code, Command, Description, Piece, counter_in, grids};
use super::run::{AnyMemory, OwnMemory, copy_for_origin, run};
use crate::Segment;
use crate::control::ControlBlock;
use crate::protocol::{Contender, Scope};
use crate::regions::Table;
use crate::route::Address;
use crate::wait::{Member, instant_of};

/// Origins keep the results of a batch within a record.
const MOST_RESULTS: usize = 1 << 20;

pub(crate) struct Exposed {
    group: Group,
    rank: Rank,
    control: Arc<ControlBlock>,
    /// The addresses of its part, unless the window is dynamic.
    part: Option<Range<usize>>,
    unit: usize,
    /// Lets other hosts' networks reach that.
    region: Option<Region>,
    /// Its own mapping of the table of attached regions.
    table: Option<SharedMemory>,
    /// The region that was used last, and the count of detachments then.
    last_region: (Range<usize>, u64),
    /// Those who wait for `lock_all`, a shared lock and an exclusive one. Only the first of each tries.
    waiting: [VecDeque<(Requester, Contender)>; 3],
    /// Room for the next answer.
    results: Vec<u8>,
}

impl Exposed {
    /// # Safety
    /// The `part` stays valid for any access as long as this.
    pub unsafe fn new(
        window: &Communicator,
        control: Arc<ControlBlock>,
        part: Option<Segment>,
    ) -> Exposed {
        // SAFETY: the caller's promise.
        let register = |Segment { address, len, .. }| unsafe {
            host().register(Span { address, len }, Access::PeersReadAndWrite)
        };
        Exposed {
            group: window.group().clone(),
            rank: window.rank(),
            control,
            region: part.filter(|_| window.hosts().is_some()).and_then(register),
            unit: part.map_or(1, |part| part.unit),
            part: part.map(|part| part.address..part.address + part.len),
            table: None,
            last_region: (0..0, 0),
            waiting: Default::default(),
            results: Vec::new(),
        }
    }

    fn description(&self) -> Description {
        let remote = self.region.as_ref().map(|region| region.remote);
        Description {
            len: self.part.as_ref().map_or(0, Range::len),
            unit: self.unit,
            is_registered: remote.is_some().into(),
            remote: remote.unwrap_or_default(),
        }
    }

    /// The address that the offsets of `pieces` count from, if they all lie in the window.
    #[inline(always)]
    fn check(&mut self, pieces: &[Piece]) -> Result<Address> {
        let (rank, lies_in) =
            (self.rank, |grid: Grid, len| grid.hull().is_some_and(|it| it.end <= len));
        if let Some(part) = &self.part {
            if !grids(pieces).all(|grid| lies_in(grid, part.len())) {
                bail!(
                    RmaRange,
                    "an operation reached beyond the {} bytes on rank {rank}",
                    part.len()
                );
            }
            return Ok(Address(part.start));
        }
        let (region, detachments) = &self.last_region;
        let is_in_region = |grid: Grid| {
            grid.hull().is_some_and(|it| region.start <= it.start && it.end <= region.end)
        };
        let is_current =
            self.control.header(rank).directory.detachments.load(Relaxed) == *detachments;
        if is_current && grids(pieces).all(is_in_region) {
            Ok(Address(0))
        } else {
            self.check_attached(pieces)
        }
    }

    fn check_attached(&mut self, pieces: &[Piece]) -> Result<Address> {
        let rank = self.rank;
        let directory = &self.control.header(rank).directory;
        let table = Table::open(directory, &mut self.table)?;
        if let Some(region) = pieces.first().and_then(|it| table.preceding(it.offset)) {
            self.last_region = (region.start..region.end, directory.detachments.load(Relaxed));
        }
        let is_covered = |grid: &Grid| {
            grid.hull().is_some_and(|hull| table.first_uncovered([hull].into_iter()).is_none())
        };
        let doubtful = grids(pieces).filter(|grid| !is_covered(grid));
        match table.first_uncovered(doubtful.flat_map(Grid::runs)) {
            None => Ok(Address(0)),
            Some(Range { start, end }) => bail!(
                RmaRange,
                "an earlier operation was refused: bytes {start:#x}..{end:#x} on rank {rank} are not attached"
            ),
        }
    }

    fn access(&mut self, command: &Command, results: &mut Vec<u8>) -> Result<()> {
        let base = self.check(command.pieces)?;
        if results.len() + command.len > MOST_RESULTS {
            bail!(Intern, "a batch of one-sided operations is longer than any origin makes");
        }
        let latch = &self.control.header(self.rank).accumulating;
        let is_on_gpu = |it: &Piece| !transom_gpu::is_of_host(base.plus(it.offset).0);
        // SAFETY: the pieces lie in this rank's part, and own memory is settled at once.
        unsafe {
            match transom_gpu::is_expected() && command.pieces.iter().any(is_on_gpu) {
                true => run(command, &mut AnyMemory(base), latch, results),
                false => run(command, &mut OwnMemory(base), latch, results),
            }
        }
    }
}

fn member(control: &ControlBlock, rank: Rank) -> Member<'_> {
    Member { group: &control.near, rank: control.place_of(rank), has_proxies: true }
}

impl Exposed {
    #[inline(never)]
    fn serve_any(
        &mut self,
        origin: Requester,
        mut commands: &[u8],
        answers: &mut Answers<'_>,
    ) -> Result<()> {
        let (mut results, mut outcome, me) = (std::mem::take(&mut self.results), Ok(()), self.rank);
        results.clear();
        while !commands.is_empty() {
            let command = Command::read(&mut commands)?;
            let (locks, exposures) = (|| self.control.locks(), || self.control.exposures());
            let member = || member(&self.control, me);
            let scope = || self.control.placed(command.scope(me));
            match (command.code, command.pieces) {
                // After a refusal, what ends the epoch must still be done.
                (
                    Code::Put | Code::Get | Code::Accumulate | Code::Fetch | Code::CompareAndSwap,
                    _,
                ) => outcome = outcome.and(self.access(&command, &mut results)),
                (Code::Post, _) => exposures().post(origin.rank, member().rank, &member()),
                (Code::Complete, _) => exposures().complete(&[member().rank], &member()),
                (Code::Describe, _) => results.extend(self.description().as_bytes()),
                (Code::Unlock, _) => locks().release(scope(), &member()),
                (Code::Lock | Code::TryLockAll, _) => {
                    let Err(contender) = locks().try_acquire(scope(), &member()) else {
                        continue;
                    };
                    if command.code == Code::TryLockAll {
                        bail!(Pending, "the lock is not free");
                    }
                    let queue =
                        if let Scope::One(_, mode) = scope() { 1 + mode as usize } else { 0 };
                    self.waiting[queue].push_back((origin, contender));
                    return Ok(());
                }
                (Code::Stream, &[Piece { offset, count: 1, .. }]) => {
                    let address = self.check(command.pieces)?.plus(offset).0;
                    // SAFETY: the run lies in the window, and the origin's epoch lasts until it has come.
                    answers.stream(
                        origin,
                        unsafe { Buffer::of_bytes(address, command.len) }.located()?,
                    );
                    return Ok(());
                }
                (Code::Pull | Code::Push, &[Piece { offset, count: 1, .. }]) => {
                    let here = self.check(command.pieces)?.plus(offset);
                    // SAFETY: the run lies in the window.
                    unsafe { copy_for_origin(self.group.process(origin.rank), &command, here) }?;
                }
                (Code::Stream | Code::Pull | Code::Push, _) => {
                    bail!(Intern, "a one-sided operation has arrived garbled")
                }
            }
        }
        outcome?;
        if let Some(index) = counter_in(origin.tag) {
            self.control.count(me, index)?;
        }
        if results.len() > ONE_LINE {
            answers.send(origin, results);
        } else {
            answers.send(origin, &results[..]);
            self.results = results;
        }
        Ok(())
    }
}

impl Handler for Exposed {
    fn serve(&mut self, origin: Requester, query: &[u8], answers: &mut Answers<'_>) -> Result<()> {
        let is_plain = counter_in(origin.tag).is_none() && !transom_gpu::is_expected();
        let is_short = |it: &Command| {
            matches!(it.code, Code::Put | Code::Get)
                || it.kernel.is_some_and(|it| it.is_collective())
        };
        let Some(command) = Command::read_lone(query).filter(|it| is_plain && is_short(it)) else {
            return self.serve_any(origin, query, answers);
        };
        let address = self.check(command.pieces)?.plus(command.pieces[0].offset).0;
        let (data, len) = (command.data.as_ptr().expose_provenance(), command.len);
        let mut result = [0; ONE_LINE];
        let result = &mut result[..if command.has_result() { len } else { 0 }];
        let latch = &self.control.header(self.rank).accumulating;
        let held = command.kernel.map(|_| latch.hold()).transpose()?;
        // SAFETY: the run lies in the window, and the result and the data are as long where used.
        unsafe {
            move_run(result.as_mut_ptr().expose_provenance(), address, result.len());
            match command.kernel {
                Some(kernel) => kernel.combine(data, address, address, len),
                None => move_run(address, data, command.data.len()),
            }
        }
        drop(held);
        answers.send(origin, &*result);
        Ok(())
    }

    fn is_waiting(&self) -> bool {
        self.waiting.iter().any(|queue| !queue.is_empty())
    }

    fn resume(&mut self, answers: &mut Answers<'_>) -> Option<Instant> {
        let (locks, mut alarm) = (self.control.locks(), None);
        let me = member(&self.control, self.rank);
        for queue in &mut self.waiting {
            while let Some((_, contender)) = queue.front_mut() {
                if let Err(time) = locks.retry(contender, &me) {
                    alarm = alarm.into_iter().chain(time).min();
                    break;
                }
                answers.send(queue.pop_front().expect("the first").0, Vec::new());
            }
        }
        alarm.map(instant_of)
    }
}

#[cfg(test)]
mod tests {
    use transom_comm::{ErrorClass, Query, Service};
    use transom_datatype::{Datatype, Primitive};

    use super::super::command::{Action, Batch, Order};
    use super::*;

    #[test]
    fn no_query_reaches_beyond_the_part() {
        transom_comm::init().unwrap();
        let (solo, mut memory) = (transom_comm::solo(), [0_u8; 3 * 64]);
        let block = solo.share_memory(Ok(ControlBlock::bytes(&solo, &solo))).unwrap();
        let control = ControlBlock::new(block, &solo, &solo).into();
        let (start, service) = (memory.as_mut_ptr().expose_provenance() + 64, Service::of(&solo));
        let part = Segment { address: start, len: 64, unit: 1 };
        // SAFETY: the service is closed below.
        service.open(unsafe { Exposed::new(&solo, control, Some(part)) }).unwrap();
        let ones = [1_u8; 8];
        // SAFETY: the array outlasts the buffer.
        let source = unsafe { Buffer::of_bytes(ones.as_ptr().expose_provenance(), 8) };
        let byte = Datatype::of(Primitive::Byte);
        let grid = byte.hvector(2, 1, 3).and_then(|row| row.hvector(4, 1, -11)).unwrap();
        let put_as = |datatype: &Datatype, offset| {
            let (mut batch, cursor) = (Batch::default(), datatype.layout().cursor_at(0));
            batch.add(
                &mut Order { action: Action::Put(&source), offset, cursor, left: 0..8 },
                4096,
                false,
            );
            batch.query.head
        };
        let put = |offset| put_as(&byte, offset);
        let ask = |head| service.ask(0, &mut Query { head, ..Query::default() }).wait();
        for offset in [57, 64, start, usize::MAX - 3, -8_isize as usize] {
            assert_eq!(ask(put(offset)).unwrap_err().class(), ErrorClass::RmaRange);
        }
        ask(put(56)).unwrap();
        assert_eq!(
            [32, 33, 60, 61].map(|at| ask(put_as(&grid, at)).is_ok()),
            [false, true, true, false]
        );
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut garbled = put_as(if random.bool() { &byte } else { &grid }, random.usize(..64));
            // The code stays, so that no answer has bytes for which the query has no room.
            let at = random.usize(1..garbled.len());
            garbled[at] = random.u8(..);
            garbled.truncate(random.usize(1..2 * garbled.len()));
            let _ = ask(garbled);
        }
        service.close();
        assert!(memory[..64] == [0; 64] && memory[128..] == [0; 64] && memory[64..128] != [0; 64]);
    }
}
