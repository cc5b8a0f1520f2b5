//! A time that means the same to every process of a host.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// Nanoseconds on the monotonic clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    /// The present.
    pub fn now() -> Self {
        Self(
            clock_gettime(ClockId::CLOCK_MONOTONIC)
                .map_or(0, |time| Duration::from(time).as_nanos() as u64),
        )
    }

    /// The time since then.
    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(Self::now().0.saturating_sub(self.0))
    }

    pub(crate) fn after(self, time: Duration) -> Self {
        Self(self.0 + time.as_nanos() as u64)
    }
}
