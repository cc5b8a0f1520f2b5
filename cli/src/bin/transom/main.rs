//! The `transom` command.

mod checkpoint;
mod doctor;
mod heat;
mod reference;
mod xdmf;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// An MPI library built around one-sided communication and parallel file I/O.
#[derive(Parser)]
#[command(name = "transom", version)]
enum Command {
    /// Simulate diffusion in a 3-D array, with one-sided halo exchange and collective files
    Heat(heat::Args),
    /// Measure Transom beside what this machine does with no MPI in the way
    Bench(transom_bench::Args),
    /// Run programs as the ranks of one job, as mpiexec does
    #[command(disable_help_flag = true)]
    Run {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        words: Vec<OsString>,
    },
    /// Show what every rank of a running job is doing
    Status {
        /// The process id of the job's launcher, or of any of its ranks
        pid: u32,
    },
    /// Show, check or export a folder of checkpoints
    #[command(subcommand)]
    Checkpoint(checkpoint::Command),
    /// Say what this machine allows, and which paths Transom will take
    Doctor {
        /// Where the program's files will be
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Write manual pages, and completions for bash, zsh and fish
    Reference {
        /// A folder such as ~/.local/share
        share: PathBuf,
    },
}

type Outcome = Result<(), Box<dyn Error>>;

fn print(report: &str) -> Outcome {
    match writeln!(io::stdout(), "{report}") {
        // A reader such as `head` may leave early.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn status(pid: u32) -> Outcome {
    use transom_diagnose::{QueryKind, Question, desk, survey};
    let observed = transom_transport::Observed::open(pid);
    // Under a scheduler, the first rank of a host answers for all hosts.
    let first = observed
        .as_ref()
        .ok()
        .map(|it| it.observer().pid(transom_transport::Process::new(0)) as u32);
    if let Some(text) = desk::ask(first.unwrap_or(pid)) {
        return print(&text);
    }
    let (observed, question) = (observed?, Question::Ask(QueryKind::Status));
    let job = observed.observer();
    print(&transom_diagnose::status(&survey(job, job.size(), |_| false, question)))
}

fn main() -> ExitCode {
    let (name, outcome): (&str, Outcome) = match Command::parse() {
        Command::Heat(args) => return heat::main(&args),
        Command::Run { words } => return transom_cli::mpiexec::main("transom run", words),
        Command::Bench(args) => ("bench", transom_bench::run(args).map_err(|error| error as _)),
        Command::Status { pid } => ("status", status(pid)),
        Command::Checkpoint(command) => ("checkpoint", command.run()),
        Command::Doctor { folder } => ("doctor", doctor::report(&folder).and_then(|it| print(&it))),
        Command::Reference { share } => {
            let unwritable = |cause| format!("cannot write in {}: {cause}", share.display()).into();
            ("reference", reference::write(Command::command(), &share).map_err(unwritable))
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => transom_cli::complain(&format!("transom {name}"), error, 1),
    }
}
