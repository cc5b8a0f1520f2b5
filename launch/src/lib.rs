//! Starts and supervises the processes of a Transom job.
//!
//! A [`Plan`] names programs to start, as `mpiexec` does. [`Ranks`] starts
//! copies of the calling program or test and runs a closure in each. A [`Detached`]
//! job is one that a running program has spawned.
//!
//! The launcher is one thread with one `poll` loop. Each rank leads a process
//! group of its own, so that whatever a wrapper script starts is signalled and
//! ended with it.

mod allocation;
mod binding;
mod cluster;
mod detached;
pub mod hosts;
mod journal;
mod outcome;
mod output;
mod plan;
mod ranks;
mod recording;
mod restart;
mod signals;
mod spawn;
mod supervisor;
mod terminal;
mod toll;

pub use allocation::allocated_hosts;
pub use binding::{Affinity, Binding};
pub use cluster::{Cluster, RemoteShell, is_this_host, own_name, serve_as_agent};
pub use detached::{Detached, Unsuccessful};
pub use outcome::{Captured, Cause, Error, Failure};
pub use output::{OutputFiles, create_output_file};
pub use plan::{Input, PARENT_VARIABLE, Plan, Program};
pub use ranks::{Ranks, once, refuse_launcher};
pub use spawn::locate;
