//! `mpiexec --trace`: each rank records its calls, and the launcher turns that into a timeline.
//!
//! A rank's buffer is a block of the job's memory, so it survives whatever ends the rank, and a call
//! that never returned is in it. Once the buffer is full, calls are still counted and timed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use transom_transport::{Host, Observer, Process, SharedMemory, locked};

use crate::{Logbook, Moment};

const MOST_EVENTS: usize = 1 << 20;
const MOST_NAMES: usize = 1024;
const MOST_CALLS_LISTED: usize = 20;
const MOST_RANKS_LISTED: usize = 64;

// The buffer, in words: how many calls began, when the last one ended, the names, the events.
const BEGUN: usize = 0;
const LAST_END: usize = 1;
const NAMES: usize = 2;
/// The calls of this name, their nanoseconds, and the name's text.
const NAME_WORDS: usize = 8;
const EVENTS: usize = NAMES + MOST_NAMES * NAME_WORDS;
/// The start, the end or zero, and the thread above the name's number.
const EVENT_WORDS: usize = 3;
const BUFFER_WORDS: usize = EVENTS + MOST_EVENTS * EVENT_WORDS;

/// The rank's side.
pub struct Recorder {
    buffer: SharedMemory,
    numbers: Mutex<HashMap<&'static str, usize>>,
}

/// A call that has begun.
#[derive(Clone, Copy)]
pub struct Begun {
    event: usize,
    name: usize,
    start: Moment,
}

impl Recorder {
    /// Makes this rank's buffer. It must never be dropped, since the launcher reads it after the rank's end.
    pub fn new(host: &'static Host, logbook: &Logbook) -> transom_transport::Result<Self> {
        let buffer = host.allocate(BUFFER_WORDS * size_of::<u64>())?;
        logbook.set_trace_buffer(buffer.id());
        Ok(Self { buffer, numbers: Mutex::default() })
    }

    fn words(&self) -> &[AtomicU64] {
        self.buffer.atomics(0, BUFFER_WORDS)
    }

    fn number_of(&self, name: &'static str) -> usize {
        let mut numbers = locked(&self.numbers);
        let next = numbers.len().min(MOST_NAMES - 1);
        *numbers.entry(name).or_insert_with(|| {
            let text = &self.words()[NAMES + next * NAME_WORDS..][2..NAME_WORDS];
            for (word, letters) in text.iter().zip(name.as_bytes().chunks(8)) {
                word.store(letters.iter().rfold(0, |word, &it| word << 8 | u64::from(it)), Relaxed);
            }
            next
        })
    }

    /// Notes that this thread entered the call `name` at `start`.
    pub fn begin(&self, name: &'static str, start: Moment) -> Begun {
        thread_local!(static THREAD: u64 = nix::unistd::gettid().as_raw() as u64);
        let (words, name) = (self.words(), self.number_of(name));
        let event = words[BEGUN].fetch_add(1, Relaxed) as usize;
        if event < MOST_EVENTS {
            let place = &words[EVENTS + event * EVENT_WORDS..];
            place[2].store(THREAD.with(|thread| thread << 32) | name as u64, Relaxed);
            place[0].store(start.0, Relaxed);
        }
        Begun { event, name, start }
    }

    /// Notes that the call has returned. One from within another's callback adds nothing to the totals.
    pub fn end(&self, Begun { event, name, start }: Begun, is_outermost: bool) {
        let (words, end) = (self.words(), Moment::now().0);
        if event < MOST_EVENTS {
            words[EVENTS + event * EVENT_WORDS + 1].store(end, Relaxed);
        }
        words[LAST_END].store(end, Relaxed);
        if is_outermost {
            words[NAMES + name * NAME_WORDS].fetch_add(1, Relaxed);
            words[NAMES + name * NAME_WORDS + 1].fetch_add(end - start.0, Relaxed);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    nanoseconds: u64,
}

impl Total {
    fn add(&mut self, other: Total) {
        self.calls += other.calls;
        self.nanoseconds += other.nanoseconds;
    }
}

struct RankTotal {
    rank: usize,
    in_mpi: Total,
    /// From its first call to the end of its last.
    lifetime: u64,
    is_cut_short: bool,
}

/// The launcher's side.
pub struct Trace {
    origin: Moment,
}

impl Trace {
    /// Asks the ranks, which have yet to start, to record their calls.
    pub fn request(job: Observer<'_>) -> Self {
        (0..job.size()).for_each(|rank| job.logbook::<Logbook>(Process::new(rank)).ask_for_trace());
        Self { origin: Moment::now() }
    }

    /// Writes the timeline of a job that has ended, as Trace Event JSON, and returns its summary.
    pub fn write(&self, job: Observer<'_>, out: &mut impl Write) -> io::Result<String> {
        let (mut by_call, mut by_rank) = (BTreeMap::<String, Total>::new(), Vec::new());
        let now = Moment::now().0;
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        for rank in 0..job.size() {
            let (comma, process) = (if rank == 0 { "" } else { "," }, rank + 1);
            let label = format!(r#""name":"process_name","args":{{"name":"rank {rank}"}}"#);
            write!(out, "{comma}\n{{\"ph\":\"M\",\"pid\":{process},{label}}}")?;
            let Some(buffer) = job.logbook::<Logbook>(Process::new(rank)).trace_buffer() else {
                continue;
            };
            let head = job.read_words(buffer, 0..EVENTS)?;
            let recorded = (head[BEGUN] as usize).min(MOST_EVENTS);
            let events = job.read_words(buffer, EVENTS..EVENTS + recorded * EVENT_WORDS)?;
            let mut names: Vec<_> = head[NAMES..].chunks(NAME_WORDS).map(name_and_total).collect();
            let (mut first, mut last) = (u64::MAX, head[LAST_END]);
            for &[start, end, who] in events.as_chunks().0.iter().filter(|event| event[0] != 0) {
                let (name, total) = &mut names[who as u32 as usize % MOST_NAMES];
                let length = if end == 0 { now } else { end }.saturating_sub(start);
                let mut remark = "";
                if end == 0 {
                    total.add(Total { calls: 1, nanoseconds: length });
                    remark = r#","args":{"returned":false}"#;
                }
                (first, last) = (first.min(start), last.max(start + length));
                let [at, length] = [start.saturating_sub(self.origin.0), length]
                    .map(|time| format!("{}.{:03}", time / 1000, time % 1000));
                let place = format_args!(r#""pid":{process},"tid":{}"#, who >> 32);
                let time = format_args!(r#""ts":{at},"dur":{length}"#);
                write!(out, ",\n{{\"ph\":\"X\",\"name\":{name:?},{place},{time}{remark}}}")?;
            }
            let mut in_mpi = Total::default();
            for (name, total) in names.into_iter().filter(|(_, total)| total.calls > 0) {
                in_mpi.add(total);
                by_call.entry(name).or_default().add(total);
            }
            let (lifetime, is_cut_short) =
                (last.saturating_sub(first), head[BEGUN] > recorded as u64);
            by_rank.push(RankTotal { rank, in_mpi, lifetime, is_cut_short });
        }
        out.write_all(b"\n]}\n")?;
        out.flush()?;
        Ok(summary(by_call, by_rank))
    }
}

fn name_and_total(words: &[u64]) -> (String, Total) {
    let letters = words[2..].iter().flat_map(|word| word.to_le_bytes());
    let name = letters.take_while(|&letter| letter != 0).map(char::from).collect();
    (name, Total { calls: words[0], nanoseconds: words[1] })
}

fn summary(by_call: BTreeMap<String, Total>, mut by_rank: Vec<RankTotal>) -> String {
    let row = |name: &str, total: Total, whole: u64| {
        let share = 100.0 * total.nanoseconds as f64 / whole.max(1) as f64;
        let seconds = total.nanoseconds as f64 / 1e9;
        format!("  {name:<36} {:>12} {seconds:>12.6} {share:>7.1}%", total.calls)
    };
    let heading =
        |name, share| format!("  {name:<36} {:>12} {:>12} {share:>8}", "calls", "seconds");
    let all = by_call.values().map(|total| total.nanoseconds).sum();
    let mut calls: Vec<_> = by_call.into_iter().collect();
    calls.sort_by_key(|(_, total)| Reverse(total.nanoseconds));
    let mut lines = vec!["time in MPI".to_owned(), heading("by call, over all ranks", "of MPI")];
    let (listed, others) = calls.split_at(calls.len().min(MOST_CALLS_LISTED));
    lines.extend(listed.iter().map(|(name, total)| row(name, *total, all)));
    if !others.is_empty() {
        let mut rest = Total::default();
        others.iter().for_each(|(_, total)| rest.add(*total));
        lines.push(row(&format!("{} others", others.len()), rest, all));
    }
    let is_cut_short = by_rank.iter().any(|rank| rank.is_cut_short);
    if by_rank.len() <= MOST_RANKS_LISTED {
        lines.push(heading("by rank", "of run"));
    } else {
        lines.push(heading("by rank, the least and the most", "of run"));
        by_rank.sort_by_key(|rank| rank.in_mpi.nanoseconds);
        by_rank.drain(MOST_RANKS_LISTED / 2..by_rank.len() - MOST_RANKS_LISTED / 2);
    }
    lines
        .extend(by_rank.iter().map(|it| row(&format!("rank {}", it.rank), it.in_mpi, it.lifetime)));
    if is_cut_short {
        lines.push(format!("  the timeline holds only the first {MOST_EVENTS} calls of a rank"));
    }
    lines.join("\n")
}
