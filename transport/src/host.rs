//! What any thread of a rank may do to the other ranks on its host, without a lock.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::job::Place;
use crate::segment::Segment;
use crate::{Doorbell, Endpoint, Process, RankState, Result, Transfer, settings};

/// This rank's view of its job.
pub struct Host {
    pub(crate) segment: Segment,
    me: Process,
    appnum: Option<usize>,
    oversubscribed: bool,
    /// What a trial copy from each peer has shown; see `single_copy`.
    pub(crate) reachable: Box<[AtomicU8]>,
    pub(crate) probe_value: u64,
}

impl Host {
    /// Joins the job that launched this process, or makes a job of one rank. The host lives as long as the process.
    pub fn join() -> Result<(&'static Host, Endpoint)> {
        settings::check_all()?;
        let single_copy = settings::SINGLE_COPY.is_on()?;
        let Place { segment, me, appnum } = Place::claim()?;
        if appnum.is_some() {
            crate::lifeline::hold();
        }
        let host = Box::leak(Box::new(Host {
            me,
            appnum,
            oversubscribed: segment.size > segment.preamble().cores.load(Relaxed) as usize,
            reachable: Self::untried(segment.size, single_copy),
            probe_value: Self::probe_value_of(&segment, me),
            segment,
        }));
        if single_copy {
            host.admit_peers();
        }
        host.set_state(RankState::Running);
        Ok((host, Endpoint::new(host)))
    }

    /// This process.
    #[inline]
    pub fn me(&self) -> Process {
        self.me
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn size(&self) -> usize {
        self.segment.size
    }

    /// Which program of the launcher's command line this is, or `None` if it was started alone.
    pub fn appnum(&self) -> Option<usize> {
        self.appnum
    }

    /// Whether the job has more ranks than usable cores, so that spinning holds up the rank waited for.
    #[inline]
    pub fn is_oversubscribed(&self) -> bool {
        self.oversubscribed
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

    /// Whether `process` holds so many unexpected messages that senders should keep their data.
    #[inline]
    pub fn is_congested(&self, process: Process) -> bool {
        self.segment.slot(process).congested.load(Relaxed) != 0
    }

    /// Sets what [`is_congested`](Self::is_congested) says of this rank.
    pub fn set_congested(&self, congested: bool) {
        self.segment.slot(self.me).congested.store(congested.into(), Relaxed);
    }

    /// One of the [`TRANSFERS`](crate::TRANSFERS) sets of counters that `sender` hands out.
    pub fn transfer(&self, sender: Process, index: usize) -> &Transfer {
        &self.segment.slot(sender).transfers[index]
    }

    /// Tells the launcher how far this rank has come.
    pub fn set_state(&self, state: RankState) {
        self.segment.slot(self.me).set_state(state);
        if matches!(state, RankState::Aborted(_)) && self.appnum.is_some() {
            // Behind a wrapper script, the launcher would not see this process end. If it is gone, so is the job.
            let _ = kill(self.launcher(), Signal::SIGCHLD);
        }
    }

    pub(crate) fn launcher(&self) -> Pid {
        Pid::from_raw(self.segment.preamble().launcher.load(Relaxed))
    }
}
