//! What the ranks of one host share so that each thing is said once. It lies in the first one's logbook.
//!
//! The first rank to enter a finding has the turn to print it. Where `mpiexec` has agents, it first
//! asks whether another host has had that turn.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use transom_transport::{Observer, Process};

use crate::{Logbook, Moment, NUDGE_PERIOD};

const UNDECIDED: u32 = 0;
const OFF: u32 = 1;
const ON: u32 = 2;
/// After this many different findings, a host prints no more.
const MOST_FINDINGS: usize = 128;
/// How long a rank waits for the launcher's word, or for another rank's.
const PATIENCE: Duration = Duration::from_secs(3);

// A finding's stages, after that of being worded.
const ASKED: u8 = 1;
const PASSED_ON: u8 = 2;
const GRANTED: u8 = 3;
const DENIED: u8 = 4;
const TOLD: u8 = 5;

/// One host's findings.
#[repr(C)]
pub struct Findings {
    choice: AtomicU32,
    errors: AtomicU32,
    releases: AtomicU32,
    has_referee: AtomicU8,
    is_ending: AtomicU8,
    nudged: AtomicU64,
    digests: [AtomicU64; MOST_FINDINGS],
    stages: [AtomicU8; MOST_FINDINGS],
}

/// The right to print a finding. Nobody on this host aborts until it is dropped.
pub struct Turn<'a>(&'a Findings, usize);

impl Turn<'_> {
    /// Says whether no other host has printed the same.
    pub fn is_first_in_job(&self) -> bool {
        let stage = &self.0.stages[self.1];
        if self.0.has_referee.load(Relaxed) != 0 {
            stage.store(ASKED, SeqCst);
            await_briefly(|| stage.load(SeqCst) >= GRANTED);
        }
        stage.load(SeqCst) != DENIED
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.stages[self.1].store(TOLD, SeqCst);
    }
}

pub(crate) fn await_briefly(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(2));
    }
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

    /// Enters a finding, and gives the turn to print it if it is new.
    pub fn add(&self, digest: u64, is_error: bool) -> Option<Turn<'_>> {
        let digest = digest | 1;
        let found = self.digests.iter().enumerate().find_map(|(index, place)| {
            match place.compare_exchange(0, digest, SeqCst, SeqCst) {
                Ok(_) => Some(Some(Turn(self, index))),
                Err(other) => (other == digest).then_some(None),
            }
        });
        // An error must fail the job even when there is no room to print it.
        self.errors.fetch_add((is_error && !matches!(found, Some(None))).into(), Relaxed);
        found.flatten()
    }

    /// Whether [`add`](Self::add) gives no more turns.
    pub fn is_full(&self) -> bool {
        self.digests[MOST_FINDINGS - 1].load(SeqCst) != 0
    }

    fn entries(&self) -> impl Iterator<Item = (u64, &AtomicU8)> {
        self.digests.iter().map(|it| it.load(SeqCst)).take_while(|&it| it != 0).zip(&self.stages)
    }

    /// Returns once no rank is about to print something.
    pub fn await_turns(&self) {
        await_briefly(|| self.entries().all(|(_, stage)| stage.load(SeqCst) == TOLD));
    }

    /// Has ranks ask before they print. The launcher must then take their [`requests`](Self::requests).
    pub fn appoint_referee(&self) {
        self.has_referee.store(1, Relaxed);
    }

    /// The digests of the findings that have been asked about since the last call.
    pub fn requests(&self) -> impl Iterator<Item = u64> {
        let is_new =
            |stage: &AtomicU8| stage.compare_exchange(ASKED, PASSED_ON, SeqCst, SeqCst).is_ok();
        self.entries().filter_map(move |(digest, stage)| is_new(stage).then_some(digest))
    }

    /// Answers one of those.
    pub fn decide(&self, digest: u64, is_first: bool) {
        for (_, stage) in self.entries().filter(|it| it.0 == digest) {
            let _ = stage.compare_exchange(
                PASSED_ON,
                if is_first { GRANTED } else { DENIED },
                SeqCst,
                SeqCst,
            );
        }
    }

    /// Notes that the job's end has been explained, so a rank that is terminated need say nothing.
    pub fn note_ending(&self) {
        self.is_ending.store(1, SeqCst);
    }

    /// Whether that has been noted.
    pub fn is_ending(&self) -> bool {
        self.is_ending.load(SeqCst) != 0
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

    pub(crate) fn takes_turn_to_nudge(&self) -> bool {
        let is_due = |last| (Moment(last).elapsed() >= NUDGE_PERIOD).then(|| Moment::now().0);
        self.nudged.fetch_update(Relaxed, Relaxed, is_due).is_ok()
    }
}
