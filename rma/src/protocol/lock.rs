//! Passive-target locks (MPI 5.0, section 12.5.3) in two levels, after foMPI.
//!
//! Each target has a reader/writer gate. One more gate covers the window: `lock_all` holds it
//! shared, and every exclusive lock also holds it in the other mode, which any number of
//! writers may do at once. A writer takes both of its gates or neither, so a rank that is still
//! waiting never stands in the way as a holder.
//!
//! Cost without contention: one atomic update to take a shared lock or `lock_all`, two for an
//! exclusive lock, and as many to release.

use std::ops::Range;

use super::gate::{self, Gate, Obstacle};
use super::{Scheduler, Time, Word};

/// Whether a lock admits other holders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Other shared locks may be held at the same time.
    Shared,
    /// No other lock is held on the target.
    Exclusive,
}

/// What a lock covers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope {
    One(usize, LockMode),
    All,
}

/// The gates of a window: the window's own, then one per target.
pub(crate) struct Locks<'a, W> {
    words: &'a [W],
    ranks: usize,
}

/// The gate at which an attempt stopped, and why.
type Refusal = (usize, Obstacle);

/// One that has found a lock taken.
pub(crate) struct Contender {
    scope: Scope,
    since: Time,
    /// It enlists only at the gates that have been in the way.
    enlisted: Range<usize>,
}

impl<'a, W: Word> Locks<'a, W> {
    /// How many zeroed words a window of `ranks` needs.
    pub fn words(ranks: usize) -> usize {
        (ranks + 1) * gate::stride(ranks)
    }

    pub fn new(words: &'a [W], ranks: usize) -> Self {
        Locks { words, ranks }
    }

    /// `wait` returns once its condition holds, which it tries after each wake and once its alarm passes.
    #[inline]
    pub fn acquire<E>(
        &self,
        scope: Scope,
        scheduler: &impl Scheduler,
        wait: impl Fn(Option<Time>, &mut dyn FnMut() -> bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let Err(mut contender) = self.try_acquire(scope, scheduler) else { return Ok(()) };
        std::hint::cold_path();
        let mut outcome = Err(None);
        while let Err(alarm) = outcome {
            wait(alarm, &mut || {
                outcome = self.retry(&mut contender, scheduler);
                outcome != Err(alarm)
            })?;
        }
        Ok(())
    }

    /// Takes the lock if that needs no waiting.
    #[inline]
    pub fn try_acquire(&self, scope: Scope, scheduler: &impl Scheduler) -> Result<(), Contender> {
        let attempted = self.with_gates(scope, |gates| attempt(gates, Time::MAX, scheduler));
        attempted.map_err(|(gate, _)| Contender {
            scope,
            since: scheduler.now(),
            enlisted: gate..gate + 1,
        })
    }

    /// Takes the lock, or arranges for a wake and gives the time by which to try again without one.
    pub fn retry(
        &self,
        contender: &mut Contender,
        scheduler: &impl Scheduler,
    ) -> Result<(), Option<Time>> {
        let Contender { scope, since, enlisted } = contender;
        self.with_gates(*scope, |gates| {
            loop {
                gates[enlisted.clone()].iter().for_each(|gate| gate.enlist(*since, scheduler));
                match attempt(gates, *since, scheduler) {
                    Ok(()) => {
                        gates[enlisted.clone()]
                            .iter()
                            .for_each(|gate| gate.withdraw(*since, scheduler));
                        return Ok(());
                    }
                    // Sleeping is safe only when enlisted at that gate.
                    Err((gate, _)) if !enlisted.contains(&gate) => *enlisted = 0..gates.len(),
                    Err((_, Obstacle::Holders)) => return Err(None),
                    Err((_, Obstacle::Claim { until })) => return Err(Some(until)),
                }
            }
        })
    }

    #[inline]
    pub fn release(&self, scope: Scope, scheduler: &impl Scheduler) {
        // The window's gate goes first, so that a writer woken at the target finds both open.
        self.with_gates(scope, |gates| gates.iter().rev().for_each(|gate| gate.leave(scheduler)));
    }

    #[inline(always)]
    fn with_gates<T>(&self, scope: Scope, action: impl FnOnce(&[Gate<'_, W>]) -> T) -> T {
        use LockMode::{Exclusive, Shared};
        let gate = |index: usize, mode, rivals| Gate {
            words: &self.words[index * gate::stride(self.ranks)..][..gate::words(self.ranks)],
            mode,
            rivals,
        };
        match scope {
            Scope::All => action(&[gate(0, Shared, &[Exclusive])]),
            Scope::One(target, Shared) => action(&[gate(1 + target, Shared, &[Exclusive])]),
            Scope::One(target, Exclusive) => action(&[
                gate(1 + target, Exclusive, &[Shared, Exclusive]),
                gate(0, Exclusive, &[Shared]),
            ]),
        }
    }
}

/// Enters all gates or none.
#[inline(always)]
fn attempt<W: Word>(
    gates: &[Gate<'_, W>],
    since: Time,
    scheduler: &impl Scheduler,
) -> Result<(), Refusal> {
    // Looking first keeps waiters from entering, backing out and waking each other for ever.
    for (index, gate) in gates.iter().enumerate() {
        if let Some(obstacle) = gate.obstacle(since, scheduler) {
            return Err((index, obstacle));
        }
    }
    for (index, gate) in gates.iter().enumerate() {
        if !gate.try_enter() {
            gates[..index].iter().for_each(|entered| entered.leave(scheduler));
            return Err((index, Obstacle::Holders));
        }
    }
    Ok(())
}
