//! What `TRANSOM_IO_REPORT` prints when a file is closed. While it is off, nothing is counted.

use std::fmt::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;

use indicatif::{BinaryBytes, HumanCount};
use transom_comm::settings;
use transom_transport::locked;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::storage::Direction;

/// How a call moved its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Independent,
    Bypass,
    TwoPhase,
}

const STRATEGIES: [&str; 3] = ["independent", "collective, bypass", "collective, two-phase"];

/// What a rank is doing with its time.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Agree,
    Copy,
    Transfer,
    Wait,
    Sync,
}

const PHASES: [&str; 5] = ["agreeing", "copying", "file system", "waiting for ranks", "sync"];

/// The ways that bytes take to the file.
#[derive(Clone, Copy)]
pub(crate) enum Route {
    SystemCalls,
    RingOperations,
    DirectBytes,
    SievedBytes,
    MappedBytes,
}

/// Pieces are counted by size: under 64 bytes, under 1 KiB, and so on by factors of 16.
const PIECE_SIZES: [&str; 6] =
    ["< 64 B", "< 1 KiB", "< 16 KiB", "< 256 KiB", "< 4 MiB", ">= 4 MiB"];

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Counts {
    /// By direction and strategy.
    calls: [[u64; 3]; 2],
    bytes: [[u64; 3]; 2],
    pieces: [[u64; 6]; 2],
    routes: [u64; 5],
    nanoseconds: [u64; 5],
}

pub(crate) struct Report(Option<Box<Mutex<Counts>>>);

impl Report {
    pub fn new() -> Report {
        let is_on = settings::IO_REPORT.is_on().unwrap_or(false);
        Report(is_on.then(|| Box::new(Mutex::new(Counts::default()))))
    }

    #[inline]
    fn update(&self, change: impl FnOnce(&mut Counts)) {
        if let Some(counts) = &self.0 {
            change(&mut locked(counts));
        }
    }

    /// `pieces` gives lengths in the file, each with how often it occurs.
    pub fn count_call<Pieces: Iterator<Item = (usize, usize)>>(
        &self,
        (direction, strategy): (Direction, Strategy),
        bytes: usize,
        pieces: impl FnOnce() -> Pieces,
    ) {
        self.update(|counts| {
            counts.calls[direction as usize][strategy as usize] += 1;
            counts.bytes[direction as usize][strategy as usize] += bytes as u64;
            for (len, count) in pieces() {
                let class = (len.max(4).ilog2() as usize - 2) / 4;
                counts.pieces[direction as usize][class.min(PIECE_SIZES.len() - 1)] += count as u64;
            }
        });
    }

    #[inline]
    pub fn count(&self, route: Route, amount: usize) {
        self.update(|counts| counts.routes[route as usize] += amount as u64);
    }

    #[inline]
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let timer = self.timer(phase);
        let result = work();
        drop(timer);
        result
    }

    /// Counts the time until the timer is dropped.
    #[inline]
    pub fn timer(&self, phase: Phase) -> Option<Timer<'_>> {
        self.0.is_some().then(|| Timer { report: self, phase, start: Instant::now() })
    }

    pub fn counts(&self) -> Option<Counts> {
        self.0.as_ref().map(|counts| *locked(counts))
    }
}

pub(crate) struct Timer<'a> {
    report: &'a Report,
    phase: Phase,
    start: Instant,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        let elapsed = self.start.elapsed().as_nanos() as u64;
        self.report.update(|counts| counts.nanoseconds[self.phase as usize] += elapsed);
    }
}

/// Words the counts of all ranks: sums, and for times the slowest rank's.
pub(crate) fn describe(path: &Path, ranks: &[Counts]) -> String {
    let sum = |field: &dyn Fn(&Counts) -> u64| ranks.iter().map(field).sum::<u64>();
    let mut text = format!("transom: I/O on {path:?}, summed over {} rank(s)\n", ranks.len());
    let mut line = |label: &str, parts: Vec<String>| {
        if !parts.is_empty() {
            let _ = writeln!(text, "  {label:<8}{}", parts.join(", "));
        }
    };
    for direction in [Direction::Write, Direction::Read] {
        let way = direction as usize;
        for (index, strategy) in STRATEGIES.iter().enumerate() {
            let (calls, bytes) = (sum(&|it| it.calls[way][index]), sum(&|it| it.bytes[way][index]));
            let part =
                format!("{} in {} call(s): {strategy}", BinaryBytes(bytes), HumanCount(calls));
            line(direction.verb(), (calls > 0).then_some(part).into_iter().collect());
        }
        let sizes = PIECE_SIZES.iter().enumerate().filter_map(|(index, size)| {
            let count = sum(&|it| it.pieces[way][index]);
            (count > 0).then(|| format!("{} {size}", HumanCount(count)))
        });
        line("pieces", sizes.collect());
    }
    let route = |route: Route| Some(sum(&|it| it.routes[route as usize])).filter(|&sum| sum > 0);
    let routes = [
        route(Route::SystemCalls).map(|count| format!("{} system call(s)", HumanCount(count))),
        route(Route::RingOperations).map(|count| format!("{} on io_uring", HumanCount(count))),
        route(Route::DirectBytes).map(|bytes| format!("{} with O_DIRECT", BinaryBytes(bytes))),
        route(Route::SievedBytes).map(|bytes| format!("{} sieved", BinaryBytes(bytes))),
        route(Route::MappedBytes).map(|bytes| format!("{} mapped", BinaryBytes(bytes))),
    ];
    line("kernel", routes.into_iter().flatten().collect());
    let times = PHASES.iter().enumerate().map(|(index, phase)| {
        let slowest = ranks.iter().map(|counts| counts.nanoseconds[index]).max().unwrap_or(0);
        format!("{phase} {:.1} ms", slowest as f64 / 1e6)
    });
    line("longest", times.collect());
    text
}
