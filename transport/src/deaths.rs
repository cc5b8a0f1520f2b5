//! What a launcher and its ranks tell each other so that a job can outlive some of them.
//!
//! In a job that tolerates failures, only the launcher says that a rank is dead, and only once its
//! process has ended or its host is given up. It lists such ranks in each host's memory.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use crate::{Host, Job, Process, RankState};

/// A job that loses more ranks than this ends.
const MOST_DEATHS: usize = 1 << 16;

#[repr(C)]
pub(crate) struct Deaths {
    are_tolerated: AtomicU32,
    /// Not zero once a rank has saved what a restart could go on from.
    has_checkpoint: AtomicU32,
    count: AtomicU32,
    /// So many of them died a while ago.
    settled: AtomicU32,
    ranks: [AtomicU32; MOST_DEATHS],
}

impl Deaths {
    pub fn are_tolerated(&self) -> bool {
        self.are_tolerated.load(Relaxed) != 0
    }
}

impl Job {
    /// Call it before any rank starts.
    pub fn tolerate_failures(&self) {
        self.segment.preamble().deaths.are_tolerated.store(1, Relaxed);
    }

    /// Frees what the process in `slot`, which has died, may have held in the job's memory.
    pub fn clean_up_after(&self, slot: usize) {
        self.segment.preamble().holes.release_from(Process::new(slot));
        // It is dead, and not absent, even if it never got as far as MPI.
        self.segment.slot(Process::new(slot)).set_state(RankState::Running);
    }

    /// Tells this host's ranks that `rank` of the job has died. Says whether there was room for that.
    pub fn report_death(&self, rank: usize) -> bool {
        let deaths = &self.segment.preamble().deaths;
        let count = deaths.count.load(Relaxed);
        let Some(place) = deaths.ranks.get(count as usize) else { return false };
        place.store(rank as u32, Relaxed);
        // Pairs with the Acquire load in `Host::deaths`.
        deaths.count.store(count + 1, Release);
        true
    }

    /// Has the ranks look at the deaths, of which the first `settled` lie a while back.
    pub fn announce_deaths(&self, settled: usize) {
        // Pairs with the Acquire load in `Host::deaths`.
        self.segment.preamble().deaths.settled.store(settled as u32, Release);
        for slot in (0..self.size()).map(|slot| self.segment.slot(Process::new(slot))) {
            for bell in [&slot.bell, &slot.attention.service_bell] {
                // A ringer may have died between disarming the bell and waking its sleepers.
                bell.arm();
                bell.ring();
            }
        }
    }

    /// Whether a rank has called [`Host::note_checkpoint`].
    pub fn has_checkpoint(&self) -> bool {
        self.segment.preamble().deaths.has_checkpoint.load(Relaxed) != 0
    }

    /// Whether the rank in `slot` has lost touch with a peer.
    pub fn has_lost_peer(&self, slot: usize) -> bool {
        self.segment.slot(Process::new(slot)).traffic.has_lost_peer.load(SeqCst) > 1
    }
}

impl Host {
    /// Whether the job goes on when a rank dies.
    pub fn tolerates_failures(&self) -> bool {
        self.segment.preamble().deaths.are_tolerated()
    }

    /// How many ranks have died, and how many of those a while ago.
    pub fn deaths(&self) -> (usize, usize) {
        let deaths = &self.segment.preamble().deaths;
        let settled = deaths.settled.load(Acquire);
        (deaths.count.load(Acquire) as usize, settled as usize)
    }

    /// One of those.
    pub fn dead(&self, index: usize) -> Process {
        self.process(self.segment.preamble().deaths.ranks[index].load(Relaxed) as usize)
    }

    /// Whether `process` is among them.
    pub fn has_died(&self, process: Process) -> bool {
        (0..self.deaths().0).any(|index| self.dead(index) == process)
    }

    /// Waits for the launcher to report a death that the kernel has shown, and says whether it has.
    pub fn await_death(&self, process: Process) -> bool {
        const STEP: Duration = Duration::from_micros(200);
        const STEPS: usize = 50_000;
        let mut pauses = (0..STEPS).map(|_| std::thread::sleep(STEP));
        self.tolerates_failures() && pauses.any(|()| self.has_died(process))
    }

    /// Tells the launcher that a restart would get further than this run's start.
    pub fn note_checkpoint(&self) {
        self.segment.preamble().deaths.has_checkpoint.store(1, Relaxed);
    }
}
