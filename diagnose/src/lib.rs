//! Says what the ranks of a job are doing, and proves when none of them can go on.
//!
//! Each rank keeps a [`Logbook`] in shared memory. A rank that goes to sleep in an
//! MPI call notes that there, and that is all it costs. The launcher's [`Watch`]
//! reads the logbooks; once it has a proof of deadlock it asks each sleeping thread
//! for a [`Testimony`] and words one report from them.

mod clock;
mod location;
mod logbook;
mod python;
mod report;
mod status;
mod testimony;
mod threads;
mod watch;
mod words;

pub use clock::Moment;
pub use location::Location;
pub use logbook::{Logbook, Question, Reaction};
pub use status::status;
pub use testimony::{Need, Testimony};
pub use threads::LIBRARY_THREAD_PREFIX;
pub use watch::{Deadlock, Watch};
