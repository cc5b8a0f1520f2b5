//! How a job ends, or fails to start.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::Signal;

/// Why a job could not be run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job or one of its programs has no ranks.
    #[error("a program needs at least 1 rank")]
    NoRanks,
    /// The job's shared memory could not be made.
    #[error("cannot create a job of {size} ranks: {reason}")]
    Job {
        /// The number of ranks asked for.
        size: usize,
        /// What refused.
        reason: String,
    },
    /// The launcher may not open enough files for so many ranks.
    #[error("{size} ranks need {needed} open files, but the limit is {limit} (see `ulimit -Hn`)")]
    FileLimit {
        /// The number of ranks asked for.
        size: usize,
        /// The descriptors that they take.
        needed: u64,
        /// The hard limit.
        limit: u64,
    },
    /// A host has too few processors for each rank to have its own.
    #[error(
        "{ranks} ranks with PE={width} do not fit where they are mapped, on a host with {available} \
         CPUs; add :OVERSUBSCRIBE to let them share"
    )]
    Overloaded {
        /// The ranks of the host.
        ranks: usize,
        /// The processors that each wants.
        width: usize,
        /// Those that the launcher may use.
        available: usize,
    },
    /// A rank's output has nowhere to go.
    #[error("cannot take a rank's output: {0}")]
    Output(io::Error),
    /// The working directory is unusable.
    #[error("cannot work in {}: {source}", path.display())]
    Directory {
        /// The directory.
        path: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// The timeline could not be written.
    #[error("cannot write the trace to {}: {source}", path.display())]
    Trace {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A rank's program did not start.
    #[error("cannot start {} as rank {rank}: {source}", program.display())]
    Start {
        /// The rank.
        rank: usize,
        /// The program.
        program: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A system call of the launcher failed.
    #[error("cannot supervise the job: {0}")]
    System(#[from] io::Error),
}

impl From<nix::Error> for Error {
    fn from(error: nix::Error) -> Self {
        Error::System(error.into())
    }
}

impl Error {
    /// The exit status that a shell gives for the same fault.
    pub fn status(&self) -> u8 {
        match self {
            Error::Start { source, .. } if source.kind() == io::ErrorKind::NotFound => 127,
            Error::Start { .. } => 126,
            _ => 1,
        }
    }
}

/// What a rank did to end its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// It called `MPI_Abort`, or met a fatal error, with this code.
    Aborted(i32),
    /// This signal ended it.
    Killed(i32),
    /// It exited with this non-zero status, outside MPI.
    Exited(u8),
    /// It exited with this status between `MPI_Init` and `MPI_Finalize`.
    Unfinalized(u8),
    /// It exited without `MPI_Init`, which other ranks called.
    Uninitialized,
}

/// Why a job that started did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Failure {
    /// A rank failed; this is the first that did.
    Rank {
        /// Its rank.
        rank: usize,
        /// The size of the job.
        size: usize,
        /// What it did.
        cause: Cause,
    },
    /// A host was lost, or could not run its ranks.
    Host {
        /// Its name.
        host: String,
        /// The status for the launcher to exit with.
        status: u8,
        /// What happened.
        reason: String,
    },
    /// No rank could go on; this is the report.
    Deadlocked(String),
    /// The ranks' checks found and printed this many errors.
    Checked(u32),
    /// The job ran for longer than this.
    TimedOut(Duration),
    /// The launcher got this signal again, after the ranks had ignored it.
    Interrupted(i32),
    /// The job's output could not be written, for this reason.
    OutputLost(String),
}

impl Failure {
    /// The line for a death that the job outlives.
    pub(crate) fn as_survived(&self) -> String {
        format!("transom: warning: {self}; the other ranks go on")
    }

    /// The status for the launcher to exit with. Only an abort with code 0 gives 0.
    pub fn status(&self) -> u8 {
        match *self {
            Failure::Rank { cause, .. } => match cause {
                Cause::Aborted(0) => 0,
                // Only the low byte survives, and code 256 must not look like success.
                Cause::Aborted(code) => (code as u8).max(1),
                Cause::Killed(signal) => status_after(signal),
                Cause::Exited(status) | Cause::Unfinalized(status) => status.max(1),
                Cause::Uninitialized => 1,
            },
            Failure::Host { status, .. } => status,
            Failure::TimedOut(_) => 124,
            Failure::Interrupted(signal) => status_after(signal),
            Failure::OutputLost(_) | Failure::Deadlocked(_) | Failure::Checked(_) => 1,
        }
    }
}

impl Failure {
    /// If the job is ended from outside, how a report of the ranks' places says so.
    pub(crate) fn occasion(&self) -> Option<&'static str> {
        match self {
            Failure::TimedOut(_) => Some("at the time limit"),
            Failure::Rank { cause: Cause::Killed(libc::SIGTERM), .. } => Some(AT_SIGTERM),
            _ => None,
        }
    }
}

pub(crate) const AT_SIGTERM: &str = "at SIGTERM";

fn status_after(signal: i32) -> u8 {
    128 + signal as u8
}

fn signal_name(signal: i32) -> String {
    let Ok(known) = Signal::try_from(signal) else { return format!("signal {signal}") };
    let meaning = match known {
        Signal::SIGSEGV => " (segmentation fault)",
        Signal::SIGBUS => " (bus error)",
        Signal::SIGFPE => " (arithmetic fault)",
        Signal::SIGILL => " (illegal instruction)",
        Signal::SIGPIPE => " (broken pipe)",
        Signal::SIGXFSZ => " (file size limit)",
        Signal::SIGXCPU => " (CPU time limit)",
        Signal::SIGKILL => " (by a user, or by the kernel for lack of memory)",
        _ => "",
    };
    format!("signal {signal}, {known}{meaning}")
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Cause::Aborted(code) => write!(out, "aborted the job with code {code}"),
            Cause::Killed(signal) => write!(out, "was killed by {}", signal_name(signal)),
            Cause::Exited(status) => write!(out, "exited with status {status}"),
            Cause::Unfinalized(status) => {
                write!(out, "exited with status {status} without calling MPI_Finalize")
            }
            Cause::Uninitialized => {
                write!(out, "exited without calling MPI_Init, which other ranks called")
            }
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Rank { rank, size, cause } => write!(out, "rank {rank} of {size} {cause}"),
            Failure::Host { host, reason, .. } => write!(out, "lost host {host}: {reason}"),
            Failure::Deadlocked(report) => out.write_str(report),
            Failure::Checked(1) => out.write_str("the checks found 1 error"),
            Failure::Checked(errors) => write!(out, "the checks found {errors} errors"),
            Failure::TimedOut(limit) => {
                write!(out, "the job timed out after {} s", limit.as_secs_f64())
            }
            Failure::Interrupted(signal) => {
                write!(out, "killed the job after a second {}", signal_name(*signal))
            }
            Failure::OutputLost(reason) => write!(out, "cannot write the job's output: {reason}"),
        }
    }
}

impl std::error::Error for Failure {}

/// The end of a job whose output was collected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// The status that `mpiexec` would exit with.
    pub status: i32,
    /// The launcher's line on why the job failed, if it did.
    pub failure: Option<String>,
    /// Whether that failure is only an exit status, which a rank gave outside MPI.
    pub is_plain_exit: bool,
    /// What the ranks wrote to their standard output.
    pub stdout: String,
    /// What they wrote to their standard error, then the line of `failure`.
    pub stderr: String,
}

impl Captured {
    /// Whether every rank ran to a clean end.
    pub fn success(&self) -> bool {
        self.failure.is_none()
    }
}
