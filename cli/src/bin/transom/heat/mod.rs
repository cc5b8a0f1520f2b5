//! `transom heat`: diffusion in a 3-D array, written on the public API alone.
//!
//! Start reading at `simulation.rs`, which is the part to copy.

mod args;
mod field;
mod picture;
mod report;
mod simulation;
mod stencil;

use std::process::ExitCode;

pub use args::Args;
use simulation::Ending;
use transom::Launch;

/// What a shell reports for a program that SIGTERM has ended.
const TERMINATED: u8 = 143;

pub fn main(args: &Args) -> ExitCode {
    let launch = Launch::new(args.ranks());
    let launch = if args.survive { launch.survive() } else { launch };
    let status = launch.run_for_status(|world| {
        // Every error of the simulation reaches all ranks, so one can speak for them.
        Ok(match simulation::run(world, args) {
            Ok(Ending::Finished) => 0,
            Ok(Ending::Terminated) => TERMINATED,
            Err(error) => {
                if world.group().difference(&world.failed()).rank() == Some(0) {
                    complain(error);
                }
                1
            }
        })
    });
    status.map_or_else(complain, ExitCode::from)
}

fn complain(error: transom::Error) -> ExitCode {
    transom_cli::complain("transom heat", error, 1)
}
