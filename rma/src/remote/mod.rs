//! The routes to memory that this process has not mapped.
//!
//! The [`origin`] writes operations down as [`command`]s, which collect in a batch for each target.
//! It then [`run`]s the batch itself by single copy, or asks the service of the [`target`] to.
//! Either way the target's program takes no part. Locks and exposures that lie on another host are
//! reached by commands too.
//!
//! Cost: a flush, an unlock or the end of an active epoch is one system call or one round trip.
//! A lock on another host is one more.

mod command;
mod origin;
mod run;
mod target;

pub(crate) use command::{Action, SyncOp};
pub(crate) use origin::{Flush, LONG, Origin};
pub(crate) use run::copy_runs;
pub(crate) use target::Exposed;
