//! What any thread of a rank may do to the other ranks on its host, without a lock.

use std::io::Write;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, fence};
use std::sync::{Mutex, OnceLock};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::job::{Place, scheduler};
use crate::net::Network;
use crate::peers::Outsiders;
use crate::roster::Roster;
use crate::segment::Segment;
use crate::{Doorbell, Endpoint, Error, Process, RankState, Result, Transfer, pmi, settings};

/// This rank's view of its job.
pub struct Host {
    pub(crate) segment: Segment,
    me: Process,
    appnum: Option<usize>,
    oversubscribed: bool,
    /// What a trial copy from each peer has shown; see `single_copy`.
    pub(crate) reachable: Box<[AtomicU8]>,
    pub(crate) probe_value: u64,
    /// Present if the job has other hosts.
    pub(crate) roster: Option<Roster>,
    pub(crate) outsiders: Mutex<Outsiders>,
    pub(crate) network: OnceLock<&'static Network>,
    pub(crate) starting_network: Mutex<()>,
}

impl Host {
    /// Joins the job that launched this process, or makes a job of one rank. The host lives as long as the process.
    pub fn join() -> Result<(&'static Host, Endpoint)> {
        let single_copy = settings::SINGLE_COPY.is_on()?;
        let (Place { segment, me, appnum }, listening) = match scheduler() {
            Some(descriptor) => pmi::join(descriptor)?,
            None => {
                let place = Place::claim()?;
                let listening = Roster::announce(&place.segment, place.me)?;
                (place, listening)
            }
        };
        if appnum.is_some() {
            crate::lifeline::hold();
        }
        segment.slot(me).set_state(RankState::Running);
        let host = &*Box::leak(Box::new(Host {
            roster: listening.as_ref().map(|_| Roster::read(&segment, me)).transpose()?,
            outsiders: Mutex::default(),
            network: OnceLock::new(),
            starting_network: Mutex::default(),
            me,
            appnum,
            oversubscribed: segment.size > segment.preamble().cores.load(Relaxed) as usize,
            reachable: Self::untried(segment.size, single_copy),
            probe_value: Self::probe_value_of(&segment, me),
            segment,
        }));
        host.segment.slot(me).traffic.rank.store(host.rank() as u32 + 1, Relaxed);
        if single_copy {
            host.admit_peers();
        }
        if let Some(listening) = listening {
            let network = Network::start(host, listening);
            let _ = host.network.set(network.map_err(Error::trying_to("start the network"))?);
        }
        Ok((host, Endpoint::new(host)))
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
        self.roster.as_ref().map_or(self.segment.size, |roster| roster.seats.len())
    }

    /// Makes a socket's input ring the bell. Call it before each sleep on that.
    #[inline]
    pub fn watch_sockets(&self) {
        if let Some(network) = self.network.get() {
            network.watch_for_input();
        }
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

    /// Whether a core is left when every rank has one.
    pub fn has_spare_core(&self) -> bool {
        self.segment.size < self.segment.preamble().cores.load(Relaxed) as usize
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

    /// One of the [`TRANSFERS`](crate::TRANSFERS) sets of counters that `sender` hands out.
    pub fn transfer(&self, sender: Process, index: usize) -> &Transfer {
        &self.segment.slot(sender).transfers[index]
    }

    /// Tells the launcher how far this rank has come.
    pub fn set_state(&self, state: RankState) {
        self.segment.slot(self.me).set_state(state);
        match state {
            RankState::Finalized => pmi::leave(None),
            RankState::Aborted(code) => pmi::leave(Some(code)),
            RankState::NotStarted | RankState::Running => {}
        }
        if matches!(state, RankState::Aborted(_)) && self.appnum.is_some() {
            // Behind a wrapper script, the launcher would not see this process end. If it is gone, so is the job.
            let _ = kill(self.launcher(), Signal::SIGCHLD);
        }
    }

    /// Whether this rank has initialised MPI and not finalized it.
    pub fn is_running(&self) -> bool {
        self.segment.slot(self.me).state() == RankState::Running
    }

    /// Ends the job for a reason that no call of the program's could return.
    pub fn fail(&self, reason: &str) -> ! {
        let line = format!("rank {} of {}: {reason}\n", self.rank(), self.size());
        let _ = std::io::stderr().write_all(line.as_bytes());
        self.set_state(RankState::Aborted(1));
        // SAFETY: always sound. Exit handlers are skipped because they may call MPI.
        unsafe { libc::_exit(1) }
    }

    pub(crate) fn launcher(&self) -> Pid {
        Pid::from_raw(self.segment.preamble().launcher.load(Relaxed))
    }
}
