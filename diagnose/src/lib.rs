//! Says what the ranks of a job are doing, and proves when none of them can go on.
//!
//! Each rank keeps a [`Logbook`] in shared memory. A rank that goes to sleep in an
//! MPI call notes that there, and that is all it costs. The launcher's [`Watch`]
//! reads the logbooks; once it has a proof of deadlock it asks each sleeping thread
//! for a [`WaitReport`] and words one report from them.

mod clock;
mod findings;
mod location;
mod logbook;
mod python;
mod query;
mod quiescence;
mod report;
mod status;
mod threads;
mod trace;
mod watch;
mod words;

pub use clock::Moment;
pub use findings::Findings;
pub use location::{Location, find_on_stack};
pub use logbook::{Logbook, Query, QueryKind, Reaction};
pub use query::{Need, WaitReport};
pub use quiescence::Quiescence;
pub use status::status;
pub use trace::{Begun, Recorder, Trace};
pub use watch::{Deadlock, NUDGE_PERIOD, Watch};
