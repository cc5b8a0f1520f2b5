//! `transom bench`: what Transom does, beside what the machine does with no MPI in the way.
//!
//! Every figure is measured in turn with its floor, and the median ratio counts.
//! The programs in `c/` do the same through the C API.

mod export;
pub mod floors;
mod io;
pub mod measure;

use std::error::Error;

use self::export::Export;

/// Whatever stops a benchmark.
pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The arguments of `transom bench`. With no suite, it runs a short form of each.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    suite: Option<Suite>,
    #[command(flatten)]
    export: Export,
}

#[derive(clap::Subcommand)]
enum Suite {
    Io(io::Args),
}

/// Runs the suites. Each starts its own ranks, prints its rows and returns them.
pub fn run(args: Args) -> Result<()> {
    if transom_launch::once(|| transom_transport::is_launched().to_string()) == "true" {
        return Err("it starts its own ranks, so run it without mpiexec".into());
    }
    args.export.check()?;
    let short = || vec![Suite::Io(io::Args::short())];
    let mut rows = Vec::new();
    for suite in args.suite.map_or_else(short, |suite| vec![suite]) {
        rows.extend(match suite {
            Suite::Io(args) => io::run(&args)?,
        });
    }
    args.export.save(&rows)
}
