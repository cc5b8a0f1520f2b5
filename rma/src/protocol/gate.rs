//! One lock word with its sleepers, and the rule that keeps any of them from starving.
//!
//! There is no queue: with more ranks than cores, a queue makes everyone wait for a rank that
//! is not running. A free lock goes to whoever asks first. But the longest waiter of each mode
//! leaves a *claim*, the time at which it began, and an old claim holds younger rivals back.
//!
//! Holding back for good could deadlock a correct program: a reader inside may be waiting for
//! one outside. So a claim holds only for spells, the first half of each doubling of its age.
//! Spells grow until the holders drain within one, and cost the others at most half their time.

use super::{LINE_WORDS, LockMode, RankSet, Scheduler, Time, Word};

/// The age in nanoseconds at which a claim first holds others back: a few dozen context
/// switches, so that a forced hand-over is a small part of a contended lock's time.
pub(super) const CLAIM_AGE: Time = 1 << 18;

const HOLDERS: usize = 0;
const CLAIMS: usize = 1;
const SLEEPERS: usize = 3;

/// Why a rank may not enter now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    Holders,
    Claim { until: Time },
}

/// A request at one gate: the mode to hold it in, and the modes that exclude it.
pub(super) struct Gate<'a, W> {
    pub words: &'a [W],
    pub mode: LockMode,
    pub rivals: &'static [LockMode],
}

/// The words that one gate of a window of `ranks` takes.
pub(super) fn words(ranks: usize) -> usize {
    SLEEPERS + ranks.div_ceil(64)
}

/// The distance between gates.
pub(super) fn stride(ranks: usize) -> usize {
    words(ranks).next_multiple_of(LINE_WORDS)
}

/// Each mode counts its holders in one half of the word.
const fn one_holder(mode: LockMode) -> u64 {
    1 << (32 * mode as u64)
}

impl<W: Word> Gate<'_, W> {
    /// What keeps out a rank that has waited `since`, if anything.
    #[inline]
    pub fn obstacle(&self, since: Time, scheduler: &impl Scheduler) -> Option<Obstacle> {
        if !self.admits(self.words[HOLDERS].get()) {
            return Some(Obstacle::Holders);
        }
        self.rivals.iter().find_map(|&rival| {
            let claim = self.claim_of(rival).get();
            if claim == 0 || claim >= since {
                return None;
            }
            end_of_spell(claim, scheduler.now()).map(|until| Obstacle::Claim { until })
        })
    }

    #[inline]
    pub fn try_enter(&self) -> bool {
        self.words[HOLDERS]
            .change(|holders| self.admits(holders).then_some(holders + one_holder(self.mode)))
    }

    #[inline]
    pub fn leave(&self, scheduler: &impl Scheduler) {
        if self.words[HOLDERS].subtract(one_holder(self.mode)) == one_holder(self.mode) {
            self.wake_sleepers(scheduler);
        }
    }

    /// Asks to be woken when the gate changes, and claims it unless an older waiter has.
    pub fn enlist(&self, since: Time, scheduler: &impl Scheduler) {
        if !self.sleepers().contains(scheduler.rank()) {
            self.sleepers().insert(scheduler.rank());
        }
        self.claim_of(self.mode).change(|claim| (claim == 0 || claim > since).then_some(since));
    }

    /// Ends the claim made `since`. Those it held back may go on, and the next oldest claims.
    pub fn withdraw(&self, since: Time, scheduler: &impl Scheduler) {
        if self.claim_of(self.mode).change(|claim| (claim == since).then_some(0)) {
            self.wake_sleepers(scheduler);
        }
    }

    #[inline]
    fn admits(&self, holders: u64) -> bool {
        self.rivals.iter().all(|&rival| holders & (one_holder(rival) * u64::from(u32::MAX)) == 0)
    }

    #[inline]
    fn wake_sleepers(&self, scheduler: &impl Scheduler) {
        self.sleepers().drain(|rank| scheduler.wake_contender(rank));
    }

    fn claim_of(&self, mode: LockMode) -> &W {
        &self.words[CLAIMS + mode as usize]
    }

    fn sleepers(&self) -> RankSet<'_, W> {
        RankSet(&self.words[SLEEPERS..])
    }
}

/// When the spell ends, if `claim` is in one.
fn end_of_spell(claim: Time, now: Time) -> Option<Time> {
    let age = now.saturating_sub(claim);
    if age < CLAIM_AGE {
        return None;
    }
    let began = 1 << age.ilog2();
    let ends = began + began / 2;
    (age < ends).then_some(claim + ends)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_take_the_first_half_of_each_doubling() {
        let end_at_age = |age| end_of_spell(7, 7 + age).map(|end| end - 7);
        assert_eq!(end_at_age(CLAIM_AGE - 1), None);
        assert_eq!(end_at_age(CLAIM_AGE), Some(CLAIM_AGE * 3 / 2));
        assert_eq!(end_at_age(CLAIM_AGE * 3 / 2), None);
        assert_eq!(end_at_age(CLAIM_AGE * 1025), Some(CLAIM_AGE * 1536));
        assert_eq!(end_at_age(CLAIM_AGE * 2047), None);
    }
}
