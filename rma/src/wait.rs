//! How a window's ranks wait, and how they wake each other.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use transom_comm::{Group, Rank, Result, host, lacking, wait_at_most};

use crate::Window;
use crate::needs::Awaited;
use crate::protocol::{Scheduler, Time};

fn now() -> Time {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Duration::from(now).as_nanos() as Time | 1
}

/// The same for equal times, and never too early.
pub(crate) fn instant_of(time: Time) -> Instant {
    static PAIR: LazyLock<(Time, Instant)> = LazyLock::new(|| (now(), Instant::now()));
    PAIR.1 + Duration::from_nanos(time.saturating_sub(PAIR.0))
}

/// A rank of a window as the protocols see it, or its service. They know only the ranks of its host.
pub(crate) struct Member<'a> {
    pub group: &'a Group,
    pub rank: Rank,
    /// Whether services may be waiting for locks, on behalf of ranks of other hosts.
    pub has_proxies: bool,
}

impl Scheduler for Member<'_> {
    #[inline]
    fn rank(&self) -> usize {
        self.rank
    }

    fn now(&self) -> Time {
        now()
    }

    #[inline]
    fn wake(&self, rank: usize) {
        host().wake(self.group.process(rank));
    }

    fn wake_contender(&self, rank: usize) {
        self.wake(rank);
        if self.has_proxies {
            host().service_bell(self.group.process(rank)).ring();
        }
    }
}

impl Window {
    #[inline]
    pub(crate) fn member(&self) -> Member<'_> {
        Member { group: &self.control.near, rank: self.place, has_proxies: self.is_spread }
    }

    /// Returns once `ready` holds. It is tried again after each wake and once `alarm` passes.
    #[inline]
    pub(crate) fn wait_for(
        &self,
        awaited: Awaited,
        alarm: Option<Time>,
        mut ready: impl FnMut() -> bool,
    ) -> Result<()> {
        let left = alarm.map(|alarm| Duration::from_nanos(alarm.saturating_sub(now())));
        if left.is_some_and(|left| wait_at_most(left, &mut ready)) {
            return Ok(());
        }
        self.communicator.try_wait_until(|| ready() || lacking(|| self.need(awaited)))
    }
}
