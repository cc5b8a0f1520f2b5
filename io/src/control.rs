//! The words that a file's ranks share: the shared file pointer and the locks of atomic mode.
//!
//! They live in shared memory, so a file needs no hidden companion and no lock of the file
//! system. The lock is a bakery: a rank publishes its range, draws a ticket, and waits for the
//! earlier tickets whose ranges conflict. Ranks that do not conflict never wait for each other.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;
use transom_comm::{Group, host, wait_until};
use transom_transport::SharedMemory;

use crate::storage::Direction;

type Line = CachePadded<[AtomicU64; 4]>;

/// A rank's ticket while it neither holds nor wants the lock.
const IDLE: u64 = 0;
/// Its ticket while it draws one. This comes before every real ticket.
const DRAWING: u64 = 1;

pub(crate) struct Control {
    memory: SharedMemory,
    group: Group,
    rank: usize,
    /// A rank has one entry, so its threads take turns.
    entry_in_use: Mutex<()>,
}

impl Control {
    pub fn size_for(ranks: usize) -> usize {
        (1 + ranks) * size_of::<Line>()
    }

    pub fn new(memory: SharedMemory, group: Group, rank: usize) -> Control {
        Control { memory, group, rank, entry_in_use: Mutex::new(()) }
    }

    /// The shared pointer, in bytes of the view. Successive views take turns with two words, so
    /// the next one can be cleared while this one is still in use.
    pub fn pointer(&self, view_number: u64) -> &AtomicU64 {
        &self.memory.atomics::<Line>(0, 1)[0][view_number as usize % 2]
    }

    /// Excludes conflicting accesses to `bytes` until the guard is dropped.
    pub fn lock(&self, bytes: Range<u64>, direction: Direction) -> RangeGuard<'_> {
        let entry = self.entry_in_use.lock().unwrap_or_else(PoisonError::into_inner);
        let is_write = direction == Direction::Write;
        let [ticket, start, end, writes] = &*self.entries()[self.rank];
        start.store(bytes.start, SeqCst);
        end.store(bytes.end, SeqCst);
        writes.store(is_write.into(), SeqCst);
        ticket.store(DRAWING, SeqCst);
        let mine = DRAWING + 1 + self.memory.atomics::<Line>(0, 1)[0][2].fetch_add(1, SeqCst);
        self.publish(mine);
        // A range read after its ticket may be a later one. Then the earlier lock is gone, and
        // the wake-up that follows its release makes us look again.
        let blocks = |[ticket, start, end, writes]: &[AtomicU64; 4]| {
            (DRAWING..mine).contains(&ticket.load(SeqCst))
                && start.load(SeqCst) < bytes.end
                && bytes.start < end.load(SeqCst)
                && (is_write || writes.load(SeqCst) != 0)
        };
        wait_until(|| !self.entries().iter().any(|entry| blocks(entry)));
        RangeGuard { control: self, _entry: entry }
    }

    fn entries(&self) -> &[Line] {
        self.memory.atomics(size_of::<Line>(), self.group.size())
    }

    fn publish(&self, ticket: u64) {
        self.entries()[self.rank][0].store(ticket, SeqCst);
        for (rank, entry) in self.entries().iter().enumerate() {
            if rank != self.rank && entry[0].load(SeqCst) != IDLE {
                host().wake(self.group.process(rank));
            }
        }
    }
}

pub(crate) struct RangeGuard<'a> {
    control: &'a Control,
    _entry: MutexGuard<'a, ()>,
}

impl Drop for RangeGuard<'_> {
    fn drop(&mut self) {
        self.control.publish(IDLE);
    }
}
