//! How far a rank has come, and how it ends. Its slot shows that, and its launcher is told.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Host;
use crate::segment::Slot;

/// How far a rank has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankState {
    /// It has not initialised MPI.
    NotStarted,
    /// It has initialised MPI and not finalized it.
    Running,
    /// It has finalized MPI.
    Finalized,
    /// It has asked for the job to end with this code.
    Aborted(i32),
}

impl Slot {
    pub(crate) fn state(&self) -> RankState {
        // Pairs with the Release store in `set_state`.
        match self.state.load(Acquire) {
            0 => RankState::NotStarted,
            1 => RankState::Running,
            2 => RankState::Finalized,
            _ => RankState::Aborted(self.abort_code.load(Relaxed)),
        }
    }

    pub(crate) fn set_state(&self, state: RankState) {
        let word = match state {
            RankState::NotStarted => 0,
            RankState::Running => 1,
            RankState::Finalized => 2,
            RankState::Aborted(code) => {
                self.abort_code.store(code, Relaxed);
                3
            }
        };
        self.state.store(word, Release);
    }
}

/// This rank's dealings with whoever started it.
#[derive(Clone, Copy)]
pub struct LifeCycle<'a>(&'a Host);

impl Host {
    /// How far this rank has come, and the ways to end it.
    pub fn life_cycle(&self) -> LifeCycle<'_> {
        LifeCycle(self)
    }
}

impl LifeCycle<'_> {
    /// Which program of the launcher's command line this is, if Transom's launcher started it.
    pub fn appnum(self) -> Option<usize> {
        self.0.launcher.appnum()
    }

    /// Tells the launcher how far this rank has come.
    pub fn set_state(self, state: RankState) {
        self.0.segment.slot(self.0.me()).set_state(state);
        self.0.launcher.report(state);
    }

    /// Begins the world model: from now on a rank that exits without using MPI fails the job.
    /// With sessions alone it does not (section 11.3.1).
    pub fn require_every_rank(self) {
        self.0.segment.preamble().needs_every_rank.store(1, Relaxed);
    }

    /// Whether this rank has initialised MPI and not finalized it.
    pub fn is_running(self) -> bool {
        self.0.segment.slot(self.0.me()).state() == RankState::Running
    }

    /// Ends the job for a reason that no call of the program's could return.
    pub fn fail(self, reason: &str) -> ! {
        complain(self.0.rank(), self.0.size(), reason);
        self.set_state(RankState::Aborted(1));
        exit(1)
    }
}

pub(crate) fn complain(rank: usize, size: usize, reason: impl Display) {
    // One write keeps the line whole.
    let _ = std::io::stderr().write_all(format!("rank {rank} of {size}: {reason}\n").as_bytes());
}

pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: always sound. Exit handlers are skipped because they may call MPI.
    unsafe { libc::_exit(code) }
}
