//! `transom bench io`: independent and collective file access in the user's own directory.
//!
//! Each row is a job of its own, so that it gets its back end from `TRANSOM_IO` as any program does.
//! Under `mpiexec`, all rows share that job and its back end.

mod args;
mod pattern;
mod setting;
mod trial;
mod tune;

use indicatif::{ProgressBar, ProgressStyle};
use transom_launch::Ranks;

pub use self::args::Args;
use self::args::Plan;
use self::pattern::Pattern;
pub use self::setting::Setting;
use crate::disk::{Work, agree};
use crate::export::{Export, check_writable};
use crate::measure::{Case, Row, columns, heading, show};
use crate::workload::{TARGET_BYTES, TARGET_RANKS};
use crate::{Result, job};

/// An independent access costs up to a system call for each piece, so its file is cut to this many.
const MOST_INDEPENDENT_PIECES: usize = 1 << 18;

/// One row.
struct Trial<'a> {
    back_end: &'static str,
    work: Work,
    pattern: Pattern<'a>,
    is_collective: bool,
    bytes: usize,
}

impl Trial<'_> {
    fn case(&self, plan: &Plan) -> Result<Case> {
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
        let eased = |target: f64| {
            if plan.ranks > TARGET_RANKS.into() { (target / 0.015).round() / 100.0 } else { target }
        };
        let target = match (self.work, self.pattern) {
            _ if plan.hosts == 1 => self
                .target()
                .filter(|_| self.bytes == TARGET_BYTES && back_end.is_empty())
                .map(eased),
            (Work::DurableWrite, Pattern::Interleaved(1024..)) if self.is_collective => Some(0.85),
            _ => None,
        };
        let (&Plan { ranks, hosts, .. }, array) =
            (plan, self.pattern.array(self.bytes, plan.ranks)?);
        let bytes = array.bytes() * if self.pattern == Pattern::FilePerProcess { ranks } else { 1 };
        let mut setting = Setting { ranks, hosts, bytes, array, hints: Default::default() };
        setting.set_hints(&plan.hints());
        let case = Case::rate(format!("{who} {verb}, {}{back_end}", self.pattern), floor, target);
        Ok(Case { setting: Some(setting), ..case })
    }

    fn target(&self) -> Option<f64> {
        use Pattern::{Blocks, Interleaved};
        match (self.work, self.pattern) {
            _ if !self.is_collective => None,
            (Work::CachedWrite, Interleaved(_) | Blocks) => Some(0.95),
            (Work::CachedRead, Interleaved(0x40_0000..)) => Some(0.95),
            (Work::CachedRead, Interleaved(1024..)) => Some(0.7),
            (Work::CachedRead, Interleaved(_)) => Some(0.6),
            (Work::DurableWrite, Blocks) => Some(0.9),
            _ => None,
        }
    }
}

fn trials<'a>(plan: &'a Plan, chooses_back_end: bool) -> Result<Vec<Trial<'a>>> {
    use Work::*;
    let mut every = vec![Pattern::Contiguous];
    every.extend(plan.args.pieces.iter().copied().map(Pattern::Interleaved));
    every.extend([Pattern::Blocks, Pattern::FilePerProcess]);
    let mut few = vec![Pattern::Contiguous, Pattern::Blocks];
    let mut durable = [&few[..], &[Pattern::FilePerProcess]].concat();
    if let Some(array) = &plan.array {
        [every, few, durable] = [(); 3].map(|()| vec![Pattern::Array(array)]);
    } else if plan.hosts > 1 {
        durable.clone_from(&every);
    }
    let cached = [CachedWrite, CachedRead];
    let sections = [
        ("auto", cached, &every),
        ("auto", [DurableWrite, UncachedRead], &durable),
        ("uring", cached, &few),
        ("sync", cached, &few),
    ];
    let count = match (plan.args.quick, chooses_back_end) {
        (true, _) => 1,
        (_, false) => 2,
        _ => sections.len(),
    };
    let words = plan.args.only.as_deref().unwrap_or_default().to_lowercase();
    let mut trials = Vec::new();
    for &(back_end, works, patterns) in &sections[..count] {
        for (work, &pattern) in
            works.iter().flat_map(|&work| patterns.iter().map(move |it| (work, it)))
        {
            for is_collective in [false, true] {
                let bytes = match pattern {
                    Pattern::FilePerProcess if is_collective => continue,
                    Pattern::Interleaved(piece) if !is_collective => {
                        plan.bytes.min(piece.saturating_mul(MOST_INDEPENDENT_PIECES))
                    }
                    _ => plan.bytes,
                };
                let trial = Trial { back_end, work, pattern, is_collective, bytes };
                let name = trial.case(plan)?.work.to_lowercase();
                let has =
                    |word: &str| word.is_empty() || name.split([' ', ',']).any(|it| it == word);
                trials.extend(words.split([' ', ',']).all(has).then_some(trial));
            }
        }
    }
    if trials.is_empty() {
        return Err("no row has all the words of --only".into());
    }
    Ok(trials)
}

/// Measures in the job that `mpiexec` has started. Rank 0 prints, saves and reports any error.
pub fn run_in_job(args: &Args, export: &Export) -> Result<()> {
    transom_comm::init()?;
    let world = transom_comm::world();
    let job = (world.size(), world.hosts().map_or(1, |hosts| hosts.count()));
    let measure = || {
        let plan = Plan::new(args, Some(job)).and_then(|plan| {
            if world.rank() == 0 {
                export
                    .check()
                    .and_then(|()| args.tune.as_deref().map_or(Ok(()), check_writable))?;
            }
            Ok(plan)
        });
        let plan = agree(plan.map_err(std::io::Error::other), "start")?;
        if let Some(path) = &args.tune {
            return tune::run(&plan, path);
        }
        let trials = trials(&plan, false)?;
        heading(&plan.title());
        trials.iter().map(|trial| trial::measure(&plan, trial)).collect()
    };
    let (rows, is_first) = (measure(), world.rank() == 0);
    transom_comm::finalize()?;
    if is_first { export.save(&rows?) } else { Ok(()) }
}

/// Runs the rows that `args` chooses and prints each as it comes.
pub fn run(args: &Args) -> Result<Vec<Row>> {
    let plan = Plan::new(args, None)?;
    if let Some(path) = &args.tune {
        check_writable(path)?;
        return job::run(plan.ranks, &[], |_| tune::run(&plan, path));
    }
    let trials = trials(&plan, true)?;
    show(columns(&plan.title()));
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed:>4}  {msg}")?;
    let progress = ProgressBar::new(trials.len() as u64).with_style(style);
    let mut rows = Vec::new();
    for trial in &trials {
        let case = trial.case(&plan)?;
        progress.set_message(case.work.clone());
        match launch(&plan, trial) {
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
fn launch(plan: &Plan, trial: &Trial) -> std::result::Result<[f64; 2], String> {
    let job = Ranks::new(plan.ranks).env("TRANSOM_IO", trial.back_end).capture(|| {
        let in_job = || {
            transom_comm::init()?;
            let row = trial::measure(plan, trial);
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
