//! The `transom` command.

mod checkpoint;
mod doctor;
mod heat;
mod reference;

use std::ffi::OsString;
use std::io::Write;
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
    /// Show or check a folder of checkpoints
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

fn print(report: &str) -> ExitCode {
    // A reader such as `head` may leave early.
    let _ = writeln!(std::io::stdout(), "{report}");
    ExitCode::SUCCESS
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Heat(args) => heat::main(&args),
        Command::Bench(args) => match transom_bench::run(args) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => transom_cli::complain("transom bench", error, 1),
        },
        Command::Doctor { folder } => match doctor::report(&folder) {
            Ok(report) => print(&report),
            Err(error) => transom_cli::complain("transom doctor", error, 1),
        },
        Command::Reference { share } => {
            match reference::write([Command::command(), transom_cli::mpiexec::grammar()], &share) {
                Ok(()) => ExitCode::SUCCESS,
                Err(error) => transom_cli::complain(&share.to_string_lossy(), error, 1),
            }
        }
        Command::Run { words } => transom_cli::mpiexec::main("transom run", words),
        Command::Status { pid } => match transom_transport::Observed::open(pid) {
            Ok(job) => print(&transom_diagnose::status(job.observer())),
            Err(error) => transom_cli::complain("transom status", error, 1),
        },
        Command::Checkpoint(command) => match command.run() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => transom_cli::complain("transom checkpoint", error, 1),
        },
    }
}
