//! `mpiexec --trace` and `--profile`: each rank records its calls, and the launchers put that together.
//!
//! A rank's buffer is a block of the job's memory, so it survives whatever ends the rank, and a call
//! that never returned is in it. Once the buffer is full, calls are still counted and timed.

mod recorder;
mod summary;
mod timeline;

pub use recorder::{Begun, Recorder};
use serde::{Deserialize, Serialize};
pub use summary::{Profile, Summary};
pub use timeline::{Timeline, collect_trace};
use transom_transport::{Observer, Process};

use crate::Logbook;

const MOST_EVENTS: usize = 1 << 20;
const MOST_NAMES: usize = 1024;

// The buffer, in words: how many events there are, when the first call began and the last ended,
// the length of the profile, the names, the profile as JSON, the events.
const BEGUN: usize = 0;
const FIRST_START: usize = 1;
const LAST_END: usize = 2;
const PROFILE_LEN: usize = 3;
const NAMES: usize = 4;
/// The calls of this name, their nanoseconds, and the name's text.
const NAME_WORDS: usize = 8;
const PROFILE: usize = NAMES + MOST_NAMES * NAME_WORDS;
const EVENTS: usize = PROFILE + (16 << 10);
/// The start, the end or zero, and the thread above the name's number. In place of its end, a
/// message has a digest of its envelope and receiver.
const EVENT_WORDS: usize = 3;
/// In place of a name's number.
const SEND: u32 = u32::MAX;
const RECEIVE: u32 = u32::MAX - 1;

/// What the ranks record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    /// Every call and message.
    pub timeline: bool,
    /// Time by call site and by partner, sizes, and advice on files.
    pub profile: bool,
}

impl Wanted {
    /// Whether anything is.
    pub fn is_any(self) -> bool {
        self.timeline || self.profile
    }

    /// Asks the ranks, which have yet to start.
    pub fn request(self, job: Observer<'_>) {
        (0..job.size())
            .for_each(|rank| job.logbook::<Logbook>(Process::new(rank)).ask_to_record(self));
    }
}
