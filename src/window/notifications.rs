//! Notified operations, as drafted for section 12.6 of MPI 5.1.

use transom_comm::Call;

use super::{Epoch, Passive, Place, Window};
use crate::buffer::Lease;
use crate::{Element, Peer, Rank, Result, Source};

/// # Notification
impl<T: Element> Window<T> {
    /// Gives this rank `count` counters for [`Epoch::put_notify`] to raise, all zero, in place of
    /// those that it has. Counts may differ. Collective.
    pub fn set_counters(&mut self, count: usize) -> Result<()> {
        Call::run("Window::set_counters", || self.in_step()?.set_counters(count))
    }

    /// How many counters `rank` has.
    pub fn counters_of(&self, rank: Rank) -> Result<usize> {
        self.raw.counters_of(rank)
    }
}

/// # Notification
///
/// A producer tells a consumer that data has arrived, in the same message and with no flush.
///
/// ```
/// transom::launch(3, |world| {
///     let mut window = transom::Window::<u64>::allocate(world, 1)?;
///     window.set_counters(1)?;
///     let (me, next) = (world.rank(), (world.rank() + 1) % world.size());
///     let received = window.lock_all(|epoch| {
///         epoch.put_notify(&(next as u64), next, 0, 0)?;
///         epoch.wait_for_counter(0, 1)?;
///         epoch.get_value(me, 0)
///     })?;
///     assert_eq!(received, me as u64);
///     window.free()
/// })?;
/// # Ok::<(), transom::Error>(())
/// ```
impl<T: Element> Epoch<'_, T, Passive> {
    /// A [`put`](Self::put) that adds one to the target's `counter` once the data is there.
    pub fn put_notify<'a>(
        &self,
        mut source: impl Source<Element = T>,
        target: impl Into<Peer>,
        at: impl Into<Place<'a, T>>,
        counter: usize,
    ) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        // SAFETY: a put has read its source when it returns.
        let source = source.lend(unsafe { Lease::new() });
        at.into().with_target(self.window, rank, &source, |target| {
            Call::local("Epoch::put_notify", || {
                self.window.raw.put_notify(&source, target, counter)
            })
        })
    }

    /// Adds one to the target's `counter` once all that this thread has done to that rank so far,
    /// gets and accumulates too, has taken effect.
    pub fn notify(&self, target: impl Into<Peer>, counter: usize) -> Result<()> {
        let Some(rank) = target.into().0 else { return Ok(()) };
        let raw = &self.window.raw;
        Call::local("Epoch::notify", || {
            raw.notified(rank, counter, || raw.check_locked(rank, "notify"))
        })
    }

    /// The value of this rank's `counter`. The data of the operations that it counts can be read.
    pub fn counter(&self, counter: usize) -> Result<u64> {
        Call::local("Epoch::counter", || self.window.raw.counter(counter))
    }

    /// The same, and sets it to zero in one step.
    pub fn reset_counter(&self, counter: usize) -> Result<u64> {
        Call::local("Epoch::reset_counter", || self.window.raw.reset_counter(counter))
    }

    /// Returns once this rank's `counter` is at least `value`.
    pub fn wait_for_counter(&self, counter: usize, value: u64) -> Result<()> {
        Call::run("Epoch::wait_for_counter", || self.window.raw.wait_for_counter(counter, value))
    }
}
