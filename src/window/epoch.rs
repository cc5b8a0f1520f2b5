//! Access epochs, and their flushes (sections 12.3 and 12.5.4).

use std::fmt;
use std::marker::PhantomData;

use transom_comm::Call;

use super::Window;
use crate::{Element, Rank, Result};

/// The mode of an [`Epoch`] that its targets take part in: a fence, or post and start.
#[derive(Debug)]
pub enum Active {}

/// The mode of an [`Epoch`] under locks, which needs nothing of its targets.
#[derive(Debug)]
pub enum Passive {}

/// Access to other ranks' parts of a [`Window`], for the length of a closure. Threads may share it.
///
/// When an operation returns, the origin's buffer is free again and any result is there. What it
/// writes has reached the target after a [`flush`](Epoch::flush) or the end of the epoch. Puts and gets
/// that overlap a write in between may give torn values; accumulates are atomic and keep their order.
///
/// Operations with a target of `None` do nothing.
///
/// It cannot leave its closure, and no slice of the window exists during it.
pub struct Epoch<'env, T, Mode = Active> {
    pub(super) window: &'env Window<T>,
    /// A shorter `'env` would let buffers end before the epoch does.
    invariant: PhantomData<(&'env mut &'env (), Mode)>,
}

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
}

impl<T: Element> Epoch<'_, T, Passive> {
    /// Returns once all operations so far have taken effect on `target`.
    ///
    /// Active epochs have no flush.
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
