//! What can go wrong below the level of messages.

use std::io;

use crate::MAX_RANKS;

/// The result of a transport call.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to set up, or to get memory from, a job.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("a job has 1 to {MAX_RANKS} ranks on one host, not {0}")]
    Size(usize),
    #[error("{variable} is {value:?}; it must be one of {choices}")]
    Setting { variable: &'static str, value: String, choices: String },
    #[error("cannot join the job that TRANSOM_JOB names: {0}")]
    Join(&'static str),
    #[error("cannot join the launcher's job: {0}")]
    Launcher(String),
    #[error("cannot load {0}")]
    Library(String),
    #[error("cannot use libfabric: {0}. TRANSOM_NETWORK=tcp does without it")]
    Libfabric(String),
    #[error("it uses {theirs}, but this rank uses {ours}; give all hosts one TRANSOM_NETWORK")]
    Networks { ours: String, theirs: String },
    #[error("this host has no address that others could reach; set TRANSOM_INTERFACE")]
    NoInterface,
    #[error("cannot find a job at process {pid}: {reason}")]
    NoJob { pid: u32, reason: &'static str },
    #[error("cannot allocate {wanted} bytes of shared memory: the host has {total} bytes in all")]
    TooLarge { wanted: usize, total: u64 },
    #[error(
        "shared memory counts against the file size limit (ulimit -f), and {0} bytes are too few"
    )]
    FileSizeLimit(u64),
    #[error("the shared memory has been freed by every process that held it")]
    Freed,
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    /// For `map_err`: says what a failed system call was meant to do.
    pub(crate) fn trying_to<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::System { action, cause: cause.into() }
    }
}
