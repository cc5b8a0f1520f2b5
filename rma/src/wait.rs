//! How a window waits, and how it wakes its other ranks.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use transom_comm::{host, lacking, wait_at_most, wait_until};

use crate::Window;
use crate::needs::Awaited;
use crate::protocol::{Scheduler, Time};

pub(crate) fn until(timeout: Option<Duration>, ready: impl FnMut() -> bool) {
    match timeout {
        None => wait_until(ready),
        Some(timeout) => _ = wait_at_most(timeout, ready),
    }
}

pub(crate) fn now() -> Time {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has a monotonic clock");
    Duration::from(now).as_nanos() as Time | 1
}

impl Window {
    #[inline]
    pub(crate) fn wait_for(&self, timeout: Option<Duration>, ready: impl FnMut() -> bool) {
        match &self.office {
            Some(office) => office.wait(timeout, ready),
            None => until(timeout, ready),
        }
    }
}

/// The window as the protocols see it, and what it waits for if it does.
pub(crate) struct Ranks<'a>(pub &'a Window, pub Awaited);

impl Scheduler for Ranks<'_> {
    #[inline]
    fn rank(&self) -> usize {
        self.0.rank
    }

    fn now(&self) -> Time {
        now()
    }

    #[inline]
    fn wait(&self, alarm: Option<Time>, mut ready: impl FnMut() -> bool) {
        let mut done = false;
        if let Some(alarm) = alarm {
            self.0.wait_for(Some(Duration::from_nanos(alarm.saturating_sub(self.now()))), || {
                done = ready();
                done
            });
        }
        if !done {
            self.0.wait_for(None, || ready() || lacking(|| self.0.need(self.1)));
        }
    }

    #[inline]
    fn wake(&self, rank: usize) {
        host().wake(self.0.process(rank));
    }
}
