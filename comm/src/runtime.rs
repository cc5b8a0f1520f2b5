//! The state of this process (chapter 11): made by the first `init`, and kept until the process ends.

use std::sync::{Mutex, OnceLock, PoisonError};

use spin::Yield;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use transom_transport::{Host, RankState};

use crate::collective::{Purpose, Steps};
use crate::engine::Engine;
use crate::{Communicator, Context, Group, Process, Result, block_on, wait_until};

struct Runtime {
    host: &'static Host,
    /// Held for one step of progress at most, never across a sleep or a user's callback.
    engine: SpinMutex<Engine, Yield>,
    world: Communicator,
    solo: Communicator,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();
/// The world model and each session count as one user.
static USERS: Mutex<usize> = Mutex::new(0);

#[inline]
fn runtime() -> &'static Runtime {
    RUNTIME.get().expect("the language bindings call `init` first")
}

#[inline]
pub(crate) fn engine() -> SpinMutexGuard<'static, Engine> {
    runtime().engine.lock()
}

pub(crate) fn me() -> Option<Process> {
    RUNTIME.get().map(|runtime| runtime.host.me())
}

/// Joins the job. Local; each call is balanced by one [`finalize`] or [`release`].
pub fn init() -> Result<()> {
    let mut users = USERS.lock().unwrap_or_else(PoisonError::into_inner);
    if RUNTIME.get().is_none() {
        let (host, endpoint) = Host::join()?;
        let predefined = |name, context, processes: Vec<Process>| {
            let communicator =
                Communicator::new(Group::seen_by(Some(host.me()), processes), None, context, None);
            communicator.set_name(name);
            communicator
        };
        RUNTIME.get_or_init(|| Runtime {
            host,
            engine: SpinMutex::new(Engine::new(host, endpoint)),
            world: predefined(
                "MPI_COMM_WORLD",
                Context::WORLD,
                (0..host.size()).map(Process::new).collect(),
            ),
            solo: predefined("MPI_COMM_SELF", Context::SOLO, vec![host.me()]),
        });
    }
    *users += 1;
    host().set_state(RankState::Running);
    Ok(())
}

/// Ends the world model. Collective, so that no rank leaves while another still needs it to make progress.
pub fn finalize() -> Result<()> {
    let met = block_on(Steps::blocking(&runtime().world, Purpose::Finalize).barrier());
    // Every rank has finished its receives, so what is still unsent will never be wanted.
    leave(|| true);
    met
}

/// Ends a session. It waits only until this process's sends have left it.
pub fn release() {
    leave(|| engine().has_sent_everything());
}

fn leave(is_quiet: impl FnMut() -> bool) {
    let mut users = USERS.lock().unwrap_or_else(PoisonError::into_inner);
    *users = users.saturating_sub(1);
    if *users == 0 {
        wait_until(is_quiet);
        host().set_state(RankState::Finalized);
    }
}

/// Ends the whole job with this exit code.
pub fn abort(code: i32) -> ! {
    use std::io::Write;
    // What the program has printed must not be lost; nothing can be done if it is.
    let _ = std::io::stdout().flush();
    // SAFETY: a null stream asks the C library to flush all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    if let Some(runtime) = RUNTIME.get() {
        runtime.host.set_state(RankState::Aborted(code));
    }
    // SAFETY: always sound. Exit handlers are skipped because they may call MPI and wait for ever.
    unsafe { libc::_exit(code) }
}

/// This rank's view of the job. Like `world` and `solo`, it needs an earlier [`init`].
#[inline]
pub fn host() -> &'static Host {
    runtime().host
}

/// `MPI_COMM_WORLD`.
pub fn world() -> Communicator {
    runtime().world.clone()
}

/// `MPI_COMM_SELF`.
pub fn solo() -> Communicator {
    runtime().solo.clone()
}
