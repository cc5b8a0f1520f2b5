//! Completing operations within an epoch (section 12.5.4).

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use transom_comm::{Rank, Result};

use super::{Access, PASSIVE};
use crate::Window;
use crate::window::Peer;

impl Window {
    /// Does a [`flush`](Self::flush) if that is allowed and only a fence, and says whether it was.
    #[inline(always)]
    pub fn try_flush(&self, target: Rank) -> bool {
        let is_locked = |peer: &Peer| {
            (self.permit.0.load(Relaxed) | peer.permit.0.load(Relaxed)) & PASSIVE != 0
        };
        let is_short =
            self.is_immediate && self.peers.get(target).is_some_and(is_locked) && self.pace.skip();
        if is_short {
            fence(SeqCst);
        }
        is_short
    }

    /// Completes the operations on a locked `target`, at both ends.
    #[inline]
    pub fn flush(&self, target: Rank) -> Result<()> {
        if self.try_flush(target) {
            return Ok(());
        }
        self.check_locked(target)?;
        self.complete_operations(Some(target))?;
        self.sync();
        Ok(())
    }

    /// Completes the operations on all locked targets, at both ends.
    pub fn flush_all(&self) -> Result<()> {
        self.check_any_locked()?;
        self.complete_operations(None)?;
        self.sync();
        Ok(())
    }

    /// Completes the operations on a locked `target`, or on all, as far as this rank's buffers go.
    #[inline]
    pub fn flush_local(&self, target: Option<Rank>) -> Result<()> {
        target.map_or_else(|| self.check_any_locked(), |target| self.check_locked(target))?;
        self.complete_reads(target)
    }

    /// Orders this rank's earlier loads and stores before its later ones.
    #[inline]
    pub fn sync(&self) {
        fence(SeqCst);
        self.pace.tick();
    }

    /// Fills the buffers of earlier gets and fetches, in any kind of epoch.
    #[inline]
    pub fn complete_reads(&self, target: Option<Rank>) -> Result<()> {
        self.pace.tick();
        self.ledger.iter().for_each(|ledger| ledger.complete(target, true));
        // No read may be left under way, even if another has failed.
        let far = self.complete_far(target, true);
        match &self.office {
            None => far,
            Some(office) => {
                office.complete_reads(target.map(|target| self.process(target))).and(far)
            }
        }
    }

    #[inline]
    pub(super) fn complete_operations(&self, target: Option<Rank>) -> Result<()> {
        self.ledger.iter().for_each(|ledger| ledger.complete(target, false));
        let far = self.complete_far(target, false);
        match &self.office {
            None => far,
            Some(office) => office.complete(target.map(|target| self.process(target))).and(far),
        }
    }

    #[inline]
    pub(super) fn complete_far(&self, target: Option<Rank>, only_reads: bool) -> Result<()> {
        self.far.as_ref().map_or(Ok(()), |far| far.complete(target, only_reads))
    }

    #[inline(always)]
    fn check_locked(&self, target: Rank) -> Result<()> {
        if (self.permit.0.load(Relaxed) | self.peer(target)?.permit.0.load(Relaxed)) & PASSIVE == 0
        {
            return Err(self.misuse_at(
                "flush",
                target,
                "it is not locked; call lock or lock_all first",
            ));
        }
        Ok(())
    }

    fn check_any_locked(&self) -> Result<()> {
        if self.permit.0.load(Relaxed) != PASSIVE
            && !matches!(self.epochs.lock().access, Access::Locks(_))
        {
            return Err(self.misuse("flush", "no rank is locked; call lock or lock_all first"));
        }
        Ok(())
    }
}
