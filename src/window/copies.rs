//! Puts and gets (sections 12.3.1 and 12.3.2).

use transom_comm::Call;

use super::{Arrival, Epoch, Place};
use crate::buffer::Lease;
use crate::{Destination, Element, Peer, Rank, Result, Source};

/// # Puts and gets
impl<'env, T: Element, Mode> Epoch<'env, T, Mode> {
    /// Copies `source` to a place on the target.
    #[inline(always)]
    pub fn put<'a>(
        &self,
        mut source: impl Source<Element = T>,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
    ) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        // SAFETY: a put has read its source when it returns.
        let lease = unsafe { Lease::new() };
        let (at, raw) = (at.into(), &self.window.raw);
        if let Some((address, len)) = source.lend_numbers(lease)
            && let Some(run) = at.run(rank, len)
            // SAFETY: the run is as long as the source.
            && unsafe { raw.try_put(address, run) }
        {
            return Ok(());
        }
        let source = source.lend(lease);
        at.with_target(self.window, rank, &source, |target| {
            Call::local("Epoch::put", || raw.put(&source, target))
        })
    }

    /// Fills `result` from a place on the target.
    #[inline]
    pub fn get<'a>(
        &self,
        mut result: impl Destination<Element = T>,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
    ) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        let (at, raw) = (at.into(), &self.window.raw);
        // SAFETY: the get is over before `result` is dropped.
        if let Some((address, len)) = result.lend_numbers(unsafe { Lease::new() })
            && let Some(run) = at.run(rank, len)
            // SAFETY: the run is as long as the result.
            && unsafe { raw.try_get(address, run) }
        {
            raw.note_completion();
            return Ok(());
        }
        // SAFETY: as above.
        self.settle(rank, unsafe { self.issue_get(&mut result, rank, at) })
    }

    /// One element of the target. To read one that others accumulate into, use
    /// [`fetch_and_op`](Self::fetch_and_op) with [`NoOp`](crate::op::NoOp).
    #[inline]
    pub fn get_value<'a>(&self, target: Rank, at: impl Into<Place<'a, T>>) -> Result<T> {
        let mut value = [T::zeroed()];
        self.get(&mut value, target, at).map(|()| value[0])
    }

    /// Begins a [`get`](Self::get). Where the target's memory is private, many that are begun
    /// together cost little more than one.
    ///
    /// The buffer stays borrowed until the epoch ends, even if the arrival is forgotten. So it is
    /// owned, or comes from outside the closure.
    pub fn start_get<'a, B: Destination<Element = T> + 'env>(
        &self,
        result: B,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
    ) -> Result<Arrival<'_, B>> {
        // SAFETY: the arrival keeps the buffer until the get is over, and the epoch what it borrows.
        self.start(result, target.into(), |result, rank| unsafe {
            self.issue_get(result, rank, at.into())
        })
    }

    /// # Safety
    /// `result` must be left alone until the reads from `rank` are complete, even if this fails.
    #[inline(always)]
    unsafe fn issue_get(
        &self,
        result: &mut impl Destination,
        rank: Rank,
        at: Place<T>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let result = result.lend(unsafe { Lease::new() });
        at.with_target(self.window, rank, &result, |target| {
            Call::local("Epoch::get", || self.window.raw.get(&result, target))
        })
    }
}
