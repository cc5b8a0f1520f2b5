//! The loss of a peer on which this process depends.
//!
//! A peer that hangs up is first only suspected: a launcher knows better why it is gone, and gets
//! time to end the job. Once the loss is declared, waits fail with it. The process ends soon
//! afterwards, also if its program takes no notice.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crate::net::Address;
use crate::{Host, Process};

/// The time from suspicion to declaration.
const LAUNCHERS_TURN: Duration = Duration::from_millis(1500);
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
    suspected: OnceLock<Loss>,
    declared: OnceLock<Loss>,
}

impl Host {
    /// The loss that has been declared, if any.
    #[inline]
    pub fn loss(&self) -> Option<&Loss> {
        self.losses.declared.get()
    }

    /// Notes that `peer` has gone without a farewell.
    pub(crate) fn suspect_lost(&self, peer: Process, cause: &str) {
        if let Some(loss) = self.loss_of(peer, cause) {
            self.losses.suspected.get_or_init(|| loss);
        }
    }

    /// Gives `peer` up, for a cause that nobody else can know.
    pub(crate) fn declare_lost(&self, peer: Process, cause: &str) {
        if let Some(loss) = self.loss_of(peer, cause) {
            self.declare(loss);
        }
    }

    /// Takes the next step if it is due. A thread that tends peers calls this several times a second.
    pub(crate) fn follow_up_loss(&self) {
        match (self.loss(), self.losses.suspected.get()) {
            (Some(loss), _) if loss.since.elapsed() >= PROGRAMS_TURN => {
                self.life_cycle().fail(&loss.report)
            }
            (None, Some(loss))
                if loss.since.elapsed() >= LAUNCHERS_TURN && self.life_cycle().is_running() =>
            {
                self.declare(Loss { since: Instant::now(), ..loss.clone() })
            }
            _ => {}
        }
    }

    fn declare(&self, loss: Loss) {
        self.losses.declared.get_or_init(|| loss);
        self.ring_both_bells();
    }

    fn loss_of(&self, peer: Process, cause: &str) -> Option<Loss> {
        let place = self.known_address(peer).and_then(Address::ip).map(|ip| format!(" at {ip}"));
        let report = format!("lost {}{}: {cause}", self.in_words(peer), place.unwrap_or_default());
        (self.depends_on(peer) && self.life_cycle().is_running()).then(|| {
            self.segment.slot(self.me()).traffic.has_lost_peer.store(1, SeqCst);
            Loss { peer, report, since: Instant::now() }
        })
    }
}
