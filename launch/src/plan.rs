//! What a job is made of.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::hosts::Entry;
use crate::output::Output;
use crate::restart::Record;
use crate::{Affinity, Cluster, Error, Failure, OutputFiles, cluster, supervisor};

/// Tells the ranks of a spawned job where their parents wait. No other job inherits it.
pub const PARENT_VARIABLE: &str = "TRANSOM_PARENT";

/// One program of a job, and how many ranks run it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Program {
    /// The number of copies.
    pub ranks: usize,
    /// A path, or a name to look up in `PATH` and then in the working directory.
    pub path: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Variables to set; a later one replaces an earlier one.
    pub environment: Vec<(OsString, OsString)>,
    /// Whether it starts without the launcher's own variables.
    pub clear_environment: bool,
    /// Its working directory, if not the launcher's.
    pub directory: Option<PathBuf>,
    /// The hosts that it names, for [`Cluster::place`].
    #[serde(skip)]
    pub hosts: Vec<Entry>,
}

/// Who reads the launcher's standard input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Input {
    /// Rank 0; the others read an empty file.
    #[default]
    FirstRank,
    /// Every rank reads an empty file.
    Nobody,
}

/// A job to start. Ranks are numbered through the programs in order.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Plan {
    /// The programs; a rank's `MPI_APPNUM` is its program's index.
    pub programs: Vec<Program>,
    /// Whether each line of output starts with `[RANK] `.
    pub label: bool,
    /// How long the job may run.
    pub timeout: Option<Duration>,
    /// Which processors each rank may use.
    pub affinity: Affinity,
    /// The files for the ranks' output and for their errors.
    pub output: [Option<OutputFiles>; 2],
    /// Who reads the standard input.
    pub input: Input,
    /// Where to write a timeline of the ranks' calls.
    pub trace: Option<PathBuf>,
    /// Whether to print where the time in MPI went.
    pub profile: bool,
    /// Where the ranks run, if not all on this host.
    pub cluster: Option<Cluster>,
    /// Whether the job goes on when ranks die.
    pub survives: bool,
    /// Whether the ranks' output files hold that of an earlier run.
    pub(crate) is_restart: bool,
    /// Filled in while it runs.
    #[serde(skip)]
    pub(crate) record: Arc<Mutex<Record>>,
    /// A descriptor that ranks inherit, besides the job's own.
    pub(crate) inherited: Option<RawFd>,
}

impl Plan {
    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.programs.iter().fold(0, |sum, program| sum.saturating_add(program.ranks))
    }

    /// Runs the job to its end, forwarding its output, and returns why it failed if it did.
    pub fn run(&self) -> Result<Option<Failure>, Error> {
        if let Some(cluster) = &self.cluster {
            return cluster::run(self, cluster);
        }
        let mut output = Output::forwarded();
        let failure = supervisor::run(self, &mut output)?;
        let lost = output.finish().err();
        Ok(failure.or(lost))
    }
}
