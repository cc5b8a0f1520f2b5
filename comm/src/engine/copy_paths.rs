//! Chooses the path of a long message, put or get.
//!
//! The kernel copies once, but pins every page. The ring copies twice, which costs less only
//! between cores that share a cache. Ranks move, so both paths are timed now and then.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::sharing::CopyPath;
use crate::Process;

const MESSAGES_PER_TRIAL: u32 = 64;

/// A sender and a class of lengths.
type Key = (Process, u32);

#[derive(Default)]
struct Record {
    messages: u32,
    /// Picoseconds for each byte, at both ends together, by path.
    costs: [Option<u64>; 2],
}

/// What each path has cost, with each peer.
#[derive(Default)]
pub struct CopyPaths(FxHashMap<Key, Record>);

/// The measurement of one message.
pub struct Trial {
    key: Key,
    path: CopyPath,
    /// The first of two finds the caches as the other path has left them.
    is_first: bool,
    spent: Duration,
    bytes: usize,
}

impl Trial {
    /// Adds the time that some bytes have taken.
    pub fn add(&mut self, spent: Duration, bytes: usize) {
        self.spent += spent;
        self.bytes += bytes;
    }
}

impl CopyPaths {
    /// The path for `len` bytes, and a trial if they are to be timed.
    pub fn choose(&mut self, from: Process, len: usize) -> (CopyPath, Option<Trial>) {
        let key = (from, len.ilog2() / 2);
        let record = self.0.entry(key).or_default();
        let number = record.messages;
        record.messages = (number + 1) % MESSAGES_PER_TRIAL;
        let path = match (number, record.costs) {
            (0 | 1, _) => CopyPath::Kernel,
            (2 | 3, _) => CopyPath::Ring,
            (_, [Some(kernel), Some(ring)]) if ring < kernel => return (CopyPath::Ring, None),
            _ => return (CopyPath::Kernel, None),
        };
        let is_first = number.is_multiple_of(2);
        (path, Some(Trial { key, path, is_first, spent: Duration::ZERO, bytes: 0 }))
    }

    /// Takes in a trial that has ended.
    pub fn learn(&mut self, trial: Trial) {
        let cost = (trial.spent.as_nanos() as u64 * 1000).checked_div(trial.bytes as u64);
        if let (Some(cost), Some(record)) = (cost, self.0.get_mut(&trial.key)) {
            let known = &mut record.costs[trial.path as usize];
            *known = Some(known.filter(|_| !trial.is_first).map_or(cost, |first| first.min(cost)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many messages of one period take the ring, if a path's `number`th takes `micros`.
    fn by_ring(paths: &mut CopyPaths, micros: impl Fn(CopyPath, u32) -> u64) -> usize {
        let send = |number| {
            let (path, trial) = paths.choose(Process::new(1), 1 << 20);
            if let Some(mut trial) = trial {
                trial.add(Duration::from_micros(micros(path, number)), 1 << 20);
                paths.learn(trial);
            }
            path
        };
        (0..MESSAGES_PER_TRIAL).map(send).filter(|&path| path == CopyPath::Ring).count()
    }

    #[test]
    fn follows_the_cheaper_route_and_ignores_one_slow_message() {
        let paths = &mut CopyPaths::default();
        let ring_costs = |cost| move |path, _| if path == CopyPath::Ring { cost } else { 100 };
        assert_eq!(by_ring(paths, ring_costs(70)), 62);
        assert_eq!(by_ring(paths, ring_costs(150)), 2);
        let interrupted = |path, number| if number == 3 { 9000 } else { ring_costs(70)(path, 0) };
        assert_eq!(by_ring(paths, interrupted), 62);
    }
}
