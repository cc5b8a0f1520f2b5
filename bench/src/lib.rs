//! `transom bench`: what Transom does, beside what the machine does with no MPI in the way.
//!
//! Every figure is measured in turn with its floor, and the median ratio counts.
//! The programs in `c/` do the same through the C API.

mod arrays;
mod bare_fabric;
mod checkpoint;
mod disk;
mod export;
mod floors;
mod halo;
mod hosts;
mod io;
mod job;
mod measure;
mod messages;
mod packing;
mod recovery;
mod rma;
mod workload;

use std::error::Error;

use self::export::Export;

/// Whatever stops a benchmark.
pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The arguments of `transom bench`. With no suite, it shows the main figures.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    suite: Option<Suite>,
    #[command(flatten)]
    export: Export,
}

#[derive(clap::Subcommand)]
enum Suite {
    /// Time messages by size, and small collectives
    Messages,
    /// Time one-sided operations by size, kind of window and mode, and halo exchange
    Rma,
    /// Time the halo exchange of distributed arrays, beside messages: on one host, or under `mpiexec -hosts a,b`
    Halo,
    /// Compare the packing of datatypes with loops written by hand
    Packing,
    /// Time messages between two hosts, beside bare TCP: on loopback, or under `mpiexec -hosts a,b`
    Hosts,
    Io(io::Args),
    Checkpoint(checkpoint::Args),
    Recovery(recovery::Args),
}

/// Runs the suites. Each starts its own ranks, prints its rows and returns them.
pub fn run(args: Args) -> Result<()> {
    match (&args.suite, transom_launch::refuse_launcher()) {
        (Some(Suite::Io(io)), Err(_)) => return io::run_in_job(io, &args.export),
        (Some(Suite::Halo), Err(_)) => return arrays::between_hosts(&args.export),
        (Some(Suite::Hosts), _) => {}
        (_, refusal) => refusal?,
    }
    args.export.check()?;
    let rows = match args.suite {
        None => {
            let two_sided = job::run(2, &[], messages::main_rows)?;
            [two_sided, job::run(2, &[], rma::main_rows)?, io::run(&io::Args::short())?].concat()
        }
        Some(Suite::Messages) => job::run(2, &[], messages::all_rows)?,
        Some(Suite::Hosts) => return hosts::run(&args.export),
        Some(Suite::Halo) => job::run(2, &[], |_| arrays::rows())?,
        Some(Suite::Rma) => rma::run()?,
        Some(Suite::Packing) => job::run(1, &[], |_| packing::rows())?,
        Some(Suite::Io(args)) => io::run(&args)?,
        Some(Suite::Checkpoint(args)) => checkpoint::run(&args)?,
        Some(Suite::Recovery(args)) => recovery::run(&args)?,
    };
    args.export.save(&rows)
}
