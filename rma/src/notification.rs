//! Notified operations, as drafted for section 12.6 of MPI 5.1: each raises a counter at its
//! target once it has taken effect there.
//!
//! Cost: on mapped memory, one atomic addition. Elsewhere the counter's number rides with the
//! operation's last record, and between hosts nothing comes back.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_utils::CachePadded;
use spin::Yield;
use spin::mutex::SpinMutex;
use transom_comm::{Error, ErrorClass, Process, Rank, Result, bail, host, progress};
use transom_transport::SharedMemory;

use crate::Window;
use crate::needs::Awaited;
use crate::remote::Flush;

/// The most counters that a rank can have in one window.
pub const MOST_COUNTERS: usize = 1 << 16;

type Counter = CachePadded<AtomicU64>;

/// How many counters a rank has and, if it shares memory, how many lie before them.
#[derive(Clone, Copy, Default)]
struct Row {
    count: usize,
    first: usize,
}

/// The counters of all ranks. Those of this host are in one block.
#[derive(Default)]
pub(crate) struct Counters(SpinMutex<Option<(SharedMemory, Vec<Row>)>, Yield>);

impl Counters {
    fn count(&self, rank: Rank) -> usize {
        self.0.lock().as_ref().map_or(0, |(_, rows)| rows[rank].count)
    }

    /// `rank` must share memory with this process.
    fn with<T>(&self, rank: Rank, index: usize, action: impl FnOnce(&Counter) -> T) -> Result<T> {
        match &*self.0.lock() {
            Some((memory, rows)) if index < rows[rank].count => {
                Ok(action(&memory.atomics((rows[rank].first + index) * size_of::<Counter>(), 1)[0]))
            }
            other => Err(no_such(rank, index, other.as_ref().map_or(0, |it| it.1[rank].count))),
        }
    }

    pub fn value(&self, rank: Rank, index: usize) -> Result<u64> {
        self.with(rank, index, |counter| counter.load(SeqCst))
    }

    /// Raises a counter of `rank`, which is `process`.
    pub fn add(&self, rank: Rank, index: usize, process: Process) -> Result<()> {
        self.with(rank, index, |counter| counter.fetch_add(1, SeqCst))?;
        host().wake(process);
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
        self.communicator.agree(check())?;
        let mut total = 0;
        let row = |(rank, count): (Rank, usize)| {
            let first = total;
            total += if self.peers[rank].shares_memory { count } else { 0 };
            Row { count, first }
        };
        let rows = self.communicator.all_gather_value(count)?.into_iter().enumerate().map(row);
        let rows = rows.collect();
        let memory = self.communicator.share_memory(Ok(total * size_of::<Counter>()))?;
        let old = self.control.counters.0.lock().replace((memory, rows));
        drop(old);
        self.communicator.synchronize()
    }

    /// How many counters `rank` has.
    pub fn counters_of(&self, rank: Rank) -> Result<usize> {
        self.peer(rank).map(|_| self.control.counters.count(rank))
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
            ledger.complete(Some(target), false);
        }
        match &self.origin {
            Some(origin) if origin.notify(target, index) => Ok(()),
            _ => Ok(self.control.counters.add(target, index, self.process(target))?),
        }
    }

    /// This rank's counter `index`. What the operations that it counts have written can be read.
    pub fn counter(&self, index: usize) -> Result<u64> {
        progress();
        self.control.counters.value(self.rank, index)
    }

    /// The same, and sets it to zero in one step.
    pub fn reset_counter(&self, index: usize) -> Result<u64> {
        progress();
        self.control.counters.with(self.rank, index, |counter| counter.swap(0, SeqCst))
    }

    /// Returns once this rank's counter `index` is at least `value`.
    pub fn wait_for_counter(&self, index: usize, value: u64) -> Result<()> {
        let mut now = Ok(0);
        self.wait_for(Awaited::Notifications { index, value }, None, || {
            now = self.control.counters.value(self.rank, index);
            !now.as_ref().is_ok_and(|&now| now < value)
        })?;
        now.map(drop)
    }
}
