//! `--tune`: a search for the hints under which one access is fastest.
//!
//! It changes one hint at a time. A value is kept only if it beats the best so far in every round,
//! measured in turn with it, so that noise seldom puts a hint in the file.

use std::path::Path;

use transom_comm::{Info, world};

use super::pattern::Pattern;
use super::trial::Subject;
use super::{Plan, Trial};
use crate::Result;
use crate::disk::{Work, agree};
use crate::measure::{Row, heading, show};

/// A smaller gain is not worth a hint.
const LEAST_GAIN: f64 = 1.05;

/// The hints to try, in order, for a file that reports `in_effect`.
fn candidates(in_effect: &Info) -> Vec<(&'static str, Vec<String>)> {
    let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
    let (ranks, hosts) = (world().size(), world().hosts().map_or(1, |hosts| hosts.count()));
    let mut counts = vec![1, hosts, 2 * hosts, 4 * hosts, ranks];
    counts.retain(|&count| count <= ranks);
    counts.sort_unstable();
    counts.dedup();
    let mut candidates = Vec::new();
    if in_effect.get("file_system") == Some("lustre") {
        candidates.push(("striping_factor", words(&["1", "4", "16", "64", "-1"])));
        candidates.push(("striping_unit", words(&["1048576", "4194304", "16777216"])));
    }
    candidates.extend([
        ("romio_cb_write", words(&["enable", "disable"])),
        ("direct_write", words(&["true"])),
        ("cb_nodes", counts.iter().map(usize::to_string).collect()),
        ("cb_buffer_size", words(&["524288", "2097152", "8388608", "16777216"])),
        ("romio_cb_read", words(&["enable", "disable"])),
        ("direct_read", words(&["true"])),
        ("romio_ds_read", words(&["enable", "disable"])),
    ]);
    candidates
}

/// The rate of a durable write and an uncached read together. All ranks get rank 0's.
fn score(subject: &mut Subject, hints: &Info) -> Result<f64> {
    let (file, written, _) = subject.write(hints, Work::DurableWrite)?;
    let read = subject.read(&file, hints, Work::UncachedRead)?;
    Ok(world().broadcast_value(2.0 / (1.0 / written + 1.0 / read), 0)?)
}

/// Collective. Writes the best hints to `path`, and returns the row that compares them with none.
pub fn run(plan: &Plan, path: &Path) -> Result<Vec<Row>> {
    let pattern = plan.array.as_ref().map_or(Pattern::Blocks, Pattern::Array);
    let (work, bytes, rounds) = (Work::DurableWrite, plan.bytes, plan.args.rounds.into());
    let trial = Trial { back_end: "auto", work, pattern, is_collective: true, bytes };
    let (mut subject, given) = (Subject::new(plan, &trial)?, plan.hints());
    let is_first = world().rank() == 0;
    let (mut best, (_, _, in_effect)) = (given.clone(), subject.write(&given, work)?);
    for (key, values) in candidates(&in_effect) {
        let is_open = given.iter().all(|(given, _)| !given.eq_ignore_ascii_case(key));
        for value in values.iter().filter(|value| is_open && in_effect.get(key) != Some(value)) {
            let (mut tried, mut gain) = (best.clone(), f64::INFINITY);
            tried.set(key, value);
            for _ in 0..rounds {
                if gain >= LEAST_GAIN {
                    gain = gain.min(score(&mut subject, &tried)? / score(&mut subject, &best)?);
                }
            }
            if is_first {
                let verdict = if gain >= LEAST_GAIN { "kept" } else { "" };
                show(
                    format!("{:<30} {gain:>5.2}×  {verdict}", format!("{key}={value}")).trim_end(),
                );
            }
            if gain >= LEAST_GAIN {
                best = tried;
            }
        }
    }
    let lines = String::from_iter(best.iter().map(|(key, value)| format!("{key} {value}\n")));
    let text = format!("# For TRANSOM_IO_HINTS. {}, as {pattern}\n{lines}", plan.title());
    let written = if is_first { std::fs::write(path, text) } else { Ok(()) };
    agree(written, &format!("write {path:?}"))?;

    heading(&plan.title());
    let mut case = trial.case(plan)?;
    (case.work, case.floor) =
        (format!("tuned write+sync and cold read, {pattern}"), "untuned".into());
    case.setting.iter_mut().for_each(|setting| setting.set_hints(&best));
    let subject = std::cell::RefCell::new(subject);
    let under = |hints| score(&mut subject.borrow_mut(), hints);
    Ok(vec![case.compare(rounds, || under(&given), || under(&best))?])
}
