//! Ends the job when a rank of this host dies, where no launcher does: by default Slurm lets
//! the other tasks of a step run on.
//!
//! The running ranks form a ring, in which a thread of each watches the next.
//!
//! Cost: one system call four times a second.

use std::thread;
use std::time::Duration;

use crate::life_cycle::exit;
use crate::{Error, Helper, Host, Job, Process, RankState, Result, liveness};

const PERIOD: Duration = Duration::from_millis(250);

/// Lets others watch this rank. Call it before the rank counts as running.
pub(crate) fn enter(job: &Job, me: Process) -> Result<()> {
    liveness::hold(&job.segment.file, me.index()).map_err(Error::trying_to("lock the job's memory"))
}

pub(crate) fn start(host: &'static Host) -> Result<()> {
    if host.segment.size == 1 {
        return Ok(());
    }
    let watch = move || {
        loop {
            thread::sleep(PERIOD);
            if host.life_cycle().is_running() {
                check_next(host);
            }
            host.follow_up_loss();
        }
    };
    Helper::Monitor.spawn(watch).map(drop).map_err(Error::trying_to("watch the other ranks"))
}

fn check_next(host: &Host) {
    let (segment, me) = (&host.segment, host.me().index());
    let state = |process| segment.slot(process).state();
    let mut others = (me + 1..segment.size).chain(0..me).map(Process::new);
    let next = others.find(|&other| state(other) != RankState::Finalized);
    let Some(next) = next.filter(|next| liveness::has_ended(&segment.file, next.index())) else {
        return;
    };
    // It may have finalized since the first look.
    match state(next) {
        RankState::Finalized => {}
        // It has given the reason.
        RankState::Aborted(code) => {
            host.life_cycle().set_state(RankState::Aborted(code));
            exit(code)
        }
        RankState::NotStarted | RankState::Running => {
            host.declare_lost(next, "it ended without calling MPI_Finalize")
        }
    }
}
