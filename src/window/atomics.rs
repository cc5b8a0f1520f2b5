//! Operations that are atomic for each element (section 12.3.4).

use transom_comm::Call;
use transom_datatype::Builtin;

use super::{Address, Arrival, Epoch, Place};
use crate::buffer::Lease;
use crate::op::Accumulator;
use crate::{Destination, Element, Peer, Rank, Result, Source};

/// An element that [`Epoch::compare_and_swap`] can compare: an integer or an [`Address`].
pub trait Comparable: Element {}

macro_rules! comparable {
    ($($integer:ty),*) => {$(impl Comparable for $integer {})*};
}

comparable!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize);
impl<T: 'static> Comparable for Address<T> {}

fn builtin_of<T, Op: Accumulator<T>>(_: &Op) -> Builtin {
    Op::BUILTIN
}

/// # Atomic operations
impl<'env, T: Element, Mode> Epoch<'env, T, Mode> {
    /// Combines `operand` with a place on the target, atomically for each element.
    #[inline]
    pub fn accumulate<'a, Op: Accumulator<T>>(
        &self,
        mut operand: impl Source<Element = T>,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
        _op: Op,
    ) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        // SAFETY: an accumulate has read its operand when it returns.
        let lease = unsafe { Lease::new() };
        let at = at.into();
        if let Some((address, len)) = operand.lend_numbers(lease)
            && let Some(run) = at.integer(rank).filter(|run| run.len == len)
            // SAFETY: the operand is one such integer.
            && unsafe { self.window.raw.try_accumulate(address, run, Op::BUILTIN) }
        {
            return Ok(());
        }
        let operand = operand.lend(lease);
        at.with_target(self.window, rank, &operand, |target| {
            Call::local("Epoch::accumulate", || {
                self.window.raw.accumulate(&operand, target, Op::BUILTIN)
            })
        })
    }

    /// Like [`accumulate`](Self::accumulate), and fills `result` with what was there.
    #[inline]
    pub fn get_accumulate<'a, Op: Accumulator<T>>(
        &self,
        operand: impl Source<Element = T>,
        mut result: impl Destination<Element = T>,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
        _op: Op,
    ) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        // SAFETY: the operation is over before `result` is dropped.
        self.settle(rank, unsafe {
            self.issue_fetch(operand, &mut result, rank, at.into(), Op::BUILTIN)
        })
    }

    /// Begins a [`get_accumulate`](Self::get_accumulate), as [`start_get`](Self::start_get) begins a get.
    pub fn start_get_accumulate<'a, B: Destination<Element = T> + 'env, Op: Accumulator<T>>(
        &self,
        operand: impl Source<Element = T>,
        result: B,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
        _op: Op,
    ) -> Result<Arrival<'_, B>> {
        // SAFETY: the arrival keeps the buffer until the fetch is over, and the epoch what it borrows.
        self.start(result, target.into(), |result, rank| unsafe {
            self.issue_fetch(operand, result, rank, at.into(), Op::BUILTIN)
        })
    }

    /// Combines `operand` with one element of the target, atomically, and gives what was there.
    #[inline(always)]
    pub fn fetch_and_op<'a>(
        &self,
        operand: T,
        target: Rank,
        at: impl Into<Place<'a, T>>,
        op: impl Accumulator<T>,
    ) -> Result<T> {
        let (at, operand, mut old) = (at.into(), [operand], [T::zeroed()]);
        let (from, to) =
            (operand.as_ptr().expose_provenance(), old.as_mut_ptr().expose_provenance());
        if let Some(run) = at.integer(target)
            // SAFETY: each array holds one such integer.
            && unsafe { self.window.raw.try_fetch_and_op(from, to, run, builtin_of(&op)) }
        {
            self.window.raw.note_completion();
            return Ok(old[0]);
        }
        self.get_accumulate(&operand, &mut old, target, at, op).map(|()| old[0])
    }

    /// Stores `new` in one element of the target if that is `expected`, atomically, and gives what was there.
    #[inline]
    pub fn compare_and_swap<'a>(
        &self,
        expected: T,
        new: T,
        target: Rank,
        at: impl Into<Place<'a, T>>,
    ) -> Result<T>
    where
        T: Comparable,
    {
        let mut values = [[new], [expected], [T::zeroed()]];
        let (at, raw) = (at.into(), &self.window.raw);
        let addresses = values.each_mut().map(|value| value.as_mut_ptr().expose_provenance());
        // SAFETY: each address holds one such integer.
        if at.integer(target).is_some_and(|run| unsafe { raw.try_compare_and_swap(addresses, run) })
        {
            raw.note_completion();
            return Ok(values[2][0]);
        }
        // SAFETY: the operation is over before `values` is used again.
        let [new, expected, old] =
            values.each_mut().map(|mut value| value.lend(unsafe { Lease::new() }));
        let issued = at.with_target(self.window, target, &old, |target| {
            Call::local("Epoch::compare_and_swap", || {
                raw.compare_and_swap(&new, &expected, &old, target)
            })
        });
        self.settle(target, issued).map(|()| values[2][0])
    }

    /// # Safety
    /// `result` must be left alone until the reads from `rank` are complete, even if this fails.
    #[inline(always)]
    unsafe fn issue_fetch(
        &self,
        mut operand: impl Source,
        result: &mut impl Destination,
        rank: Rank,
        at: Place<T>,
        op: Builtin,
    ) -> Result<()> {
        // SAFETY: the operand has been read when this returns, and the caller vouches for the result.
        let lease = unsafe { Lease::new() };
        let (operand, result, raw) = (operand.lend(lease), result.lend(lease), &self.window.raw);
        at.with_target(self.window, rank, &result, |target| {
            if target.count == 1 && target.datatype.is_predefined() {
                Call::local("Epoch::fetch_and_op", || {
                    raw.fetch_and_op(&operand, &result, target, op)
                })
            } else {
                Call::local("Epoch::get_accumulate", || {
                    raw.get_accumulate(&operand, &result, target, op)
                })
            }
        })
    }
}
