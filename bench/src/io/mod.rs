//! `transom bench io`: independent and collective file access in the user's own directory.
//!
//! Each row is a job of its own, so that it gets its back end from `TRANSOM_IO` as any program does.

mod pattern;
mod trial;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use transom_launch::Ranks;

use self::pattern::{Pattern, WORD};
use crate::Result;
use crate::disk::Work;
use crate::measure::{Case, Row, columns, show, size_text};
use crate::workload::{TARGET_BYTES, TARGET_RANKS, Workload, parse_size};

/// An independent access costs up to a system call for each piece, so its file is cut to this many.
const MOST_INDEPENDENT_PIECES: usize = 1 << 18;

/// Compare independent and collective file access
#[derive(Parser)]
#[command(after_help = "The ranks together need twice as much memory as --size.")]
pub struct Args {
    #[command(flatten)]
    load: Workload,
    /// The sizes of interleaved pieces
    #[arg(long, default_value = "8,1K,64K,4M", value_delimiter = ',', value_parser = parse_piece)]
    pieces: Vec<usize>,
    /// How often each row and its floor are measured
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Only the rows whose names have all these words, such as "collective write"
    #[arg(long, value_name = "WORDS")]
    only: Option<String>,
    /// A hint for every file
    #[arg(long = "hint", value_name = "KEY=VALUE", value_parser = parse_hint)]
    hints: Vec<(String, String)>,
    /// Only the rows that go through the page cache on the default back end
    #[arg(long)]
    quick: bool,
}

impl Args {
    /// The few rows that plain `transom bench` shows.
    pub fn short() -> Args {
        Args::parse_from(["io", "--quick", "--size=128M", "--pieces=8,1K", "--rounds=3"])
    }
}

fn parse_piece(text: &str) -> std::result::Result<usize, &'static str> {
    Some(parse_size(text)?)
        .filter(|size| size.is_multiple_of(WORD))
        .ok_or("it must be a multiple of 8")
}

fn parse_hint(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it has no =")
}

/// One row.
struct Trial {
    back_end: &'static str,
    work: Work,
    pattern: Pattern,
    is_collective: bool,
    bytes: usize,
}

impl Trial {
    fn case(&self, args: &Args) -> Case {
        let (verb, floor) = match self.work {
            Work::CachedWrite => ("write", "write_cached"),
            Work::CachedRead => ("read", "read_cached"),
            Work::DurableWrite => ("write+sync", "best_synced"),
            Work::UncachedRead => ("cold read", "read_uncached"),
        };
        let who = if self.is_collective { "collective" } else { "independent" };
        let back_end = match self.back_end {
            "uring" => ", io_uring",
            "sync" => ", pwritev",
            _ => "",
        };
        let target = self.target().filter(|_| self.bytes == TARGET_BYTES && back_end.is_empty());
        let eased = |target: f64| {
            if args.load.ranks > TARGET_RANKS { (target / 0.015).round() / 100.0 } else { target }
        };
        Case::rate(format!("{who} {verb}, {}{back_end}", self.pattern), floor, target.map(eased))
    }

    fn target(&self) -> Option<f64> {
        use Pattern::{Blocks, Interleaved};
        match (self.work, self.pattern) {
            _ if !self.is_collective => None,
            (Work::CachedWrite, Interleaved(1024..) | Blocks) => Some(0.85),
            (Work::CachedRead, Interleaved(0x40_0000..)) => Some(0.85),
            (Work::CachedWrite, Interleaved(_)) | (Work::CachedRead, Interleaved(1024..)) => {
                Some(0.5)
            }
            (Work::CachedRead, Interleaved(_)) => Some(0.3),
            _ => None,
        }
    }
}

fn trials(args: &Args) -> Vec<Trial> {
    use Work::*;
    let mut every = vec![Pattern::Contiguous];
    every.extend(args.pieces.iter().copied().map(Pattern::Interleaved));
    every.extend([Pattern::Blocks, Pattern::FilePerProcess]);
    let (few, cached) = (vec![Pattern::Contiguous, Pattern::Blocks], [CachedWrite, CachedRead]);
    let sections = [
        ("auto", cached, &every),
        ("auto", [DurableWrite, UncachedRead], &[&few[..], &[Pattern::FilePerProcess]].concat()),
        ("uring", cached, &few),
        ("sync", cached, &few),
    ];
    let mut trials = Vec::new();
    for &(back_end, works, patterns) in &sections[..if args.quick { 1 } else { sections.len() }] {
        for (work, &pattern) in
            works.iter().flat_map(|&work| patterns.iter().map(move |it| (work, it)))
        {
            let bytes = match pattern {
                Pattern::Interleaved(piece) => {
                    args.load.size.min(piece.saturating_mul(MOST_INDEPENDENT_PIECES))
                }
                _ => args.load.size,
            };
            trials.push(Trial { back_end, work, pattern, is_collective: false, bytes });
            if pattern != Pattern::FilePerProcess {
                trials.push(Trial {
                    back_end,
                    work,
                    pattern,
                    is_collective: true,
                    bytes: args.load.size,
                });
            }
        }
    }
    let words = args.only.as_deref().unwrap_or_default().to_lowercase();
    trials.retain(|trial| {
        let name = trial.case(args).work.to_lowercase();
        words
            .split([' ', ','])
            .all(|word| word.is_empty() || name.split([' ', ',']).any(|it| it == word))
    });
    trials
}

/// Runs the rows that `args` chooses and prints each as it comes.
pub fn run(args: &Args) -> Result<Vec<Row>> {
    let trials = trials(args);
    if trials.is_empty() {
        return Err("no row has all the words of --only".into());
    }
    let Workload { size, ranks, .. } = args.load;
    show(columns(&format!("Files of {} on {ranks} ranks", size_text(size))));
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed:>4}  {msg}")?;
    let progress = ProgressBar::new(trials.len() as u64).with_style(style);
    let mut rows = Vec::new();
    for trial in &trials {
        let case = trial.case(args);
        progress.set_message(case.work.clone());
        match launch(args, trial) {
            Ok([figure, floor_figure]) => {
                let row = Row { case, figure, floor_figure, ratio: figure / floor_figure };
                progress.suspend(|| show(&row));
                rows.push(row);
            }
            Err(why) if trial.back_end == "uring" && why.contains("TRANSOM_IO") => {
                progress.suspend(|| show(format!("{}: {why}", case.work)));
            }
            Err(why) => return Err(format!("{}: {why}", case.work).into()),
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(rows)
}

/// Runs one row's job, whose last line of output holds the two figures or what went wrong.
fn launch(args: &Args, trial: &Trial) -> std::result::Result<[f64; 2], String> {
    let job = Ranks::new(args.load.ranks.into()).env("TRANSOM_IO", trial.back_end).capture(|| {
        let in_job = || {
            transom_comm::init()?;
            let row = trial::measure(args, trial);
            let figures =
                row.map(|row| [row.figure, row.floor_figure]).map_err(|it| it.to_string());
            if transom_comm::world().rank() == 0 {
                println!("{}", serde_json::to_string(&figures)?);
            }
            Result::Ok(transom_comm::finalize()?)
        };
        in_job().unwrap_or_else(|error| panic!("{error}"));
    });
    if !job.success() {
        return Err(job.stderr.trim_end().into());
    }
    if !transom_transport::is_launched() {
        eprint!("{}", job.stderr);
    }
    serde_json::from_str(job.stdout.lines().last().unwrap_or_default())
        .map_err(|it| it.to_string())?
}
