//! A rank's attached regions, sorted by address, in shared memory that origins search.
//!
//! The table has a gap where it was last changed, so attaching or detaching in rising or
//! falling order moves nothing, however many regions there are.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Result, host};
use transom_transport::{SharedId, SharedMemory};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, transmute};

use crate::heap::Home;
use crate::latch::{Held, Latch};

const FIRST_CAPACITY: usize = 1024;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Region {
    pub start: usize,
    pub end: usize,
    pub home: Home,
}

const REGION_WORDS: usize = size_of::<Region>() / size_of::<u64>();
type Entry = [AtomicU64; REGION_WORDS];

/// Where a rank's table is. Everything but `detachments` is read and written under the latch.
#[repr(C)]
pub(crate) struct Directory {
    latch: Latch,
    block: [AtomicU64; 2],
    count: AtomicU64,
    gap: AtomicU64,
    /// While this stands still, a region that was found once is still attached.
    pub detachments: AtomicU64,
}

/// A table, latched for as long as this lives.
pub(crate) struct Table<'a> {
    directory: &'a Directory,
    memory: &'a mut Option<SharedMemory>,
    _held: Held<'a>,
}

impl Region {
    pub fn contains(&self, bytes: &Range<usize>) -> bool {
        self.start <= bytes.start && bytes.end <= self.end
    }
}

impl<'a> Table<'a> {
    /// `memory` is this process's mapping of the table, which is renewed if the table has moved.
    pub fn open(directory: &'a Directory, memory: &'a mut Option<SharedMemory>) -> Result<Self> {
        let held = directory.latch.hold()?;
        let block: SharedId = transmute!(load(&directory.block));
        if block != memory.as_ref().map(SharedMemory::id).unwrap_or_default() {
            *memory = Some(host().map(block)?);
        }
        Ok(Table { directory, memory, _held: held })
    }

    pub fn len(&self) -> usize {
        self.directory.count.load(Relaxed) as usize
    }

    pub fn get(&self, index: usize) -> Option<Region> {
        let slot = if index < self.gap() { index } else { index + self.spare() };
        (index < self.len()).then(|| transmute!(load(&self.entries()[slot])))
    }

    /// The number of regions that start at or before `address`.
    pub fn count_up_to(&self, address: usize) -> usize {
        let starts_by = |entry: &Entry| entry[0].load(Relaxed) as usize <= address;
        let (before, after) =
            (&self.entries()[..self.gap()], &self.entries()[self.gap() + self.spare()..]);
        before.partition_point(starts_by) + after.partition_point(starts_by)
    }

    /// The last region that starts at or before `address`.
    pub fn preceding(&self, address: usize) -> Option<Region> {
        self.get(self.count_up_to(address).checked_sub(1)?)
    }

    /// The first of `runs` that the regions do not cover between them.
    pub fn first_uncovered(
        &self,
        mut runs: impl Iterator<Item = Range<usize>>,
    ) -> Option<Range<usize>> {
        runs.find(|run| {
            let mut from = run.start;
            while let Some(region) = self.preceding(from).filter(|it| from < it.end.min(run.end)) {
                from = region.end;
            }
            run.start >= run.end || from < run.end
        })
    }

    pub fn insert(&mut self, index: usize, region: Region) -> Result<()> {
        if self.spare() == 0 {
            self.grow()?;
        }
        self.move_gap(index);
        store(&self.entries()[index], transmute!(region));
        self.directory.gap.fetch_add(1, Relaxed);
        self.directory.count.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn remove(&mut self, index: usize) {
        self.move_gap(index);
        self.directory.count.fetch_sub(1, Relaxed);
        self.directory.detachments.fetch_add(1, Relaxed);
    }

    fn grow(&mut self) -> Result<()> {
        let larger = host().allocate((2 * self.len()).max(FIRST_CAPACITY) * size_of::<Entry>())?;
        for (to, from) in entries_of(&larger).iter().zip(self.entries()) {
            store(to, load(from));
        }
        self.directory.gap.store(self.len() as u64, Relaxed);
        store(&self.directory.block, transmute!(larger.id()));
        *self.memory = Some(larger);
        Ok(())
    }

    fn move_gap(&mut self, to: usize) {
        let (entries, gap, spare) = (self.entries(), self.gap(), self.spare());
        (to..gap).rev().for_each(|slot| store(&entries[slot + spare], load(&entries[slot])));
        (gap..to).for_each(|slot| store(&entries[slot], load(&entries[slot + spare])));
        self.directory.gap.store(to as u64, Relaxed);
    }

    fn gap(&self) -> usize {
        self.directory.gap.load(Relaxed) as usize
    }

    fn spare(&self) -> usize {
        self.entries().len() - self.len()
    }

    fn entries(&self) -> &[Entry] {
        self.memory.as_ref().map_or(&[], entries_of)
    }
}

fn entries_of(memory: &SharedMemory) -> &[Entry] {
    memory.atomics(0, memory.len() / size_of::<Entry>())
}

fn load<const N: usize>(words: &[AtomicU64; N]) -> [u64; N] {
    std::array::from_fn(|index| words[index].load(Relaxed))
}

fn store<const N: usize>(words: &[AtomicU64; N], values: [u64; N]) {
    words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
}
