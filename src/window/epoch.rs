//! The operations of an access epoch (section 12.3).

use std::fmt;
use std::marker::PhantomData;

use transom_comm::Call;
use transom_datatype::Builtin;

use super::{Address, Place, Window};
use crate::buffer::Lease;
use crate::form::Lent;
use crate::op::Accumulator;
use crate::{Destination, Element, Peer, Rank, Result, Source};

/// The mode of an [`Epoch`] that its targets take part in: a fence, or post and start.
#[derive(Debug)]
pub enum Active {}

/// The mode of an [`Epoch`] under locks, which needs nothing of its targets.
#[derive(Debug)]
pub enum Passive {}

/// Access to other ranks' parts of a [`Window`], for the length of a closure. Threads may share it.
///
/// When an operation returns, the origin's buffer is free again and any result is there. What it
/// writes has reached the target after a [`flush`](Self::flush) or the end of the epoch. Puts and gets
/// that overlap a write in between may give torn values; accumulates are atomic and keep their order.
///
/// Operations with a target of `None` do nothing.
///
/// It cannot leave its closure:
///
/// ```compile_fail,E0521
/// # fn f(window: &mut transom::Window<u8>) {
/// let mut kept = None;
/// window.fence(|epoch| Ok(kept = Some(epoch)));
/// # }
/// ```
///
/// No slice of the window exists during it:
///
/// ```compile_fail,E0500
/// # fn f(window: &mut transom::Window<u8>) {
/// window.fence(|_| window.local(|elements| elements[0]));
/// # }
/// ```
///
/// Buffers hold the window's type:
///
/// ```compile_fail,E0271
/// # fn f(window: &mut transom::Window<u8>) {
/// window.fence(|epoch| epoch.put(&[1.0f64], 0, 0));
/// # }
/// ```
pub struct Epoch<'env, T, Mode = Active> {
    pub(super) window: &'env Window<T>,
    /// A shorter `'env` would let buffers end before the epoch does.
    invariant: PhantomData<(&'env mut &'env (), Mode)>,
}

/// An element that [`Epoch::compare_and_swap`] can compare: an integer or an [`Address`].
pub trait Comparable: Element {}

macro_rules! comparable {
    ($($integer:ty),*) => {$(impl Comparable for $integer {})*};
}

comparable!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize);
impl<T: 'static> Comparable for Address<T> {}

impl<'env, T: Element, Mode> Epoch<'env, T, Mode> {
    /// # Safety
    /// The window's reads must be completed before `'env` ends, also on a panic.
    pub(super) unsafe fn new(window: &'env Window<T>) -> Self {
        Epoch { window, invariant: PhantomData }
    }

    /// This process's rank in the window.
    pub fn rank(&self) -> Rank {
        self.window.rank()
    }

    /// The number of ranks in the window.
    pub fn size(&self) -> usize {
        self.window.size()
    }

    /// Copies `source` to a place on the target.
    #[inline]
    pub fn put<'a>(
        &self,
        mut source: impl Source<Element = T>,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
    ) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        // SAFETY: a put has read its source when it returns.
        let source = source.lend(unsafe { Lease::new() });
        let (at, raw) = (at.into(), &self.window.raw);
        // SAFETY: the target's items are the source's.
        let put = |run| unsafe { raw.try_put(source.address(), run) };
        if at.plain_target(rank, &source).and_then(|it| it.run_like(&[])).is_some_and(put) {
            return Ok(());
        }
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
        // SAFETY: the get is over before `result` is dropped.
        self.settle(rank, unsafe { self.issue_get(&mut result, rank, at.into()) })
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
    /// owned, or comes from outside the closure:
    ///
    /// ```compile_fail,E0597
    /// # fn f(window: &mut transom::Window<u8>) {
    /// window.fence(|epoch| {
    ///     let mut value = 0;
    ///     Ok(std::mem::forget(epoch.start_get(&mut value, 0, 0)?))
    /// });
    /// # }
    /// ```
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

    /// Combines `operand` with a place on the target, atomically for each element.
    ///
    /// ```compile_fail,E0277
    /// # fn f(window: &mut transom::Window<u8>) {
    /// window.fence(|epoch| epoch.accumulate(&1, 0, 0, |a: u8, b: u8| a + b));
    /// # }
    /// ```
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
        let operand = operand.lend(unsafe { Lease::new() });
        at.into().with_target(self.window, rank, &operand, |target| {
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
        // SAFETY: as in `start_get`.
        self.start(result, target.into(), |result, rank| unsafe {
            self.issue_fetch(operand, result, rank, at.into(), Op::BUILTIN)
        })
    }

    /// Combines `operand` with one element of the target, atomically, and gives what was there.
    #[inline]
    pub fn fetch_and_op<'a>(
        &self,
        operand: T,
        target: Rank,
        at: impl Into<Place<'a, T>>,
        op: impl Accumulator<T>,
    ) -> Result<T> {
        let mut old = [T::zeroed()];
        self.get_accumulate(&[operand], &mut old, target, at, op).map(|()| old[0])
    }

    /// Stores `new` in one element of the target if that is `expected`, atomically, and gives what was there.
    ///
    /// ```compile_fail,E0277
    /// # fn f(window: &mut transom::Window<f64>) {
    /// window.fence(|epoch| epoch.compare_and_swap(0.0, 1.0, 0, 0));
    /// # }
    /// ```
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
        // SAFETY: the operation is over before `values` is used again.
        let [new, expected, old] =
            values.each_mut().map(|mut value| value.lend(unsafe { Lease::new() }));
        let issued = at.into().with_target(self.window, target, &old, |target| {
            Call::local("Epoch::compare_and_swap", || {
                self.window.raw.compare_and_swap(&new, &expected, &old, target)
            })
        });
        self.settle(target, issued).map(|()| values[2][0])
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
        let raw = &self.window.raw;
        // SAFETY: the target's items are the result's.
        let get = |run| unsafe { raw.try_get(result.address(), run) };
        if at.plain_target(rank, &result).and_then(|it| it.run_like(&[])).is_some_and(get) {
            return Ok(());
        }
        at.with_target(self.window, rank, &result, |target| {
            Call::local("Epoch::get", || raw.get(&result, target))
        })
    }

    /// # Safety
    /// As for [`issue_get`](Self::issue_get).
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
        // SAFETY: the target's items are the result's, and so the operand's.
        let fetch =
            |run| unsafe { raw.try_fetch_and_op(operand.address(), result.address(), run, op) };
        let integer = at.plain_target(rank, &result).and_then(|it| it.integer_like(&[&operand]));
        if integer.is_some_and(fetch) {
            return Ok(());
        }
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

    /// Completes the reads from `rank`. One that failed may have begun, but its rank may not exist.
    #[inline(always)]
    fn settle(&self, rank: Rank, issued: Result<()>) -> Result<()> {
        let completed = self.window.raw.complete_reads(issued.is_ok().then_some(rank));
        issued.and(completed)
    }

    fn start<B>(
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

impl<T: Element> Epoch<'_, T, Passive> {
    /// Returns once all operations so far have taken effect on `target`.
    ///
    /// Active epochs have no flush:
    ///
    /// ```compile_fail,E0599
    /// # fn f(window: &mut transom::Window<u8>) {
    /// window.fence(|epoch| epoch.flush(0));
    /// # }
    /// ```
    #[inline(always)]
    pub fn flush(&self, target: Rank) -> Result<()> {
        let _call = Call::is_watched().then(|| Call::enter("Epoch::flush"));
        self.window.raw.flush(target)
    }

    /// The same for all targets.
    pub fn flush_all(&self) -> Result<()> {
        Call::local("Epoch::flush_all", || self.window.raw.flush_all())
    }
}

impl<T, Mode> fmt::Debug for Epoch<'_, T, Mode> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Epoch").field(self.window).finish()
    }
}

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
