//! The loss of a peer on which this process depends.
//!
//! A peer that hangs up is first only suspected: a launcher knows better why it is gone, and gets
//! time to end the job. Once the loss is declared, waits fail with it. The process ends soon
//! afterwards, also if its program takes no notice.
//!
//! In a job that tolerates failures, the launcher's report of a [death](crate::deaths) settles the matter.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::net::{Address, SILENCE};
use crate::{Host, Process, locked};

/// The time from suspicion to declaration.
const LAUNCHERS_TURN: Duration = Duration::from_millis(1500);
/// The same if failures are tolerated, since the launcher may have to wait out a host's silence.
const TOLERANT_TURN: Duration = SILENCE.saturating_add(Duration::from_secs(5));
/// The time from declaration to the end of this process.
const PROGRAMS_TURN: Duration = Duration::from_millis(1000);

/// The first peer that was lost.
#[derive(Clone)]
pub struct Loss {
    /// Who it is.
    pub peer: Process,
    /// A sentence that names the peer and the cause.
    pub report: String,
    since: Instant,
}

#[derive(Default)]
pub(crate) struct Losses {
    is_troubled: AtomicBool,
    suspected: Mutex<Vec<Loss>>,
    declared: OnceLock<Loss>,
}

impl Host {
    /// The loss that has been declared, if any.
    #[inline]
    pub fn loss(&self) -> Option<&Loss> {
        self.losses.declared.get()
    }

    /// Whether there may be a loss, a death or a revocation to look into.
    #[inline]
    pub fn is_troubled(&self) -> bool {
        self.losses.is_troubled.load(Relaxed)
    }

    /// Makes that so.
    pub fn expect_trouble(&self) {
        self.losses.is_troubled.store(true, SeqCst);
    }

    fn may_die(&self, peer: Process) -> bool {
        self.tolerates_failures() && self.rank_of(peer).is_some()
    }

    /// Whether this process need not see its last records through to `peer`.
    pub(crate) fn is_gone(&self, peer: Process) -> bool {
        let is_suspected = || locked(&self.losses.suspected).iter().any(|loss| loss.peer == peer);
        self.may_die(peer) && (self.has_died(peer) || is_suspected())
    }

    /// Notes that `peer` has gone without a farewell.
    pub(crate) fn suspect_lost(&self, peer: Process, cause: &str) {
        if let Some(loss) = self.loss_of(peer, cause).filter(|_| !self.is_gone(peer)) {
            locked(&self.losses.suspected).push(loss);
        }
    }

    /// Gives `peer` up, for a cause that nobody else can know.
    pub(crate) fn declare_lost(&self, peer: Process, cause: &str) {
        if self.may_die(peer) {
            self.suspect_lost(peer, cause);
        } else if let Some(loss) = self.loss_of(peer, cause) {
            self.declare(loss);
        }
    }

    /// Takes the next step if it is due. A thread that tends peers calls this several times a second.
    pub(crate) fn follow_up_loss(&self) {
        let turn = |peer| if self.may_die(peer) { TOLERANT_TURN } else { LAUNCHERS_TURN };
        let is_due =
            |loss: &&Loss| loss.since.elapsed() >= turn(loss.peer) && !self.has_died(loss.peer);
        let due = locked(&self.losses.suspected).iter().find(is_due).cloned();
        match (self.loss(), due) {
            (Some(loss), _) if loss.since.elapsed() >= PROGRAMS_TURN => {
                self.life_cycle().fail(&loss.report)
            }
            (None, Some(loss)) if self.life_cycle().is_running() => {
                self.declare(Loss { since: Instant::now(), ..loss })
            }
            _ => {}
        }
    }

    fn declare(&self, loss: Loss) {
        self.segment.slot(self.me()).traffic.has_lost_peer.store(2, SeqCst);
        self.losses.declared.get_or_init(|| loss);
        self.expect_trouble();
        self.ring_both_bells();
    }

    fn loss_of(&self, peer: Process, cause: &str) -> Option<Loss> {
        let place = self.known_address(peer).and_then(Address::ip).map(|ip| format!(" at {ip}"));
        let report = format!("lost {}{}: {cause}", self.in_words(peer), place.unwrap_or_default());
        (self.depends_on(peer) && self.life_cycle().is_running()).then(|| {
            self.segment.slot(self.me()).traffic.has_lost_peer.fetch_max(1, SeqCst);
            Loss { peer, report, since: Instant::now() }
        })
    }
}
