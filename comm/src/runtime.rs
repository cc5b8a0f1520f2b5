//! The state of this process (chapter 11): made by the first `init`, and kept until the process ends.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use spin::Yield;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use transom_diagnose::{Logbook, Moment, Reaction};
use transom_transport::{Host, RankState, locked};

use crate::collective::{Purpose, Steps};
use crate::engine::Engine;
use crate::{
    Communicator, Context, Group, Need, Process, Result, advance, block_on, call, check, lacking,
    settings, wait_at_most, wait_until,
};

struct Runtime {
    host: &'static Host,
    logbook: &'static Logbook,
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

#[inline]
pub(crate) fn logbook() -> &'static Logbook {
    runtime().logbook
}

#[inline]
pub(crate) fn try_logbook() -> Option<&'static Logbook> {
    RUNTIME.get().map(|runtime| runtime.logbook)
}

pub(crate) fn me() -> Option<Process> {
    RUNTIME.get().map(|runtime| runtime.host.me())
}

/// Joins the job. Local; each call is balanced by one [`finalize`] or [`release`].
pub fn init() -> Result<()> {
    let mut users = locked(&USERS);
    if RUNTIME.get().is_none() {
        let start = Moment::now();
        settings::check_all()?;
        let (host, endpoint) = transom_transport::join()?;
        let logbook: &Logbook = host.observer().logbook(host.me());
        logbook.set_reaction(match settings::DEADLOCK.choice()? {
            "abort" => Reaction::Abort,
            "warn" => Reaction::Warn,
            _ => Reaction::Off,
        });
        let predefined = |name, context, processes: Vec<Process>| {
            let communicator =
                Communicator::new(Group::seen_by(Some(host.me()), processes), None, context, None);
            communicator.set_name(name);
            communicator
        };
        RUNTIME.get_or_init(|| Runtime {
            host,
            logbook,
            engine: SpinMutex::new(Engine::new(host, endpoint)),
            world: predefined(
                "MPI_COMM_WORLD",
                Context::WORLD,
                (0..host.size()).map(|rank| host.process(rank)).collect(),
            ),
            solo: predefined("MPI_COMM_SELF", Context::SOLO, vec![host.me()]),
        });
        check::begin(logbook)?;
        call::attend(logbook, start)?;
    }
    *users += 1;
    logbook().set_one_caller(false);
    host().life_cycle().set_state(RankState::Running);
    Ok(())
}

/// Notes that the user who has just called [`init`] wants less than `MPI_THREAD_MULTIPLE`.
///
/// If it is the only one, other threads cannot end a wait, and need not be idle for a hang to be proven.
pub fn promise_one_caller() {
    logbook().set_one_caller(*locked(&USERS) == 1);
}

/// Ends the world model. Collective, so that no rank leaves while another still needs it to make progress.
pub fn finalize() -> Result<()> {
    let meet = || block_on(Steps::blocking(&runtime().world, Purpose::Finalize).barrier());
    let mut met = meet();
    if check::is_on() {
        // Each rank first matches what has come for it, and then takes in the answers to its sends.
        while advance() {}
        met = met.and_then(|()| meet());
        while advance() {}
        if met.is_ok() {
            check::report_unreceived();
        }
    }
    // Every rank has finished its receives, so what is still unsent to one will never be wanted.
    leave(|| engine().has_sent_to_other_jobs());
    met
}

/// Ends a session. It waits only until this process's sends have left it.
pub fn release() {
    leave(|| {
        engine().has_sent_everything() || lacking(|| Need::thing("its messages to be received"))
    });
}

fn leave(is_quiet: impl FnMut() -> bool) {
    let mut users = locked(&USERS);
    *users = users.saturating_sub(1);
    if *users == 0 {
        wait_until(is_quiet);
        check::report_leaks();
        let mut told = Vec::new();
        while !engine().take_leave(&mut told) {
            wait_at_most(Duration::from_micros(200), || false);
        }
        host().life_cycle().set_state(RankState::Finalized);
    }
}

/// Writes out what the program has printed, before it is ended.
pub(crate) fn flush_output() {
    use std::io::Write;
    let _ = std::io::stdout().flush();
    // SAFETY: a null stream asks the C library to flush all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the whole job with this exit code.
pub fn abort(code: i32) -> ! {
    flush_output();
    if let Some(runtime) = RUNTIME.get() {
        runtime.host.life_cycle().set_state(RankState::Aborted(code));
    }
    // SAFETY: always sound. Exit handlers are skipped because they may call MPI and wait for ever.
    unsafe { libc::_exit(code) }
}

/// Ends the whole job as a Rust program that panicked would end, with this reason.
pub fn abort_because(reason: impl Display) -> ! {
    eprintln!("transom: {reason}");
    abort(101)
}

/// Runs `body`, and aborts the job if that panics.
#[inline]
pub fn or_abort<R>(place: &str, body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        abort_because(format_args!("a panic left {place}, on which other ranks may depend"))
    })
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
