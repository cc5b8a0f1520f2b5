//! Chooses the path of a long message, put or get.
//!
//! The kernel copies once, but pins every page. The ring copies twice, but at both ends at once.
//! Which is faster depends on the processor and on where the ranks run, so both are timed now and then.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::sharing::CopyPath;
use crate::Process;

const MESSAGES_PER_TRIAL: u32 = 64;
/// Each trial that confirms the last doubles that, up to this often.
const MOST_DOUBLINGS: u32 = 3;

/// A sender and a class of lengths.
type Key = (Process, u32);

#[derive(Default)]
struct Record {
    messages: u32,
    best: Option<CopyPath>,
    doublings: u32,
    /// Picoseconds for each byte, by path.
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
    bytes: usize,
    start: Option<Instant>,
}

impl Trial {
    /// Starts the clock when the message has its turn. Later calls do nothing.
    pub fn begin(&mut self) {
        self.start.get_or_insert_with(Instant::now);
    }
}

impl CopyPaths {
    /// The path for `len` bytes, and a trial if they are to be timed.
    pub fn choose(&mut self, from: Process, len: usize) -> (CopyPath, Option<Trial>) {
        let key = (from, len.ilog2() / 2);
        let record = self.0.entry(key).or_default();
        let number = record.messages;
        record.messages = (number + 1) % (MESSAGES_PER_TRIAL << record.doublings);
        let best = match record.costs {
            [Some(kernel), Some(ring)] if ring < kernel => CopyPath::Ring,
            _ => CopyPath::Kernel,
        };
        if number == MESSAGES_PER_TRIAL - 2 {
            let is_confirmed = record.best.replace(best) == Some(best);
            record.doublings =
                if is_confirmed { MOST_DOUBLINGS.min(record.doublings + 1) } else { 0 };
        }
        let path = match number {
            0 | 1 => CopyPath::Kernel,
            2 | 3 => CopyPath::Ring,
            _ => return (best, None),
        };
        let is_first = number.is_multiple_of(2);
        (path, Some(Trial { key, path, is_first, bytes: len, start: None }))
    }

    /// Takes in a trial that has ended.
    pub fn learn(&mut self, trial: Trial) {
        if let Some(start) = trial.start {
            self.note(trial, start.elapsed());
        }
    }

    fn note(&mut self, trial: Trial, spent: Duration) {
        let cost = (spent.as_nanos() as u64 * 1000).checked_div(trial.bytes as u64);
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
            if let Some(trial) = trial {
                paths.note(trial, Duration::from_micros(micros(path, number)));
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
        assert_eq!([(); 2].map(|()| by_ring(paths, ring_costs(70))), [62, 64]);
    }
}
