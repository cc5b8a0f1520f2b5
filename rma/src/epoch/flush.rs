//! Completing operations within an epoch (section 12.5.4).

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use transom_comm::{Error, Rank, Request, Result, advance, host};

use super::{Access, PASSIVE};
use crate::Window;
use crate::peers::Peer;
use crate::remote::Flush;

impl Window {
    /// Does a [`flush`](Self::flush) if that is allowed and only a fence, and says whether it was.
    #[inline(always)]
    pub fn try_flush(&self, target: Rank) -> bool {
        let is_locked = |peer: &Peer| self.permit_for(&peer.permit) & PASSIVE != 0;
        let is_short = self.is_immediate
            && self.peers.beside(target).is_some_and(is_locked)
            && self.pace.skip();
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
        self.check_locked(target, "flush")?;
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
        target
            .map_or_else(|| self.check_any_locked(), |target| self.check_locked(target, "flush"))?;
        self.complete_reads(target)
    }

    /// Orders this rank's earlier loads and stores before its later ones.
    #[inline]
    pub fn sync(&self) {
        fence(SeqCst);
        self.pace.tick();
    }

    /// Frees the buffers of earlier operations, with their results in them, in any kind of epoch.
    #[inline]
    pub fn complete_reads(&self, target: Option<Rank>) -> Result<()> {
        self.note_completion();
        if self.is_watched {
            return self.complete_watched(target, Flush::Local);
        }
        self.complete_issued(target, Flush::Local)
    }

    /// [`complete_reads`](Self::complete_reads) as a request, unless it is done already.
    pub fn start_completing(&self, target: Rank) -> Result<Option<Request>> {
        match &self.origin {
            // The checks do not hear of a request's end.
            Some(origin) if self.ledger.is_none() => {
                self.note_completion();
                Ok(origin.request(target))
            }
            _ => self.complete_reads(Some(target)).map(|()| None),
        }
    }

    #[inline]
    pub(super) fn complete_operations(&self, target: Option<Rank>) -> Result<()> {
        if self.is_watched {
            return self.complete_watched(target, Flush::Remote);
        }
        self.complete_issued(target, Flush::Remote)
    }

    /// A dead rank's memory may still be mapped, but nothing there has any effect.
    #[cold]
    fn complete_watched(&self, target: Option<Rank>, flush: Flush) -> Result<()> {
        if let Some(ledger) = &self.ledger {
            ledger.complete(target, flush, false);
        }
        let completed = self.complete_issued(target, flush);
        let mut dead = (0..host().deaths().0).map(|index| host().dead(index));
        let is_target = |rank: Rank| target.is_none_or(|target| rank == target);
        match dead.find(|&process| self.group().rank_of(process).is_some_and(is_target)) {
            Some(process) => {
                // The program may go on to ask who has died.
                advance();
                Err(Error::of_failed(process))
            }
            None => completed,
        }
    }

    #[inline]
    pub(crate) fn complete_issued(&self, target: Option<Rank>, flush: Flush) -> Result<()> {
        self.origin.as_ref().map_or(Ok(()), |origin| origin.complete(target, flush))
    }

    /// Refuses to do `action` on a `target` that is not locked.
    #[inline(always)]
    pub fn check_locked(&self, target: Rank, action: &str) -> Result<()> {
        if self.permit_for(&self.peer(target)?.permit) & PASSIVE == 0 {
            return Err(self.misuse_at(
                action,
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
