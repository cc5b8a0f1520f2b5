//! Measuring a piece of work against its floor, and the table row that results.

use std::fmt;
use std::io::{self, Write};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::io::Setting;

/// How often a quick piece of work and its floor are measured.
pub const ROUNDS: usize = 9;

/// The ratio to its floor that a figure should reach.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// For times.
    AtMost(f64),
    /// For rates.
    AtLeast(f64),
}

/// What a row measures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    /// The work, in words.
    pub work: String,
    /// The unit of both figures.
    pub unit: String,
    /// The floor's name.
    pub floor: String,
    /// What is aimed at, if anything.
    pub target: Option<Target>,
    /// The job of a row of files.
    #[serde(flatten)]
    pub setting: Option<Setting>,
}

/// A case with the figures of its median round.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What was measured.
    #[serde(flatten)]
    pub case: Case,
    /// Transom's figure.
    pub figure: f64,
    /// The floor's figure in the same round.
    pub floor_figure: f64,
    /// The first over the second.
    pub ratio: f64,
}

impl Case {
    /// Work that is measured in nanoseconds.
    pub fn time(work: impl Into<String>, floor: &str, at_most: Option<f64>) -> Self {
        Self {
            work: work.into(),
            unit: "ns".into(),
            floor: floor.into(),
            target: at_most.map(Target::AtMost),
            setting: None,
        }
    }

    /// Work that is measured in megabytes per second.
    pub fn rate(work: impl Into<String>, floor: &str, at_least: Option<f64>) -> Self {
        Self {
            work: work.into(),
            unit: "MB/s".into(),
            floor: floor.into(),
            target: at_least.map(Target::AtLeast),
            setting: None,
        }
    }

    /// Alternates floor and work, since a virtual machine's cores may move at any time. Rank 0 prints the row.
    pub fn compare(
        self,
        rounds: usize,
        mut floor: impl FnMut() -> Result<f64>,
        mut work: impl FnMut() -> Result<f64>,
    ) -> Result<Row> {
        let round = |_| Ok((floor()?, work()?));
        let mut figures: Vec<(f64, f64)> = (0..rounds.max(1)).map(round).collect::<Result<_>>()?;
        figures.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let (floor_figure, figure) = figures[figures.len() / 2];
        let row = Row { case: self, figure, floor_figure, ratio: figure / floor_figure };
        if transom_comm::world().rank() == 0 {
            show(&row);
        }
        Ok(row)
    }
}

/// Prints a line. If the reader has left, as `head` does, the rows are still measured and saved.
pub fn show(line: impl fmt::Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Prints, on rank 0, a title and the names of a row's columns.
pub fn heading(title: &str) {
    if transom_comm::world().rank() == 0 {
        show(columns(title));
    }
}

/// A title and the names of a row's columns.
pub fn columns(title: &str) -> String {
    format!("\n{title:<46} {:>14}  {:<20} {:>14} {:>7}  target", "Transom", "floor", "", "ratio")
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { case: Case { work, unit, floor, target, .. }, figure, floor_figure, ratio } =
            self;
        write!(
            formatter,
            "{work:<46} {figure:>9.1} {unit:<4}  {floor:<20} {floor_figure:>9.1} {unit:<4} {ratio:>7.2}"
        )?;
        let verdict = |met| if met { "met" } else { "missed" };
        match *target {
            Some(Target::AtMost(limit)) => {
                write!(formatter, "  ≤ {limit} {}", verdict(*ratio <= limit))
            }
            Some(Target::AtLeast(limit)) => {
                write!(formatter, "  ≥ {limit} {}", verdict(*ratio >= limit))
            }
            None => Ok(()),
        }
    }
}

/// The nanoseconds that one call of `work` takes, after a tenth as many calls to warm up.
pub fn nanoseconds<E>(
    calls: usize,
    mut work: impl FnMut() -> std::result::Result<(), E>,
) -> std::result::Result<f64, E> {
    (0..calls.div_ceil(10)).try_for_each(|_| work())?;
    let start = Instant::now();
    (0..calls).try_for_each(|_| work())?;
    Ok(start.elapsed().as_nanos() as f64 / calls as f64)
}

/// A size in the largest unit that divides it, such as `64 KiB`.
pub fn size_text(bytes: usize) -> String {
    let power = (bytes.max(1).trailing_zeros() / 10).min(3);
    format!("{} {}", bytes >> (10 * power), ["B", "KiB", "MiB", "GiB"][power as usize])
}

/// The rate at which `bytes` move in this many nanoseconds.
pub fn megabytes_per_second(bytes: usize, nanoseconds: f64) -> f64 {
    bytes as f64 / nanoseconds * 1e3
}
