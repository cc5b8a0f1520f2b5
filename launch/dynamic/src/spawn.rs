//! Starting another job (section 11.8).
//!
//! The root starts a launcher for it, so this needs no `mpiexec` and works under any scheduler.
//! The children find the root's port in their environment, and connect to it when they initialise.
//! They would end with the root, so at its exit it waits for them.

use std::ffi::OsString;
use std::net::IpAddr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::thread::JoinHandle;

use transom_comm::{
    Communicator, Error, ErrorClass, Info, Process, Rank, Result, host, settings, world,
};
use transom_launch::hosts::{self, Order};
use transom_launch::{
    Cluster, Detached, Input, PARENT_VARIABLE, Plan, Program, RemoteShell, Unsuccessful, own_name,
};
use transom_transport::net::{chosen_interface, interface_for};
use transom_transport::{Helper, locked};

use crate::port::{await_caller, close_port, connect, open_port};

/// The threads that wait for spawned jobs, each with the process that has it: a fork has none of them.
static WAITERS: Mutex<Vec<(u32, JoinHandle<()>)>> = Mutex::new(Vec::new());
/// That of a spawned job which failed after it was disconnected.
static FAILED_STATUS: AtomicU8 = AtomicU8::new(0);

/// What the root and its waiting thread know of a spawned job.
enum Children {
    Starting,
    /// The first of them.
    Connected(Process),
    /// They ended before they were connected, with this status and for this reason.
    Ended(u8, String),
}

/// `ranks` copies of `command`, with the standard's hints `wdir`, `path` and `host` applied,
/// and `hostfile` as in MPICH and Open MPI.
pub fn program(
    command: OsString,
    arguments: Vec<OsString>,
    ranks: usize,
    hints: &Info,
) -> Result<Program> {
    let hosts = match (hints.get("host").or(hints.get("hosts")), hints.get("hostfile")) {
        (Some(list), _) => list.split(',').map(hosts::entry).collect(),
        (None, Some(file)) => hosts::read(file.as_ref()),
        (None, None) => Ok(Vec::new()),
    };
    let hosts = hosts.map_err(|why| Error::new(ErrorClass::Spawn, why))?;
    let folders = hints.get("path").into_iter().flat_map(std::env::split_paths);
    let mut files = folders.flat_map(|folder| std::path::absolute(folder.join(&command)));
    let path = files.find(|file| file.is_file()).map_or(command.clone(), Into::into);
    let directory = hints.get("wdir").map(Into::into);
    Ok(Program { ranks, path, arguments, directory, hosts, ..Program::default() })
}

/// Starts the `programs` that `root` names as one job, and connects to it. Collective.
pub fn spawn(
    communicator: &Communicator,
    root: Rank,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result<Communicator> {
    let children = Arc::new(Mutex::new(Children::Starting));
    let made = communicator.connect_through(root, || {
        let (plan, port) = (place(programs()?)?, open_port()?);
        let line = launch(plan, &port, children.clone()).and_then(|()| {
            await_caller(&port, || match &*locked(&children) {
                Children::Ended(_, reason) => Some(Error::new(ErrorClass::Spawn, reason)),
                _ => None,
            })
        });
        close_port(&port).and(line)
    })?;
    let first = made.peers().process(0);
    let before = std::mem::replace(&mut *locked(&children), Children::Connected(first));
    if let Children::Ended(status @ 1.., reason) = before {
        report_failure(first, status, &reason);
    }
    Ok(made)
}

/// Decides where the programs run, and sees to it that they can reach this process from there.
fn place(mut programs: Vec<Program>) -> Result<Plan> {
    let refuse = |why| Error::new(ErrorClass::Spawn, why);
    if programs.iter().any(|program| !program.hosts.is_empty()) {
        let here = hosts::entry(&own_name()).map_err(refuse)?;
        programs
            .iter_mut()
            .filter(|it| it.hosts.is_empty())
            .for_each(|it| it.hosts.push(here.clone()));
    }
    let cluster = Cluster::place(&programs, Order::default(), |it| RemoteShell::choose(None, it));
    let mut plan = Plan::default();
    (plan.cluster, plan.programs, plan.input) = (cluster.map_err(refuse)?, programs, Input::Nobody);
    if let Some(cluster) = &mut plan.cluster {
        let by_name = || interface_for(&own_name(), cluster.is_local());
        host().listen_on(chosen_interface()?.map_or_else(by_name, Ok)?)?;
        // An address is this host's alone.
        let is_name = |text: &String| text.trim().parse::<IpAddr>().is_err();
        cluster.interface = settings::INTERFACE.text().filter(is_name);
        let value = cluster.interface.clone().unwrap_or_default();
        set(&mut plan, settings::INTERFACE.variable, &value);
    }
    Ok(plan)
}

fn set(plan: &mut Plan, variable: &str, value: &str) {
    plan.programs.iter_mut().for_each(|it| it.environment.push((variable.into(), value.into())));
}

fn launch(mut plan: Plan, port: &str, children: Arc<Mutex<Children>>) -> Result<()> {
    static AT_EXIT: Once = Once::new();
    set(&mut plan, PARENT_VARIABLE, port);
    let failed =
        |cause| Error::new(ErrorClass::Spawn, format_args!("cannot start the job: {cause}"));
    let job = Detached::start(plan).map_err(failed)?;
    let wait = move || {
        let (status, reason) = match job.wait() {
            Ok(()) => (0, "the spawned job ended without calling MPI_Init".into()),
            Err(Unsuccessful { status, reason }) => {
                (status, format!("in the spawned job, {reason}"))
            }
        };
        match &mut *locked(&children) {
            &mut Children::Connected(first) if status != 0 => {
                report_failure(first, status, &reason)
            }
            state => *state = Children::Ended(status, reason),
        }
    };
    let thread = Helper::Spawn.spawn(wait).map_err(failed)?;
    let mut waiters = locked(&WAITERS);
    waiters.retain(|(_, thread)| !thread.is_finished());
    waiters.push((std::process::id(), thread));
    // SAFETY: the function has no arguments and stays loaded, or else is run when it is unloaded.
    AT_EXIT.call_once(|| unsafe { _ = libc::atexit(wait_for_children) });
    Ok(())
}

fn report_failure(child: Process, status: u8, reason: &str) {
    if host().depends_on(child) {
        host().life_cycle().fail(reason);
    }
    eprintln!("transom: {reason}");
    FAILED_STATUS.store(status, Relaxed);
}

extern "C" fn wait_for_children() {
    // After an exit without finalizing, the children would wait for this process in turn.
    if host().life_cycle().is_running() {
        return;
    }
    for (owner, thread) in std::mem::take(&mut *locked(&WAITERS)) {
        if owner == std::process::id() {
            let _ = thread.join();
        }
    }
    if let status @ 1.. = FAILED_STATUS.load(Relaxed) {
        // SAFETY: a null stream flushes all of them, and `_exit` is always sound.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status.into());
        }
    }
}

/// The intercommunicator to the group that spawned this job, if one did. The first call is
/// collective over the job, and the parents wait for it.
pub fn parent() -> Result<Option<Communicator>> {
    static PARENT: OnceLock<Result<Option<Communicator>>> = OnceLock::new();
    let find = || {
        // A program that a child starts inherits the variable, but has no launcher.
        let port =
            std::env::var(PARENT_VARIABLE).ok().filter(|_| host().life_cycle().appnum().is_some());
        let parent =
            port.map(|port| connect(&world(), 0, || Ok((port, Info::new())))).transpose()?;
        Ok(parent.inspect(|parent| parent.set_name("MPI_COMM_PARENT")))
    };
    PARENT.get_or_init(find).clone()
}
