//! Chooses the route of a long message.
//!
//! The kernel copies once, but pins every page. The ring copies twice, which costs less only
//! between cores that share a cache. Ranks move, so both routes are timed now and then.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::sharing::Route;
use crate::Process;

const MESSAGES_PER_TRIAL: u32 = 64;

/// A sender and a class of lengths.
type Key = (Process, u32);

#[derive(Default)]
struct Record {
    messages: u32,
    /// Picoseconds for each byte, at both ends together, by route.
    costs: [Option<u64>; 2],
}

#[derive(Default)]
pub struct Routes(FxHashMap<Key, Record>);

/// The measurement of one message.
pub struct Trial {
    key: Key,
    route: Route,
    /// The first of two finds the caches as the other route has left them.
    is_first: bool,
    spent: Duration,
    bytes: usize,
}

impl Trial {
    pub fn add(&mut self, spent: Duration, bytes: usize) {
        self.spent += spent;
        self.bytes += bytes;
    }
}

impl Routes {
    /// The route for `len` bytes, and a trial if they are to be timed.
    pub fn choose(&mut self, from: Process, len: usize) -> (Route, Option<Trial>) {
        let key = (from, len.ilog2() / 2);
        let record = self.0.entry(key).or_default();
        let number = record.messages;
        record.messages = (number + 1) % MESSAGES_PER_TRIAL;
        let route = match (number, record.costs) {
            (0 | 1, _) => Route::Kernel,
            (2 | 3, _) => Route::Ring,
            (_, [Some(kernel), Some(ring)]) if ring < kernel => return (Route::Ring, None),
            _ => return (Route::Kernel, None),
        };
        let is_first = number.is_multiple_of(2);
        (route, Some(Trial { key, route, is_first, spent: Duration::ZERO, bytes: 0 }))
    }

    pub fn learn(&mut self, trial: Trial) {
        let cost = (trial.spent.as_nanos() as u64 * 1000).checked_div(trial.bytes as u64);
        if let (Some(cost), Some(record)) = (cost, self.0.get_mut(&trial.key)) {
            let known = &mut record.costs[trial.route as usize];
            *known = Some(known.filter(|_| !trial.is_first).map_or(cost, |first| first.min(cost)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many messages of one period take the ring, if a route's `number`th takes `micros`.
    fn by_ring(routes: &mut Routes, micros: impl Fn(Route, u32) -> u64) -> usize {
        let send = |number| {
            let (route, trial) = routes.choose(Process::new(1), 1 << 20);
            if let Some(mut trial) = trial {
                trial.add(Duration::from_micros(micros(route, number)), 1 << 20);
                routes.learn(trial);
            }
            route
        };
        (0..MESSAGES_PER_TRIAL).map(send).filter(|&route| route == Route::Ring).count()
    }

    #[test]
    fn follows_the_cheaper_route_and_ignores_one_slow_message() {
        let routes = &mut Routes::default();
        let ring_costs = |cost| move |route, _| if route == Route::Ring { cost } else { 100 };
        assert_eq!(by_ring(routes, ring_costs(70)), 62);
        assert_eq!(by_ring(routes, ring_costs(150)), 2);
        let interrupted = |route, number| if number == 3 { 9000 } else { ring_costs(70)(route, 0) };
        assert_eq!(by_ring(routes, interrupted), 62);
    }
}
