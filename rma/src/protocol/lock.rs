//! Passive-target locks (MPI 5.0, section 12.5.3) in two levels, after foMPI.
//!
//! Each target has a reader/writer gate. One more gate covers the window: `lock_all` holds it
//! shared, and every exclusive lock also holds it in the other mode, which any number of
//! writers may do at once. A writer takes both of its gates or neither, so a rank that is still
//! waiting never stands in the way as a holder.
//!
//! Cost without contention: one atomic update to take a shared lock or `lock_all`, two for an
//! exclusive lock, and as many to release.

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

impl<'a, W: Word> Locks<'a, W> {
    /// How many zeroed words a window of `ranks` needs.
    pub fn words(ranks: usize) -> usize {
        (ranks + 1) * gate::stride(ranks)
    }

    pub fn new(words: &'a [W], ranks: usize) -> Self {
        Locks { words, ranks }
    }

    #[inline]
    pub fn acquire(&self, scope: Scope, scheduler: &impl Scheduler) {
        self.with_gates(scope, |gates| {
            if let Err((gate, _)) = attempt(gates, Time::MAX, scheduler) {
                contend(gates, gate, scheduler);
            }
        });
    }

    /// Takes the lock if that needs no waiting.
    pub fn try_acquire(&self, scope: Scope, scheduler: &impl Scheduler) -> bool {
        let mut is_taken = false;
        self.with_gates(scope, |gates| is_taken = attempt(gates, Time::MAX, scheduler).is_ok());
        is_taken
    }

    #[inline]
    pub fn release(&self, scope: Scope, scheduler: &impl Scheduler) {
        // The window's gate goes first, so that a writer woken at the target finds both open.
        self.with_gates(scope, |gates| gates.iter().rev().for_each(|gate| gate.leave(scheduler)));
    }

    #[inline(always)]
    fn with_gates(&self, scope: Scope, action: impl FnOnce(&[Gate<'_, W>])) {
        use LockMode::{Exclusive, Shared};
        let gate = |index: usize, mode, rivals| Gate {
            words: &self.words[index * gate::stride(self.ranks)..][..gate::words(self.ranks)],
            mode,
            rivals,
        };
        match scope {
            Scope::All => action(&[gate(0, Shared, &[Exclusive])]),
            Scope::One(target, Shared) => action(&[gate(1 + target, Shared, &[Exclusive])]),
            Scope::One(target, Exclusive) => {
                action(&[
                    gate(1 + target, Exclusive, &[Shared, Exclusive]),
                    gate(0, Exclusive, &[Shared]),
                ]);
            }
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

/// Waits for the gates, enlisting only at those that have been in the way.
#[cold]
fn contend<W: Word>(gates: &[Gate<'_, W>], first_in_the_way: usize, scheduler: &impl Scheduler) {
    let since = scheduler.now();
    let mut enlisted = first_in_the_way..first_in_the_way + 1;
    let mut alarm = None;
    loop {
        let mut outcome = Ok(());
        scheduler.wait(alarm, || {
            gates[enlisted.clone()].iter().for_each(|gate| gate.enlist(since, scheduler));
            outcome = attempt(gates, since, scheduler);
            // Sleeping is safe only when enlisted at that gate, and with the alarm it calls for.
            !outcome.is_err_and(|(gate, obstacle)| {
                enlisted.contains(&gate) && alarm_for(obstacle) == alarm
            })
        });
        let Err((gate, obstacle)) = outcome else { break };
        if !enlisted.contains(&gate) {
            enlisted = 0..gates.len();
        }
        alarm = alarm_for(obstacle);
    }
    gates[enlisted].iter().for_each(|gate| gate.withdraw(since, scheduler));
}

fn alarm_for(obstacle: Obstacle) -> Option<Time> {
    match obstacle {
        Obstacle::Holders => None,
        Obstacle::Claim { until } => Some(until),
    }
}
