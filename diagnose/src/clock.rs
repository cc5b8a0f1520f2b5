//! A time that means the same to every process of a host, and its meaning on another.

use std::collections::VecDeque;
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

/// How this host's clock relates to that of `mpiexec`.
///
/// A question and its answer take about as long each way, and the quickest of a few tells best.
/// Clocks drift, so the first few and the latest few give two points of a line.
#[derive(Clone, Default)]
pub struct Alignment {
    first: Vec<Sample>,
    latest: VecDeque<Sample>,
}

#[derive(Clone, Copy)]
struct Sample {
    round_trip: u64,
    ours: f64,
    theirs: f64,
}

impl Alignment {
    const FEW: usize = 8;

    /// For `mpiexec`'s own host, where the job starts now.
    pub fn from_now() -> Alignment {
        let (mut alignment, now) = (Alignment::default(), Moment::now());
        alignment.add([now; 2], Duration::ZERO);
        alignment
    }

    /// Notes that between two moments here, the job was this `old` there. Says whether it has a few of those.
    pub fn add(&mut self, [asked, answered]: [Moment; 2], old: Duration) -> bool {
        let ours = asked.0.midpoint(answered.0) as f64;
        let sample =
            Sample { round_trip: answered.0 - asked.0, ours, theirs: old.as_nanos() as f64 };
        if self.first.len() < Self::FEW {
            self.first.push(sample);
        } else {
            self.latest.push_front(sample);
            self.latest.truncate(Self::FEW);
        }
        self.first.len() == Self::FEW
    }

    /// The job's age at `moment`, in nanoseconds.
    pub(crate) fn since_start(&self, moment: Moment) -> u64 {
        let Some(first) = self.first.iter().min_by_key(|it| it.round_trip) else { return moment.0 };
        let latest = self
            .latest
            .iter()
            .min_by_key(|it| it.round_trip)
            .filter(|_| self.latest.len() == Self::FEW);
        let rate = latest.map_or(1.0, |it| (it.theirs - first.theirs) / (it.ours - first.ours));
        (first.theirs + rate * (moment.0 as f64 - first.ours)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_drifting_clock_through_slow_answers() {
        let (mut alignment, age) =
            (Alignment::default(), |ours: u64| (ours - 5_000_000_000) / 10_000 * 10_001);
        for second in 6..100 {
            let asked = second * 1_000_000_000;
            let late = if second % 3 == 0 { 0 } else { 40_000_000 };
            alignment.add(
                [asked, asked + 20_000 + late].map(Moment),
                Duration::from_nanos(age(asked + 10_000)),
            );
        }
        assert!(alignment.since_start(Moment(50_000_000_000)).abs_diff(age(50_000_000_000)) < 1000);
    }
}
