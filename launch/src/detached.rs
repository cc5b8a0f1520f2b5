//! A launcher in a process of its own, for a program that spawns a job.
//!
//! Inside the program it would take the program's signals, and lose its ranks to the program's
//! `wait`. An `mpiexec` need not be installed, so this code runs itself anew: [`take_over`] is a
//! constructor, which comes before `main`. If it is part of the program, the program is started
//! again; if it is in a shared library, that is preloaded into an idle shell.
//!
//! The launcher is no child of the program. It gets its plan over a socket, answers there how the
//! job has ended, and kills the job if the socket closes first.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};
use std::{env, hint};

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, fork};
use procfs_core::FromRead;
use procfs_core::process::{MMapPath, MemoryMaps};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use transom_transport::Helper;

use crate::spawn::own_program;
use crate::{Plan, serve_as_agent};

const VARIABLE: &str = "TRANSOM_JOB_LAUNCHER";
/// The value of [`VARIABLE`] that asks for the launcher of one host of such a job.
const AGENT: &str = "agent";
const PRELOAD: &str = "LD_PRELOAD";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = take_over;

/// A job that runs under a launcher of its own. Dropping it kills the job.
pub struct Detached(UnixStream);

/// Why a detached job did not succeed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unsuccessful {
    /// The status that `mpiexec` would exit with.
    pub status: u8,
    /// The line that it would print.
    pub reason: String,
}

impl Detached {
    /// Starts the job. Its ranks inherit from this process as they would from [`Plan::run`].
    pub fn start(mut plan: Plan) -> io::Result<Detached> {
        if is_privileged() {
            return Err(io::Error::other("a set-user-ID program cannot be its own launcher"));
        }
        let library = own_library()?;
        if let Some(cluster) = &mut plan.cluster {
            cluster.agent = agent_command(library.as_deref())?;
        }
        let library = library.map(File::open).transpose()?;
        let mut command = match &library {
            None => Command::new(own_program()?),
            Some(library) => {
                let mut shell = Command::new("/bin/sh");
                // The loader's list has no way to quote a path.
                shell.env(PRELOAD, format!("/proc/{}/fd/{}", process::id(), library.as_raw_fd()));
                shell.args(["-c", "exit 127"]);
                shell
            }
        };
        for program in plan.programs.iter_mut().filter(|program| !program.clear_environment) {
            program.environment.splice(..0, env::var_os(PRELOAD).map(|it| (PRELOAD.into(), it)));
        }
        let (ours, theirs) = UnixStream::pair()?;
        let mut first = command.env(VARIABLE, "1").stdin(OwnedFd::from(theirs)).spawn()?;
        drop(command);
        // It exits at once, and the program may have reaped it already.
        match first.wait() {
            Ok(status) if !status.success() => {
                Err(io::Error::other(format!("its launcher has ended with {status}")))
            }
            _ => send(&ours, &plan).map(|()| Detached(ours)),
        }
    }

    /// Waits until no process of the job is left, and its output has been written.
    pub fn wait(self) -> Result<(), Unsuccessful> {
        receive(&self.0).unwrap_or_else(|cause| {
            Err(Unsuccessful { status: 1, reason: format!("the launcher was lost: {cause}") })
        })
    }
}

/// What runs this code as an agent, on a host that has the same files.
fn agent_command(library: Option<&Path>) -> io::Result<Vec<OsString>> {
    let (script, file) = match library {
        None => (format!("{VARIABLE}={AGENT} exec \"$0\""), own_program()?),
        Some(library) => {
            let idle = format!("{PRELOAD}=/proc/self/fd/9 exec /bin/sh /dev/null 9<\"$0\"");
            (format!("{VARIABLE}={AGENT} {idle}"), library.into())
        }
    };
    Ok(vec!["/bin/sh".into(), "-c".into(), script.into(), file])
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<T> {
    let line = BufReader::new(socket).lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
    Ok(serde_json::from_str(&line)?)
}

/// Such a program must not let its environment choose what it runs.
fn is_privileged() -> bool {
    // SAFETY: always sound.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The shared library that holds this code, unless the program itself does.
fn own_library() -> io::Result<Option<PathBuf>> {
    let maps = fs::read("/proc/self/maps")?;
    let maps = MemoryMaps::from_read(String::from_utf8_lossy(&maps).as_bytes());
    let maps = maps.map_err(io::Error::other)?;
    let file_at = |address| {
        let map = maps.iter().find(|map| (map.address.0..map.address.1).contains(&address));
        map.map(|map| &map.pathname)
    };
    // SAFETY: always sound.
    let program = file_at(unsafe { libc::getauxval(libc::AT_ENTRY) });
    // Naming the constructor also keeps it in whatever links this function.
    Ok(match file_at(*hint::black_box(&CONSTRUCTOR) as usize as u64) {
        own @ Some(MMapPath::Path(path)) if own != program => {
            // An installation may have replaced the file since it was loaded.
            Some(path.to_string_lossy().trim_end_matches(" (deleted)").into())
        }
        _ => None,
    })
}

extern "C" fn take_over() {
    let Some(role) = env::var_os(VARIABLE).filter(|_| !is_privileged()) else { return };
    // SAFETY: before `main` there is no other thread. Ignoring a signal runs no code.
    unsafe {
        env::remove_var(VARIABLE);
        env::remove_var(PRELOAD);
        let _ = signal(Signal::SIGPIPE, SigHandler::SigIgn);
    }
    if role == AGENT {
        exit((serve_as_agent() != ExitCode::SUCCESS).into());
    }
    let served = serve();
    if let Err(cause) = &served {
        let _ = writeln!(io::stderr(), "transom: cannot launch the spawned job: {cause}");
    }
    exit(served.is_err().into())
}

fn serve() -> io::Result<()> {
    // SAFETY: before `main` there is no other thread.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        return Ok(());
    }
    SigSet::empty().thread_set_mask()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let plan: Plan = receive(&socket)?;
    let watch = || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        exit(1)
    };
    let run = Helper::Login.spawn::<()>(watch).map_err(Into::into).and_then(|_| plan.run());
    let outcome = match run {
        Ok(None) => Ok(()),
        Ok(Some(it)) => Err(Unsuccessful { status: it.status(), reason: it.to_string() }),
        Err(it) => Err(Unsuccessful { status: it.status(), reason: it.to_string() }),
    };
    send(&socket, &outcome)
}

fn exit(status: i32) -> ! {
    // SAFETY: always sound. The program has not begun, so its exit handlers must not run.
    unsafe { libc::_exit(status) }
}
