//! Whether this host can have learnt of anything that others have done.
//!
//! Whatever orders another host's action before one here, be it a message, a collective or an epoch,
//! passes through the network to some rank of this host. So each counts what it takes in.

use std::sync::atomic::Ordering::Relaxed;

use crate::{Host, Process};

/// The rank has let other hosts write its memory, which it does not notice.
const UNCOUNTED: u64 = 1 << 63;

impl Host {
    /// Changes [`news`](Self::news), before the event is passed on.
    #[inline]
    pub fn add_news(&self) {
        self.segment.slot(self.me()).traffic.news.fetch_add(1, Relaxed);
    }

    pub(crate) fn stop_counting_news(&self) {
        self.segment.slot(self.me()).traffic.news.fetch_or(UNCOUNTED, Relaxed);
    }

    /// A number that stays the same only while no rank of this host has news, if that can be known.
    pub fn news(&self) -> Option<u64> {
        let slots = (0..self.segment.size).map(|rank| self.segment.slot(Process::new(rank)));
        slots.map(|it| Some(it.traffic.news.load(Relaxed)).filter(|&it| it < UNCOUNTED)).sum()
    }
}
