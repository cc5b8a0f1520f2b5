//! What `TRANSOM_IO_REPORT` prints when a file is closed, and what a profile says of it. While it is off, nothing is counted.

use std::fmt::Write;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use transom_comm::{profile, settings};
use transom_datatype::Batch;
use transom_transport::locked;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::storage::Direction;
use crate::transfer::{FileTransfer, Strategy};

const STRATEGIES: [&str; 3] = ["independent", "collective, bypass", "collective, two-phase"];

/// What a rank is doing with its time.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Agree,
    Copy,
    FileSystem,
    Wait,
    Sync,
}

const PHASES: [&str; 5] = ["agreeing", "copying", "file system", "waiting for ranks", "sync"];

/// What goes to the kernel, and how.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    SystemCalls,
    RingOperations,
    DirectBytes,
    SievedBytes,
    MappedBytes,
}

type Number = fn(u64) -> String;
const COUNTERS: [(Number, &str); 5] = [
    (grouped, "system call(s)"),
    (grouped, "on io_uring"),
    (binary, "with O_DIRECT"),
    (binary, "sieved"),
    (binary, "mapped"),
];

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
    counters: [u64; 5],
    nanoseconds: [u64; 5],
}

pub(crate) struct Report(Option<Box<Mutex<Counts>>>);

impl Report {
    pub fn new() -> Report {
        let is_on = is_printed() || profile::is_on();
        Report(is_on.then(|| Box::new(Mutex::new(Counts::default()))))
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    fn update(&self, change: impl FnOnce(&mut Counts)) {
        if let Some(counts) = &self.0 {
            change(&mut locked(counts));
        }
    }

    /// Counts a call that has moved the first `bytes` of its region.
    pub fn count_call(&self, transfer: &FileTransfer, strategy: Strategy, bytes: usize) {
        self.update(|counts| {
            let way = transfer.direction as usize;
            counts.calls[way][strategy as usize] += 1;
            counts.bytes[way][strategy as usize] += bytes as u64;
            for Batch { len, count, .. } in transfer.region().part(0..bytes).batches() {
                let class = (len.max(4).ilog2() as usize - 2) / 4;
                counts.pieces[way][class.min(PIECE_SIZES.len() - 1)] += count as u64;
            }
        });
    }

    #[inline]
    pub fn count(&self, counter: Counter, amount: usize) {
        self.update(|counts| counts.counters[counter as usize] += amount as u64);
    }

    #[inline]
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let _timer = self.timer(phase);
        work()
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

fn is_printed() -> bool {
    settings::IO_REPORT.is_on().unwrap_or(false)
}

/// Takes the counts of all ranks.
pub(crate) fn publish(path: &Path, ranks: &[Counts]) {
    if is_printed() {
        eprint!("{}", describe(path, ranks));
    }
    if profile::is_on() {
        let slowest = ranks.iter().map(|it| it.nanoseconds.iter().sum()).max().unwrap_or(0);
        profile::describe_file(Duration::from_nanos(slowest), advise(path, ranks));
    }
}

/// A line for each direction, and the change that would help most.
fn advise(path: &Path, ranks: &[Counts]) -> String {
    let sum = |field: &dyn Fn(&Counts) -> u64| ranks.iter().map(field).sum::<u64>();
    let (mut lines, mut advice) = (Vec::new(), None);
    for direction in [Direction::Write, Direction::Read] {
        let way = direction as usize;
        let [calls, bytes, pieces] = [
            sum(&|it| it.calls[way].iter().sum()),
            sum(&|it| it.bytes[way].iter().sum()),
            sum(&|it| it.pieces[way].iter().sum()),
        ];
        let (Some(call), Some(piece)) = (bytes.checked_div(calls), bytes.checked_div(pieces))
        else {
            continue;
        };
        let is_independent = 2 * sum(&|it| it.bytes[way][Strategy::Independent as usize]) > bytes;
        let how = if is_independent { "independent" } else { "collective" };
        let (verb, total, count) = (direction.verb(), binary(bytes), grouped(calls));
        lines.push(format!(
            "{path:?}: {verb} {total} in {count} {how} call(s), in pieces of {}",
            binary(piece)
        ));
        advice = advice.or(if call < 64 << 10 && calls >= 100 * ranks.len() as u64 {
            Some("make fewer and larger calls: a view lets one collective call move all of a rank's pieces")
        } else {
            let is_interleaved = is_independent && ranks.len() > 1 && piece < 256 << 10 && pieces > 4 * calls;
            is_interleaved.then_some("use the collective calls, whose names end in _all: they merge the ranks' pieces")
        });
    }
    let time = |phase: Phase| sum(&|it| it.nanoseconds[phase as usize]);
    let is_most =
        |part: u64| part > 100_000_000 && 2 * part > sum(&|it| it.nanoseconds.iter().sum());
    let advice = advice
        .or(is_most(time(Phase::Agree)).then_some(
            "ranks come to the collective calls at different times: balance the work before them",
        ))
        .or(is_most(time(Phase::Sync)).then_some(
            "most time goes to syncs: set direct_write, or for scratch data sync_on_close=false",
        ));
    lines.extend(advice.map(|advice| format!("  {advice}")));
    lines.join("\n")
}

/// Words the counts of all ranks: sums, and for times the slowest rank's.
fn describe(path: &Path, ranks: &[Counts]) -> String {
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
            let part = format!("{} in {} call(s): {strategy}", binary(bytes), grouped(calls));
            line(direction.verb(), (calls > 0).then_some(part).into_iter().collect());
        }
        let sizes = PIECE_SIZES.iter().enumerate().filter_map(|(index, size)| {
            let count = sum(&|it| it.pieces[way][index]);
            (count > 0).then(|| format!("{} {size}", grouped(count)))
        });
        line("pieces", sizes.collect());
    }
    let counters = COUNTERS.iter().enumerate().filter_map(|(index, (number, what))| {
        let count = sum(&|it| it.counters[index]);
        (count > 0).then(|| format!("{} {what}", number(count)))
    });
    line("kernel", counters.collect());
    let times = PHASES.iter().enumerate().map(|(index, phase)| {
        let slowest = ranks.iter().map(|counts| counts.nanoseconds[index]).max().unwrap_or(0);
        format!("{phase} {:.1} ms", slowest as f64 / 1e6)
    });
    line("longest", times.collect());
    text
}

fn binary(bytes: u64) -> String {
    let power = bytes.max(1).ilog2().min(40) as usize / 10;
    let (amount, decimals) = (bytes as f64 / (1u64 << (10 * power)) as f64, 2 * power.min(1));
    format!("{amount:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB"][power])
}

fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
