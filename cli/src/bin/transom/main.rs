//! The `transom` command.

mod checkpoint;
mod heat;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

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
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Heat(args) => heat::main(&args),
        Command::Bench(args) => match transom_bench::run(args) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => transom_cli::complain("transom bench", error, 1),
        },
        Command::Run { words } => transom_cli::mpiexec::main("transom run", words),
        Command::Status { pid } => match transom_transport::Observed::open(pid) {
            Ok(job) => {
                // A reader such as `head` may leave early.
                let _ = writeln!(std::io::stdout(), "{}", transom_diagnose::status(job.observer()));
                ExitCode::SUCCESS
            }
            Err(error) => transom_cli::complain("transom status", error, 1),
        },
        Command::Checkpoint(command) => match command.run() {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => transom_cli::complain("transom checkpoint", error, 1),
        },
    }
}
