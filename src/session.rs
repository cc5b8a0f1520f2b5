//! Joining and leaving a job.

use std::sync::OnceLock;

use transom_array::checkpoint::finish_saves;
use transom_comm as raw;

use crate::{Communicator, Group, Result};

/// A use of the library by this process, from [`init`] to [`finalize`](Self::finalize).
///
/// A program and its libraries may each have their own. Any thread may use anything in one.
/// A rank that exits without finalizing, say on an error, ends the whole job.
#[derive(Debug)]
#[must_use = "a session must be finalized"]
pub struct Session(());

/// Joins the job that `mpiexec` started. A program that was started alone is a job of one rank.
pub fn init() -> Result<Session> {
    raw::init()?;
    transom_dynamic::parent()?;
    Ok(Session(()))
}

/// Joins the job as [`init`] does, runs `body` with all its ranks, and finalizes if that succeeds.
pub fn run<R>(body: impl FnOnce(&Communicator) -> Result<R>) -> Result<R> {
    let session = init()?;
    raw::host().life_cycle().require_every_rank();
    let value = body(&session.world())?;
    session.finalize()?;
    Ok(value)
}

/// Ends every rank of the job at once, with this exit code.
pub fn abort(code: i32) -> ! {
    raw::abort(code)
}

impl Session {
    /// All ranks of the job.
    pub fn world(&self) -> Communicator {
        static WORLD: OnceLock<Communicator> = OnceLock::new();
        WORLD.get_or_init(|| Communicator::from_raw(raw::world())).clone()
    }

    /// This rank alone.
    pub fn solo(&self) -> Communicator {
        static SOLO: OnceLock<Communicator> = OnceLock::new();
        SOLO.get_or_init(|| Communicator::from_raw(raw::solo())).clone()
    }

    /// The names of the sets of processes that [`group`](Self::group) knows.
    pub fn process_sets(&self) -> Vec<String> {
        raw::process_sets::names().into_iter().map(String::from).collect()
    }

    /// The members of a process set.
    pub fn group(&self, process_set: &str) -> Result<Group> {
        raw::process_sets::group(process_set).map(Group)
    }

    /// Leaves the job together with all its ranks. Collective.
    ///
    /// It first waits for checkpoints that are being saved in the background, and has their error.
    pub fn finalize(self) -> Result<()> {
        let _call = raw::Call::enter("Session::finalize");
        finish_saves().and(raw::finalize())
    }

    /// Leaves without meeting the other ranks, for a session that not all of them have.
    /// The last session of a process waits until its messages have left.
    pub fn leave(self) {
        let _call = raw::Call::enter("Session::leave");
        if let Err(error) = finish_saves() {
            eprintln!("transom: warning: {error}");
        }
        raw::release();
    }
}
