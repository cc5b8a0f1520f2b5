//! Notified operations, as drafted for section 12.6 of MPI 5.1: each raises a counter at its
//! target once it has taken effect there.
//!
//! Cost: on mapped memory, one atomic addition. Elsewhere the counter's number rides with the
//! operation's last record, and between hosts nothing comes back.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_utils::CachePadded;
use transom_comm::{Errand, Error, ErrorClass, Rank, Result, bail, host, lacking, progress};
use transom_transport::{Lock, SharedMemory};

use crate::Window;
use crate::check::Relay;
use crate::control::ControlBlock;
use crate::needs::Awaited;
use crate::remote::Flush;

/// The most counters that a rank can have in one window.
pub const MOST_COUNTERS: usize = 1 << 16;

type Counter = CachePadded<AtomicU64>;

/// The counters of all ranks. Those of this host are in one block.
#[derive(Default)]
pub(crate) struct Counters(Lock<Option<Table>>);

struct Table {
    memory: SharedMemory,
    /// How many each rank has. There is one number if they are alike.
    counts: Vec<usize>,
    /// How many lie before those of each place.
    starts: Vec<usize>,
}

fn count_of(counts: &[usize], rank: Rank) -> usize {
    counts[rank.min(counts.len() - 1)]
}

impl ControlBlock {
    /// `rank` must share memory with this process.
    fn with_counter<T>(
        &self,
        rank: Rank,
        index: usize,
        action: impl FnOnce(&Counter) -> T,
    ) -> Result<T> {
        match &*self.counters.0.lock() {
            Some(Table { memory, counts, starts }) if index < count_of(counts, rank) => {
                let offset = (starts[self.place_of(rank)] + index) * size_of::<Counter>();
                Ok(action(&memory.atomics(offset, 1)[0]))
            }
            other => {
                Err(no_such(rank, index, other.as_ref().map_or(0, |it| count_of(&it.counts, rank))))
            }
        }
    }

    pub fn counter(&self, rank: Rank, index: usize) -> Result<u64> {
        self.with_counter(rank, index, |counter| counter.load(SeqCst))
    }

    /// Raises a counter of `rank`.
    pub fn count(&self, rank: Rank, index: usize) -> Result<()> {
        self.with_counter(rank, index, |counter| counter.fetch_add(1, SeqCst))?;
        host().wake(self.near.process(self.place_of(rank)));
        Ok(())
    }
}

#[cold]
fn no_such(rank: Rank, index: usize, count: usize) -> Error {
    let index = index as isize;
    let cause =
        format_args!("there is no counter {index} among the {count} that rank {rank} has set");
    Error::new(ErrorClass::RmaNotification, cause)
}

impl Window {
    /// Gives this rank `count` counters, all zero, in place of those that it has. Collective.
    pub fn set_counters(&self, count: usize) -> Result<()> {
        let check = || {
            if count > MOST_COUNTERS {
                bail!(Arg, "a rank can have 0 to {MOST_COUNTERS} counters, not {}", count as isize);
            }
            self.complete_issued(None, Flush::Remote)
        };
        self.communicator.meet_for(Errand::Counters)?;
        self.communicator.agree(check())?;
        let counts = match self.is_spread && self.communicator.is_uniform(count)? {
            true => vec![count],
            false => self.communicator.all_gather_value(count)?,
        };
        let mut total = 0;
        let start = |place| {
            let start = total;
            total += count_of(&counts, self.control.rank_at(place));
            start
        };
        let starts = (0..self.control.near.size()).map(start).collect();
        let memory = self.communicator.share_memory(Ok(total * size_of::<Counter>()))?;
        let old = self.control.counters.0.lock().replace(Table { memory, counts, starts });
        drop(old);
        self.communicator.synchronize()
    }

    /// How many counters `rank` has.
    pub fn counters_of(&self, rank: Rank) -> Result<usize> {
        self.peer(rank)?;
        Ok(self.control.counters.0.lock().as_ref().map_or(0, |it| count_of(&it.counts, rank)))
    }

    /// Runs `operation` on `target`, and raises that rank's counter `index` once it and all earlier
    /// ones of this thread have taken effect there. That needs no further call.
    pub fn notified<E: From<Error>>(
        &self,
        target: Rank,
        index: usize,
        operation: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let count = self.counters_of(target)?;
        if index >= count {
            return Err(no_such(target, index, count).into());
        }
        operation()?;
        if let Some(ledger) = &self.ledger {
            ledger.complete(Some(target), Flush::Remote, true);
            ledger.release(target, Relay::Signal);
        }
        match &self.origin {
            Some(origin) if origin.notify(target, index) => Ok(()),
            _ => Ok(self.control.count(target, index)?),
        }
    }

    /// This rank's counter `index`. What the operations that it counts have written can be read.
    pub fn counter(&self, index: usize) -> Result<u64> {
        progress();
        self.control.counter(self.rank, index).inspect(|_| self.note_signals())
    }

    /// Tells the checks that what the counters count has come before.
    pub fn note_signals(&self) {
        self.ledger.iter().for_each(|ledger| ledger.acquire(self.rank, &[Relay::Signal]));
    }

    /// The same, and sets it to zero in one step.
    pub fn reset_counter(&self, index: usize) -> Result<u64> {
        progress();
        self.control
            .with_counter(self.rank, index, |counter| counter.swap(0, SeqCst))
            .inspect(|_| self.note_signals())
    }

    /// Whether this rank's counter `index` is at least `value`, as the condition of a wait.
    pub fn has_counted(&self, index: usize, value: u64) -> bool {
        self.control.counter(self.rank, index).is_ok_and(|now| now >= value)
            || lacking(|| self.need(Awaited::Notifications { index, value }))
    }

    /// Returns once this rank's counter `index` is at least `value`.
    pub fn wait_for_counter(&self, index: usize, value: u64) -> Result<()> {
        let mut now = Ok(0);
        self.wait_for(Awaited::Notifications { index, value }, None, || {
            now = self.control.counter(self.rank, index);
            !now.as_ref().is_ok_and(|&now| now < value)
        })?;
        now.map(|_| self.note_signals())
    }
}
