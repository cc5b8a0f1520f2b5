//! How long to compute between two saves.

use std::time::Duration;

/// The time that loses least to saving and to failures together, by J. T. Daly's "A higher order
/// estimate of the optimum checkpoint interval for restart dumps" (2006).
pub(super) fn best(cost: Duration, between_failures: Duration) -> Duration {
    let (cost, mean) = (cost.as_secs_f64(), between_failures.as_secs_f64());
    let share = cost / (2.0 * mean);
    let seconds = (2.0 * cost * mean).sqrt() * (1.0 + share.sqrt() / 3.0 + share / 9.0) - cost;
    let best = Duration::try_from_secs_f64(seconds).ok().filter(|_| share < 1.0);
    best.unwrap_or(between_failures)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_interval_is_much_better() {
        for (cost, mean) in [(0.01_f64, 600.0), (5.0, 3600.0), (300.0, 900.0)] {
            // The expected time for a unit of work, if failures come at random.
            let time = |interval: f64| mean * ((interval + cost) / mean).exp_m1() / interval;
            let [cost, mean] = [cost, mean].map(Duration::from_secs_f64);
            let chosen = best(cost, mean).as_secs_f64();
            assert!(
                (1..40)
                    .all(|tenths| time(chosen) <= 1.0001 * time(chosen * f64::from(tenths) / 10.0))
            );
        }
        assert_eq!(best(Duration::from_secs(9), Duration::from_secs(2)), Duration::from_secs(2));
    }
}
