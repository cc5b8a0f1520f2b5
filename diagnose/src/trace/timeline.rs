//! The ranks' buffers as Trace Event JSON.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use transom_transport::digest::digest;
use zerocopy::IntoBytes;

use super::summary::{RankTotal, Total};
use super::*;
use crate::{Alignment, Moment};

/// Events are handed on in pieces of about this many bytes.
const PIECE: usize = 256 << 10;

/// The file, which takes the events of all hosts in any order.
pub struct Timeline<W>(io::Result<W>);

impl<W: Write> Timeline<W> {
    /// Begins it.
    pub fn new(mut out: W) -> Self {
        let start =
            br#"{"displayTimeUnit":"ns","traceEvents":[{"ph":"M","pid":0,"name":"job","args":{}}"#;
        Timeline(out.write_all(start).map(|()| out))
    }

    /// Adds what [`collect_trace`] has given.
    pub fn add(&mut self, events: &str) {
        if let Ok(Err(error)) = self.0.as_mut().map(|out| out.write_all(events.as_bytes())) {
            self.0 = Err(error);
        }
    }

    /// Ends it, and gives the first error in writing it.
    pub fn finish(mut self) -> io::Result<()> {
        self.add("\n]}\n");
        self.0?.flush()
    }
}

/// Gives the events of a host whose `ranks` have ended to `take`, and returns their summary.
pub fn collect_trace(
    job: Observer<'_>,
    ranks: &[usize],
    clock: &Alignment,
    mut take: impl FnMut(&str),
) -> io::Result<Summary> {
    let (mut summary, mut text, now) = (Summary::default(), String::new(), Moment::now().0);
    let microseconds = |time: u64| format!("{}.{:03}", time / 1000, time % 1000);
    for (slot, &rank) in ranks.iter().enumerate() {
        let (logbook, process) = (job.logbook::<Logbook>(Process::new(slot)), rank + 1);
        let label = format!(r#""name":"process_name","args":{{"name":"rank {rank}"}}"#);
        let _ = write!(text, ",\n{{\"ph\":\"M\",\"pid\":{process},{label}}}");
        let Some(buffer) = logbook.trace_buffer() else { continue };
        let head = job.read_words(buffer, 0..EVENTS)?;
        let recorded = (head[BEGUN] as usize).min(MOST_EVENTS);
        let events = job.read_words(buffer, EVENTS..EVENTS + recorded * EVENT_WORDS)?;
        let mut names: Vec<_> =
            head[NAMES..PROFILE].chunks(NAME_WORDS).map(name_and_total).collect();
        let (mut last, mut earlier) = (head[LAST_END], HashMap::<(u32, u64), u64>::new());
        for &[start, end, who] in events.as_chunks().0.iter().filter(|event| event[0] != 0) {
            let at = clock.since_start(Moment(start));
            let place = format!(r#""pid":{process},"tid":{},"ts":{}"#, who >> 32, microseconds(at));
            if let kind @ (SEND | RECEIVE) = who as u32 {
                let number = earlier.entry((kind, end)).and_modify(|it| *it += 1).or_default();
                let phase = if kind == SEND { r#""s""# } else { r#""f","bp":"e""# };
                let flow = format_args!(
                    r#""name":"message","cat":"message","id":"{:#x}""#,
                    digest((end, *number))
                );
                let _ = write!(text, ",\n{{\"ph\":{phase},{flow},{place}}}");
            } else {
                let (name, total) = &mut names[who as u32 as usize % MOST_NAMES];
                let (ends, mut remark) = (if end == 0 { now } else { end }, "");
                if end == 0 {
                    total.add(Total { calls: 1, nanoseconds: now.saturating_sub(start) });
                    remark = r#","args":{"returned":false}"#;
                }
                last = last.max(ends);
                let length = microseconds(clock.since_start(Moment(ends)).saturating_sub(at));
                let _ = write!(
                    text,
                    ",\n{{\"ph\":\"X\",\"name\":{name:?},{place},\"dur\":{length}{remark}}}"
                );
            }
            if text.len() >= PIECE {
                take(&std::mem::take(&mut text));
            }
        }
        let profile =
            head[PROFILE..].as_bytes().get(..head[PROFILE_LEN] as usize).unwrap_or_default();
        let (lifetime, is_cut_short) =
            (last.saturating_sub(head[FIRST_START]), head[BEGUN] > recorded as u64);
        let total = RankTotal { rank, in_mpi: Total::default(), lifetime, is_cut_short };
        summary.add_rank(total, names, serde_json::from_slice(profile).unwrap_or_default());
    }
    take(&text);
    Ok(summary)
}

fn name_and_total(words: &[u64]) -> (String, Total) {
    let letters = words[2..].as_bytes().iter().copied();
    let name = letters.take_while(|&letter| letter != 0).map(char::from).collect();
    (name, Total { calls: words[0], nanoseconds: words[1] })
}
