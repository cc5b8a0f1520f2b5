//! Waiting for what a get or a fetch reads.

use std::fmt;

use super::Epoch;
use crate::form::Lent;
use crate::{Element, Peer, Rank, Result};

/// A result that is on its way into the buffer `B`. Dropping it waits too, but hides any error.
#[must_use = "dropping it waits for the result at once"]
pub struct Arrival<'epoch, B> {
    window: &'epoch transom_rma::Window,
    /// `None` if there is nothing to wait for.
    target: Option<Rank>,
    result: Option<Lent<B>>,
}

impl<B> Arrival<'_, B> {
    /// Gives the buffer back with the result in it. It needs no call from the target's program.
    pub fn wait(mut self) -> Result<B> {
        self.complete()?;
        Ok(self.result.take().expect("only `wait` takes it").into_inner())
    }

    fn complete(&mut self) -> Result<()> {
        self.target.take().map_or(Ok(()), |rank| self.window.complete_reads(Some(rank)))
    }
}

impl<B> Drop for Arrival<'_, B> {
    fn drop(&mut self) {
        // Reads that have failed write nothing more either.
        let _ = self.complete();
    }
}

impl<B> fmt::Debug for Arrival<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arrival").field("target", &self.target).finish_non_exhaustive()
    }
}

impl<T: Element, Mode> Epoch<'_, T, Mode> {
    /// Completes the reads from `rank`. One that failed may have begun, but its rank may not exist.
    #[inline(always)]
    pub(super) fn settle(&self, rank: Rank, issued: Result<()>) -> Result<()> {
        let completed = self.window.raw.complete_reads(issued.is_ok().then_some(rank));
        issued.and(completed)
    }

    pub(super) fn start<B>(
        &self,
        result: B,
        target: Peer,
        issue: impl FnOnce(&mut B, Rank) -> Result<()>,
    ) -> Result<Arrival<'_, B>> {
        let mut result = Lent::new(result);
        if let Some(rank) = target.0 {
            issue(result.get(), rank).or_else(|error| self.settle(rank, Err(error)))?;
        }
        Ok(Arrival { window: &self.window.raw, target: target.0, result: Some(result) })
    }
}
