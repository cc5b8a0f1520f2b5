//! The words that a file's ranks share: the shared file pointer and the locks of atomic mode.
//!
//! On one host they live in shared memory, so a file needs no hidden companion and no lock of the file
//! system. The lock is a bakery: a rank publishes its range, draws a ticket, and waits for the
//! earlier tickets whose ranges conflict. Ranks that do not conflict never wait for each other.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};

use crossbeam_utils::CachePadded;
use transom_comm::{Communicator, Group, Result, host, wait_until};
use transom_transport::{SharedMemory, locked};

use crate::control_server::Client;
use crate::storage::Direction;
use crate::two_phase::share;

type Line = CachePadded<[AtomicU64; 4]>;

/// A rank's ticket while it neither holds nor wants the lock.
const IDLE: u64 = 0;
/// Its ticket while it draws one. This comes before every real ticket.
const DRAWING: u64 = 1;

pub(crate) struct Control {
    keeper: Keeper,
    /// A rank has one lock at a time, so its threads take turns.
    lock_in_use: Mutex<()>,
}

enum Keeper {
    Words(Words),
    RankZero(Client),
}

impl Control {
    /// Collective. The shared pointer starts at `start`.
    pub fn new(communicator: &Communicator, start: u64) -> Result<Control> {
        let keeper = if communicator.hosts().is_some() {
            Keeper::RankZero(Client::start(communicator, start))
        } else {
            let memory = share(communicator, (1 + communicator.size()) * size_of::<Line>())?;
            let words =
                Words { memory, group: communicator.group().clone(), rank: communicator.rank() };
            // The first rank to get here sets it; the others may already have moved it on.
            let _ = words.pointer(0).compare_exchange(0, start, SeqCst, SeqCst);
            Keeper::Words(words)
        };
        Ok(Control { keeper, lock_in_use: Mutex::new(()) })
    }

    /// Call it once every rank has come to close the file.
    pub fn close(&self) {
        if let Keeper::RankZero(client) = &self.keeper {
            client.stop();
        }
    }

    /// Moves the shared pointer, which counts in bytes of the view, and returns where it was.
    /// Successive views take turns with two pointers, so the next can be set while one is in use.
    pub fn advance_pointer(&self, view_number: u64, bytes: usize) -> usize {
        (match &self.keeper {
            Keeper::Words(words) => words.pointer(view_number % 2).fetch_add(bytes as u64, SeqCst),
            Keeper::RankZero(client) => client.add_to_pointer(view_number % 2, bytes as u64),
        }) as usize
    }

    pub fn pointer(&self, view_number: u64) -> usize {
        self.advance_pointer(view_number, 0)
    }

    pub fn set_pointer(&self, view_number: u64, position: usize) {
        match &self.keeper {
            Keeper::Words(words) => words.pointer(view_number % 2).store(position as u64, SeqCst),
            Keeper::RankZero(client) => client.set_pointer(view_number % 2, position as u64),
        }
    }

    /// Excludes conflicting accesses to `bytes` until the guard is dropped.
    pub fn lock(&self, bytes: Range<u64>, direction: Direction) -> RangeGuard<'_> {
        let turn = locked(&self.lock_in_use);
        match &self.keeper {
            Keeper::Words(words) => words.lock(bytes, direction == Direction::Write),
            Keeper::RankZero(client) => client.lock(bytes, direction == Direction::Write),
        }
        RangeGuard { keeper: &self.keeper, _turn: turn }
    }
}

struct Words {
    memory: SharedMemory,
    group: Group,
    rank: usize,
}

impl Words {
    fn pointer(&self, which: u64) -> &AtomicU64 {
        &self.memory.atomics::<Line>(0, 1)[0][which as usize]
    }

    fn lock(&self, bytes: Range<u64>, is_write: bool) {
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
    keeper: &'a Keeper,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for RangeGuard<'_> {
    fn drop(&mut self) {
        match self.keeper {
            Keeper::Words(words) => words.publish(IDLE),
            Keeper::RankZero(client) => client.unlock(),
        }
    }
}
