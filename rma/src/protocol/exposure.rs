//! Post, start, complete and wait (MPI 5.0, section 12.5.2).
//!
//! A target posts by setting its bit at each origin, which `start` takes away again. An origin
//! completes by adding one to the target's count. A target cannot post again before its origins
//! have completed, so one bit per pair is enough and epochs cannot be confused.
//!
//! Cost: one cache line moves each way per pair and epoch.

use super::{LINE_WORDS, RankSet, Scheduler, Word};

/// For each rank, its count of completions and, a line further, the targets that have posted.
pub(crate) struct Exposures<'a, W> {
    words: &'a [W],
    /// Those of the window. Only the ranks of this host have words, and go by their places.
    ranks: usize,
}

impl<'a, W: Word> Exposures<'a, W> {
    /// How many zeroed words a host with so many `places` needs, in a window of `ranks`.
    pub fn words(places: usize, ranks: usize) -> usize {
        places * stride(ranks)
    }

    pub fn new(words: &'a [W], ranks: usize) -> Self {
        Exposures { words, ranks }
    }

    /// Here and below, the `target` of a post is a rank, since it may be on any host.
    pub fn post(&self, target: usize, origin: usize, scheduler: &impl Scheduler) {
        self.posted_to(origin).insert(target);
        scheduler.wake(origin);
    }

    /// Takes up the post of `target` to `origin`, if it has come.
    pub fn try_start(&self, target: usize, origin: usize) -> bool {
        let is_posted = self.is_posted(target, origin);
        if is_posted {
            self.posted_to(origin).remove(target);
        }
        is_posted
    }

    pub fn complete(&self, targets: &[usize], scheduler: &impl Scheduler) {
        for &target in targets {
            self.completions_at(target).add(1);
            scheduler.wake(target);
        }
    }

    /// Whether `target` has seen `total` completions, counted over all of its epochs.
    pub fn has_seen(&self, target: usize, total: u64) -> bool {
        self.completions_at(target).get() >= total
    }

    /// Whether `target` has posted to `origin`, which has yet to start.
    pub fn is_posted(&self, target: usize, origin: usize) -> bool {
        self.posted_to(origin).contains(target)
    }

    fn completions_at(&self, target: usize) -> &W {
        &self.words[target * stride(self.ranks)]
    }

    fn posted_to(&self, origin: usize) -> RankSet<'_, W> {
        RankSet(&self.words[origin * stride(self.ranks)..][LINE_WORDS..stride(self.ranks)])
    }
}

fn stride(ranks: usize) -> usize {
    LINE_WORDS + ranks.div_ceil(64).next_multiple_of(LINE_WORDS)
}
