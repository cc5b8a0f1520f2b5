//! What the ranks of one host share about `mpiexec --check`. It lies in the first one's logbook.
//!
//! Each host has its own, so a finding is printed once on every host that meets it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use transom_transport::{Observer, Process};

use crate::Logbook;

const UNDECIDED: u32 = 0;
const OFF: u32 = 1;
const ON: u32 = 2;
/// After this many different findings, a host prints no more.
const MOST_FINDINGS: usize = 128;

/// One host's findings.
#[repr(C)]
pub struct Findings {
    choice: AtomicU32,
    errors: AtomicU32,
    releases: AtomicU32,
    digests: [AtomicU64; MOST_FINDINGS],
}

impl Findings {
    /// Those of `job`.
    pub fn of(job: Observer<'_>) -> &Findings {
        &job.logbook::<Logbook>(Process::new(0)).findings
    }

    /// States this rank's choice, and says whether all earlier ranks made the same.
    pub fn agree_to_check(&self, checks: bool) -> bool {
        let choice = if checks { ON } else { OFF };
        self.choice
            .compare_exchange(UNDECIDED, choice, Relaxed, Relaxed)
            .err()
            .is_none_or(|it| it == choice)
    }

    /// Enters a finding, and says whether it is new and so should be printed.
    pub fn add(&self, digest: u64, is_error: bool) -> bool {
        let digest = digest | 1;
        let is_new = self.digests.iter().find_map(|place| {
            match place.compare_exchange(0, digest, Relaxed, Relaxed) {
                Ok(_) => Some(true),
                Err(other) => (other == digest).then_some(false),
            }
        });
        // An error must fail the job even when there is no room to print it.
        self.errors.fetch_add((is_error && is_new != Some(false)).into(), Relaxed);
        is_new == Some(true)
    }

    /// How many different errors there were.
    pub fn errors(&self) -> u32 {
        self.errors.load(Relaxed)
    }

    /// Notes that a send which was held back has been let go.
    pub fn count_release(&self) {
        self.releases.fetch_add(1, SeqCst);
    }

    pub(crate) fn releases(&self) -> u32 {
        self.releases.load(SeqCst)
    }

    pub(crate) fn is_checking(&self) -> bool {
        self.choice.load(Relaxed) == ON
    }
}
