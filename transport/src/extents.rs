//! Which offsets of the job's memory are free.
//!
//! A file size limit bounds the offsets, so those of freed blocks are used again. The holes below
//! the top are kept in order in shared memory, since any rank may be the one that frees a block.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_utils::Backoff;

use crate::Process;

/// A further hole is forgotten, which wastes its offsets but no memory.
const MOST_HOLES: usize = 4096;

#[repr(C)]
pub(crate) struct Holes {
    /// The number of the process that has the lock plus one, or zero.
    holder: AtomicU32,
    count: AtomicU32,
    ranges: [[AtomicU64; 2]; MOST_HOLES],
}

impl Holes {
    /// If `dead` had the lock it may have left the holes half changed, so they are forgotten.
    pub fn release_from(&self, dead: Process) {
        if self.holder.load(Acquire) == dead.0 + 1 {
            self.count.store(0, Relaxed);
            self.holder.store(0, Release);
        }
    }
}

/// The holes, and the `top` above which everything is free, while they are locked.
pub(crate) struct Extents<'a> {
    holes: &'a Holes,
    top: &'a AtomicU64,
}

impl<'a> Extents<'a> {
    pub fn lock(holes: &'a Holes, top: &'a AtomicU64, me: Process) -> Self {
        let backoff = Backoff::new();
        // Pairs with the Release store in `drop`: a block that is used again has been emptied.
        while holes.holder.compare_exchange(0, me.0 + 1, Acquire, Relaxed).is_err() {
            backoff.snooze();
        }
        Extents { holes, top }
    }

    /// The start of `bytes` that were free and lie below `end`.
    pub fn take(&self, bytes: u64, end: u64) -> Option<u64> {
        let fits = |&index: &usize| self.hole(index).end - self.hole(index).start >= bytes;
        let Some(index) = (0..self.count()).find(fits) else {
            let grow = |top| (top + bytes <= end).then_some(top + bytes);
            return self.top.fetch_update(Relaxed, Relaxed, grow).ok();
        };
        let Range { start, end } = self.hole(index);
        self.replace(index..index + 1, Some(start + bytes..end).filter(|rest| !rest.is_empty()));
        Some(start)
    }

    pub fn give_back(&self, mut free: Range<u64>) {
        let ranges = &self.holes.ranges[..self.count()];
        let place = ranges.partition_point(|[start, _]| start.load(Relaxed) < free.start);
        let mut merged = place..place;
        if place > 0 && self.hole(place - 1).end == free.start {
            (merged.start, free.start) = (place - 1, self.hole(place - 1).start);
        }
        if place < self.count() && self.hole(place).start == free.end {
            (merged.end, free.end) = (place + 1, self.hole(place).end);
        }
        if self.top.compare_exchange(free.end, free.start, Relaxed, Relaxed).is_ok() {
            self.replace(merged, None);
        } else if self.count() - merged.len() < MOST_HOLES {
            self.replace(merged, Some(free));
        }
    }

    fn count(&self) -> usize {
        self.holes.count.load(Relaxed) as usize
    }

    fn hole(&self, index: usize) -> Range<u64> {
        let [start, end] = &self.holes.ranges[index];
        start.load(Relaxed)..end.load(Relaxed)
    }

    fn replace(&self, old: Range<usize>, new: Option<Range<u64>>) {
        let later = (old.end..self.count()).map(|index| self.hole(index));
        let tail: Vec<_> = new.into_iter().chain(later).collect();
        for ([start, end], hole) in self.holes.ranges[old.start..].iter().zip(&tail) {
            start.store(hole.start, Relaxed);
            end.store(hole.end, Relaxed);
        }
        self.holes.count.store((old.start + tail.len()) as u32, Relaxed);
    }
}

impl Drop for Extents<'_> {
    fn drop(&mut self) {
        self.holes.holder.store(0, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_first_fit_in_a_map_of_bytes() {
        const END: u64 = 300;
        let ranges = std::array::from_fn(|_| Default::default());
        let (holes, top) = (Holes { holder: 0.into(), count: 0.into(), ranges }, 0.into());
        let (mut random, mut is_used) = (fastrand::Rng::with_seed(3), [false; END as usize]);
        let (extents, mut blocks) = (Extents::lock(&holes, &top, Process(0)), Vec::new());
        for _ in 0..20_000 {
            if random.bool() && !blocks.is_empty() {
                let block: Range<usize> = blocks.swap_remove(random.usize(..blocks.len()));
                extents.give_back(block.start as u64..block.end as u64);
                is_used[block].fill(false);
                continue;
            }
            let len = random.usize(1..30);
            let first = is_used.windows(len).position(|bytes| !bytes.contains(&true));
            assert_eq!(extents.take(len as u64, END), first.map(|start| start as u64));
            if let Some(start) = first {
                is_used[start..start + len].fill(true);
                blocks.push(start..start + len);
            }
        }
    }
}
