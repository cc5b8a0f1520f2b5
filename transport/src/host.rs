//! What any thread of a rank may do to the other ranks on its host, without a lock.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, fence};
use std::sync::{Mutex, OnceLock};

use crate::libfabric::Libfabric;
use crate::loss::Losses;
use crate::memory::Spare;
use crate::net::Network;
use crate::peers::Outsiders;
use crate::roster::Roster;
use crate::segment::Segment;
use crate::startup::Launcher;
use crate::{CopyCounters, Doorbell, Process};

/// This rank's view of its job.
pub struct Host {
    pub(crate) segment: Segment,
    me: Process,
    pub(crate) launcher: &'static dyn Launcher,
    oversubscribed: bool,
    /// What a trial copy from each peer has shown; see `single_copy`.
    pub(crate) reachable: Box<[AtomicU8]>,
    pub(crate) probe_value: u64,
    /// Present if the job has other hosts.
    pub(crate) roster: Option<Roster>,
    pub(crate) outsiders: Mutex<Outsiders>,
    pub(crate) losses: Losses,
    pub(crate) answerer: OnceLock<crate::net::Answerer>,
    pub(crate) spares: Mutex<Vec<Spare>>,
    pub(crate) network: OnceLock<&'static Network>,
    /// Present if it, and not sockets, reaches the job's other hosts.
    pub(crate) libfabric: OnceLock<&'static Libfabric>,
    pub(crate) starting_network: Mutex<()>,
}

impl Host {
    pub(crate) fn new(
        segment: Segment,
        me: Process,
        roster: Option<Roster>,
        launcher: &'static dyn Launcher,
        single_copy: bool,
    ) -> Host {
        Host {
            roster,
            outsiders: Mutex::default(),
            losses: Losses::default(),
            answerer: OnceLock::new(),
            spares: Mutex::default(),
            network: OnceLock::new(),
            libfabric: OnceLock::new(),
            starting_network: Mutex::default(),
            me,
            launcher,
            oversubscribed: segment.size > segment.preamble().cores.load(Relaxed) as usize,
            reachable: Self::untried(segment.size, single_copy),
            probe_value: Self::probe_value_of(&segment, me),
            segment,
        }
    }

    /// This process.
    #[inline]
    pub fn me(&self) -> Process {
        self.me
    }

    /// Its rank in the job.
    pub fn rank(&self) -> usize {
        self.rank_of(self.me).expect("a process belongs to its own job")
    }

    /// The number of ranks in the job, on all hosts.
    #[inline]
    pub fn size(&self) -> usize {
        self.roster.as_ref().map_or(self.segment.size, |roster| roster.size)
    }

    /// Makes a network's input ring the bell. Call it before each sleep on that.
    #[inline]
    pub fn watch_sockets(&self) {
        if let Some(network) = self.network.get() {
            network.watch_for_input();
            self.libfabric.get().inspect(|fabric| fabric.watch_for_input());
        }
    }

    /// The cores that this host's ranks may keep busy together, however each is bound.
    pub fn cores(&self) -> usize {
        self.segment.preamble().cores.load(Relaxed).max(1) as usize
    }

    /// Whether the job has more ranks than usable cores, so that spinning holds up the rank waited for.
    #[inline]
    pub fn is_oversubscribed(&self) -> bool {
        self.oversubscribed
    }

    /// Whether a core is left when every rank has one.
    pub fn has_spare_core(&self) -> bool {
        self.segment.size < self.cores()
    }

    /// The bell on which this rank's threads sleep.
    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        &self.segment.slot(self.me).bell
    }

    /// Makes `process` look again at whatever it waits for. This is a fence, and a system call only if it sleeps.
    #[inline]
    pub fn wake(&self, process: Process) {
        self.segment.slot(process).bell.ring();
    }

    /// [`wake`](Self::wake) for all of `processes` but this one, with one fence.
    #[inline(always)]
    pub fn wake_others(&self, processes: &[Process]) {
        // Pairs with the fence in `Doorbell::arm`.
        fence(SeqCst);
        for &process in processes.iter().filter(|&&process| process != self.me) {
            self.segment.slot(process).bell.ring_after_fence();
        }
    }

    /// Whether `process` holds so many unexpected messages that senders should keep their data.
    #[inline]
    pub fn is_congested(&self, process: Process) -> bool {
        self.is_near(process) && self.segment.slot(process).congested.load(Relaxed) != 0
    }

    /// Sets what [`is_congested`](Self::is_congested) says of this rank.
    pub fn set_congested(&self, congested: bool) {
        self.segment.slot(self.me).congested.store(congested.into(), Relaxed);
    }

    /// One of the [`SHARED_COPIES`](crate::SHARED_COPIES) sets of counters that `sender` hands out.
    pub fn copy_counters(&self, sender: Process, index: usize) -> &CopyCounters {
        &self.segment.slot(sender).copies[index]
    }
}
