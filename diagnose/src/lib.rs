//! Says what the ranks of a job are doing, and proves when some of them cannot go on.
//!
//! Each rank keeps a [`Logbook`] in shared memory. A rank that goes to sleep in an MPI call notes
//! that there, and that is all it costs. Somebody on each host turns the logbooks into a
//! [`survey`], and one [`Watch`] judges the surveys of all hosts. Under `mpiexec` these are the
//! launchers; elsewhere they are threads of the ranks.

mod clock;
pub mod desk;
mod findings;
mod location;
mod logbook;
mod proof;
mod python;
mod query;
mod report;
mod status;
mod survey;
mod threads;
mod trace;
mod watch;
pub mod watchdog;
mod words;

pub use clock::{Alignment, Moment};
pub use findings::{Findings, Turn};
pub use location::{Frame, Location, find_on_stack};
pub use logbook::{Logbook, Query, QueryKind, Reaction};
pub use query::{Need, Poll, Ties, WaitReport, Who};
pub use status::{places, status};
pub use survey::{NUDGE_PERIOD, Question, Standing, survey};
pub use trace::{Begun, Profile, Recorder, Summary, Timeline, Wanted, collect_trace};
pub use watch::{Deadlock, Watch};
