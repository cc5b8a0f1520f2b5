//! Joining and leaving the job (chapter 11).

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use transom_diagnose::{Moment, Reaction};
use transom_transport::{RankState, locked};

use crate::collective::{Purpose, Steps};
use crate::state::{State, engine, host, logbook};
use crate::{
    Communicator, Context, Group, Need, Process, Result, advance, block_on, call, check, lacking,
    service, settings, try_wait_until, wait_at_most,
};

/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
static PREDEFINED: OnceLock<[Communicator; 2]> = OnceLock::new();
/// The world model and each session count as one user.
static USERS: Mutex<usize> = Mutex::new(0);

/// Joins the job. Local; each call is balanced by one [`finalize`] or [`release`].
pub fn init() -> Result<()> {
    let mut users = locked(&USERS);
    if PREDEFINED.get().is_none() {
        join()?;
    }
    *users += 1;
    logbook().set_one_caller(false);
    check::threads::promise(None);
    host().life_cycle().set_state(RankState::Running);
    engine().endpoint().rejoin();
    engine().server().is_lingering = false;
    Ok(())
}

fn join() -> Result<()> {
    let start = Moment::now();
    settings::check_all()?;
    crate::gpu::begin()?;
    let (host, endpoint) = transom_transport::join()?;
    let logbook = State::install(host, endpoint).logbook;
    logbook.set_reaction(match settings::DEADLOCK.choice()? {
        "abort" => Reaction::Abort,
        "warn" => Reaction::Warn,
        _ => Reaction::Off,
    });
    let predefined = |name, context, processes: Vec<Process>| {
        let communicator = Communicator::new(Group::from_processes(processes), None, context, None);
        communicator.set_name(name);
        communicator
    };
    let all = (0..host.size()).map(|rank| host.process(rank)).collect();
    let world = predefined("MPI_COMM_WORLD", Context::WORLD, all);
    PREDEFINED.get_or_init(|| [world, predefined("MPI_COMM_SELF", Context::SOLO, vec![host.me()])]);
    check::begin(logbook)?;
    if host.tolerates_failures() {
        crate::state::state().faults.change(|_| {});
    }
    crate::blocked::begin();
    crate::last_words::install_handlers();
    call::attend(logbook, start)
}

/// Notes that the user who has just called [`init`] wants less than `MPI_THREAD_MULTIPLE`.
///
/// If it is the only one, other threads cannot end a wait, and need not be idle for a hang to be proven.
pub fn promise_one_caller(callers: check::Callers) {
    let is_only_user = *locked(&USERS) == 1;
    logbook().set_one_caller(is_only_user);
    check::threads::promise(is_only_user.then_some(callers));
}

/// Whether the next [`finalize`] or [`release`] leaves the job.
pub fn is_last_user() -> bool {
    *locked(&USERS) == 1
}

/// Ends the world model. Collective, so that no rank leaves while another still needs it to make progress.
pub fn finalize() -> Result<()> {
    transom_gpu::close_imports();
    // After the barrier, a peer that is still being called might be gone.
    let connected = try_wait_until(|| !engine().endpoint().is_connecting());
    let world = world();
    let barrier = || block_on(Steps::blocking(&world, Purpose::Finalize).barrier());
    // Whoever has revoked the world stays out of the barrier, which then fails on all ranks.
    let meet = || match (!host().tolerates_failures()).then(barrier) {
        Some(met) if met.is_ok() || !world.is_revoked() => met,
        _ => world.meet_survivors(),
    };
    logbook().set_finalizing(true);
    let mut met = connected.and_then(|()| meet());
    logbook().set_finalizing(false);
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
    check::fail_unless_launched();
    leave(|| engine().has_sent_to_other_jobs(), service::stop_thread);
    met
}

/// Ends a session. It waits only until this process's sends have left it.
pub fn release() {
    let is_quiet =
        || engine().has_sent_everything() || lacking(|| Need::thing("its messages to be received"));
    leave(is_quiet, service::linger);
}

fn leave(is_quiet: impl FnMut() -> bool, settle_service: fn()) {
    let mut users = locked(&USERS);
    *users = users.saturating_sub(1);
    if *users > 0 {
        return;
    }
    let _ = try_wait_until(is_quiet);
    check::report_leaks();
    crate::profile::hand_over();
    settle_service();
    while host().loss().is_none() && !engine().endpoint().take_leave() {
        wait_at_most(Duration::from_micros(200), || false);
    }
    if let Some(loss) = host().loss() {
        // To return would let the job end as if all that it sent had arrived.
        crate::abort::flush_output();
        host().life_cycle().fail(&loss.report);
    }
    host().life_cycle().set_state(RankState::Finalized);
    // For callers admitted since, and for those who wait for this rank to drop an offer.
    engine().endpoint().take_leave();
    host().wake_all();
}

fn predefined() -> &'static [Communicator; 2] {
    PREDEFINED.get().expect("the language bindings call `init` first")
}

/// `MPI_COMM_WORLD`.
pub fn world() -> Communicator {
    predefined()[0].clone()
}

/// `MPI_COMM_SELF`.
pub fn solo() -> Communicator {
    predefined()[1].clone()
}
