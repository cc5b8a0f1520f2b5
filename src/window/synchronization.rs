//! Epochs as closures (section 12.5). Each is closed whether its closure succeeds or fails.
//!
//! Fences come in pairs on every rank, so a rank is between its own two whenever a peer is.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};

use transom_comm::Call;

use super::{Epoch, LockMode, Passive, Window};
use crate::unwind::or_abort;
use crate::{Element, ErrorClass, Rank, Result};

/// Runs `end` after `body`, also on a panic.
#[inline]
fn then<R>(body: impl FnOnce() -> Result<R>, end: impl FnOnce() -> Result<()>) -> Result<R> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let ended = end();
    outcome
        .unwrap_or_else(|panic| panic::resume_unwind(panic))
        .and_then(|value| ended.map(|()| value))
}

/// # Active targets
///
/// A panic in one of these closures aborts the job.
impl<T: Element> Window<T> {
    /// Runs `body` between two fences, with access to every rank. Collective.
    ///
    /// When it returns, the operations of all ranks are complete.
    pub fn fence<'env, R>(
        &'env mut self,
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let window = &*self;
        let fence = |opens| {
            Call::run("Window::fence", || window.raw.fence(opens)).inspect_err(|error| {
                // An operation that a far target has refused leaves the ranks in step.
                if opens || error.class() != ErrorClass::RmaRange {
                    _ = window.failure.set(error.clone());
                }
            })
        };
        window.in_step().and_then(|_| fence(true))?;
        // SAFETY: the second fence completes all reads, and a panic does not return.
        let outcome = or_abort("a fence epoch", || body(&unsafe { Epoch::new(window) }));
        let closed = fence(false);
        outcome.and_then(|value| closed.map(|()| value))
    }

    /// Runs `body` with access to `neighbors`, which make the same call and name this rank.
    ///
    /// This is post, start, complete and wait. When it returns, the operations of this rank and
    /// of its neighbours on it are complete. Other ranks are not involved.
    pub fn exchange<'env, R>(
        &'env mut self,
        neighbors: &[Rank],
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.expose(neighbors, |exposure| exposure.access(neighbors, body))
    }

    /// Lets `origins` [`access`](Self::access) this rank once each, runs `body` meanwhile, and
    /// waits until they have all finished. This is post and wait.
    pub fn expose<'env, R>(
        &'env mut self,
        origins: &[Rank],
        body: impl FnOnce(&Exposure<'env, T>) -> Result<R>,
    ) -> Result<R> {
        let window = &*self;
        Call::run("Window::expose", || window.in_step()?.post(origins))?;
        let exposure = Exposure { window, has_ended: Cell::new(false) };
        let outcome = or_abort("an exposure epoch", || body(&exposure));
        let waited = if exposure.has_ended.get() {
            Ok(())
        } else {
            // After a wait that has failed, origins may still be writing.
            Call::run("Window::expose", || window.raw.wait())
                .inspect_err(|error| _ = window.failure.set(error.clone()))
        };
        outcome.and_then(|value| waited.map(|()| value))
    }

    /// Runs `body` with access to `targets`, once they all [`expose`](Self::expose) themselves to
    /// this rank. This is start and complete.
    pub fn access<'env, R>(
        &'env mut self,
        targets: &[Rank],
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        Window::started(self, targets, body)
    }

    fn started<'env, R>(
        &'env self,
        targets: &[Rank],
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        Call::run("Window::access", || self.in_step()?.start(targets))?;
        // SAFETY: `complete` completes all reads, and a panic does not return.
        let outcome = or_abort("an access epoch", || body(&unsafe { Epoch::new(self) }));
        let completed = Call::run("Window::access", || self.raw.complete());
        outcome.and_then(|value| completed.map(|()| value))
    }
}

/// # Passive targets
///
/// These finish whatever the targets are doing. A panic in a closure releases the locks.
impl<T: Element> Window<T> {
    /// Runs `body` under a lock on `target`.
    #[inline]
    pub fn lock<'env, R>(
        &'env mut self,
        target: Rank,
        mode: LockMode,
        body: impl FnOnce(&Epoch<'env, T, Passive>) -> Result<R>,
    ) -> Result<R> {
        let window = &*self;
        Call::run("Window::lock", || window.in_step()?.lock(target, mode, true))?;
        // SAFETY: unlocking completes the reads from the only target.
        then(
            || body(&unsafe { Epoch::new(window) }),
            || Call::local("Window::lock", || window.raw.unlock(target)),
        )
    }

    /// Runs `body` under a lock on each of several targets. They are taken in the order of their
    /// ranks, so that two such calls cannot deadlock.
    pub fn lock_each<'env, R>(
        &'env mut self,
        locks: impl IntoIterator<Item = (Rank, LockMode)>,
        body: impl FnOnce(&Epoch<'env, T, Passive>) -> Result<R>,
    ) -> Result<R> {
        let window = &*self;
        let raw = window.in_step()?;
        // One more than there are ranks is enough to show a fault, even in an endless list.
        let mut locks: Vec<_> = locks.into_iter().take(raw.size() + 1).collect();
        locks.sort_by_key(|lock| lock.0);
        let mut held = Vec::with_capacity(locks.len());
        let taken = locks.iter().try_for_each(|&(rank, mode)| {
            Call::run("Window::lock_each", || raw.lock(rank, mode, true)).map(|()| held.push(rank))
        });
        then(
            // SAFETY: unlocking completes the reads from each target.
            || taken.and_then(|()| body(&unsafe { Epoch::new(window) })),
            // All are released, also after one has failed.
            || held.iter().map(|&rank| raw.unlock(rank)).collect::<Vec<_>>().into_iter().collect(),
        )
    }

    /// Runs `body` under a shared lock on every rank. Its cost grows with the hosts, not the ranks.
    pub fn lock_all<'env, R>(
        &'env mut self,
        body: impl FnOnce(&Epoch<'env, T, Passive>) -> Result<R>,
    ) -> Result<R> {
        Window::all_locked(self, true, body)
    }

    /// Like [`lock_all`](Self::lock_all), but takes no lock: `MPI_MODE_NOCHECK`.
    ///
    /// # Safety
    /// Meanwhile no rank may be in [`local`](Self::local), [`local_region`](Self::local_region) or
    /// [`detach`](Self::detach).
    pub unsafe fn assume_locked<'env, R>(
        &'env mut self,
        body: impl FnOnce(&Epoch<'env, T, Passive>) -> Result<R>,
    ) -> Result<R> {
        Window::all_locked(self, false, body)
    }

    fn all_locked<'env, R>(
        &'env self,
        take: bool,
        body: impl FnOnce(&Epoch<'env, T, Passive>) -> Result<R>,
    ) -> Result<R> {
        Call::run("Window::lock_all", || self.in_step()?.lock_all(take))?;
        // SAFETY: unlocking completes all reads.
        then(
            || body(&unsafe { Epoch::new(self) }),
            || Call::local("Window::lock_all", || self.raw.unlock_all()),
        )
    }
}

/// The time in which other ranks may access this one. See [`Window::expose`].
pub struct Exposure<'env, T> {
    window: &'env Window<T>,
    has_ended: Cell<bool>,
}

impl<'env, T: Element> Exposure<'env, T> {
    /// Whether all origins have finished, so that the end of the closure will not wait.
    pub fn test(&self) -> Result<bool> {
        self.has_ended.set(self.has_ended.get() || self.window.raw.test()?);
        Ok(self.has_ended.get())
    }

    /// [`Window::access`], during the exposure.
    pub fn access<R>(
        &self,
        targets: &[Rank],
        body: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.window.started(targets, body)
    }
}

impl<T> fmt::Debug for Exposure<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Exposure").field(self.window).finish()
    }
}
