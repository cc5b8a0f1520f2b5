//! Progress, and where the time went. Rank 0 speaks.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use transom::op::Sum;
use transom::{Communicator, Result};

use super::field::Field;
use super::stencil::REACH;

#[derive(Clone, Copy)]
pub enum Phase {
    Read,
    Compute,
    Halo,
    Checkpoint,
    Write,
}

const PHASES: [(Phase, &str, &str); 5] = [
    (Phase::Read, "read", "MB/s"),
    (Phase::Compute, "compute", "million cells/s"),
    (Phase::Halo, "halo", "MB/s"),
    (Phase::Checkpoint, "checkpoint", "MB/s"),
    (Phase::Write, "write", "MB/s"),
];

pub struct Report {
    /// Only rank 0 has one. It shows on a terminal alone.
    progress: Option<ProgressBar>,
    cells: f64,
    /// The cells that all ranks together fetch in one exchange.
    halo_cells: f64,
    seconds: [f64; PHASES.len()],
    counts: [u64; PHASES.len()],
}

impl Report {
    pub fn new(world: &Communicator, field: &Field, steps: u64) -> Report {
        let (shape, grid) = (field.shape(), field.grid());
        let cells = shape.iter().product::<usize>() as f64;
        let faces =
            |axis: usize| (2 * REACH * (grid[axis] - 1)) as f64 * cells / shape[axis] as f64;
        let style = ProgressStyle::with_template("{bar:40} step {pos} of {len}, {eta} left")
            .expect("the template is valid");
        let bar =
            || ProgressBar::new(steps).with_style(style).with_finish(ProgressFinish::AndClear);
        let report = Report {
            progress: (world.rank() == 0).then(bar),
            cells,
            halo_cells: (0..3).map(faces).sum(),
            seconds: Default::default(),
            counts: Default::default(),
        };
        let text = |lens: &[usize]| format!("{}×{}×{}", lens[0], lens[1], lens[2]);
        report.say(format_args!("{} cells, {steps} steps, {} ranks", text(shape), text(&grid)));
        report
    }

    pub fn say(&self, line: Arguments) {
        if let Some(progress) = &self.progress {
            // The result matters more than a reader who has left.
            let _ = progress.suspend(|| writeln!(io::stdout(), "{line}"));
        }
    }

    pub fn time<R>(&mut self, phase: Phase, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let outcome = work();
        self.seconds[phase as usize] += start.elapsed().as_secs_f64();
        self.counts[phase as usize] += 1;
        outcome
    }

    pub fn reached(&self, step: u64) {
        if let Some(progress) = &self.progress {
            progress.set_position(step);
        }
    }

    pub fn resumed_at(&self, step: u64) {
        self.reached(step);
        if let Some(progress) = &self.progress {
            progress.reset_eta();
        }
    }

    /// Prints each phase's mean time over the ranks, and the rate of all ranks together. Collective.
    pub fn finish(self, world: &Communicator, output: &Path) -> Result<()> {
        let seconds = world.all_reduce_value(self.seconds, Sum)?;
        if let Some(progress) = &self.progress {
            progress.finish_and_clear();
        }
        for (phase, name, unit) in PHASES.into_iter().filter(|row| self.counts[row.0 as usize] > 0)
        {
            let seconds = seconds[phase as usize] / world.size() as f64;
            let amount = match phase {
                Phase::Compute => self.cells,
                Phase::Halo => self.halo_cells * size_of::<f64>() as f64,
                _ => self.cells * size_of::<f64>() as f64,
            };
            let rate = amount * self.counts[phase as usize] as f64 / seconds.max(1e-9) / 1e6;
            self.say(format_args!("{name:<10} {seconds:>9.3} s {rate:>9.0} {unit}"));
        }
        self.say(format_args!("wrote {}", output.display()));
        Ok(())
    }
}
