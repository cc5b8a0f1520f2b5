//! The simulation: read, step with halo exchanges and checkpoints, write.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom::array::{Checkpoints, Decomposition, npy};
use transom::{Communicator, Error, ErrorClass, Result};

use super::args::{Args, BUILT_IN_SIZE};
use super::field::{self, Field};
use super::report::{Phase, Report};
use super::{picture, stencil};

pub enum Ending {
    Finished,
    /// By SIGTERM, after a checkpoint.
    Terminated,
}

/// Collective. It fails on all ranks or none.
pub fn run(world: &Communicator, args: &Args) -> Result<Ending> {
    check_job(world, args)?;
    let mut lasting = Lasting::default();
    if args.folder().is_some() {
        signal_hook::flag::register(signal_hook::consts::SIGTERM, lasting.is_terminated.clone())?;
    }
    if !args.survive {
        return simulate(world, args, &mut lasting);
    }
    let (ending, _) = world.survive(|ranks| simulate(ranks, args, &mut lasting))?;
    if let (Ending::Finished, None, Some(own)) = (&ending, &args.checkpoint, args.folder()) {
        // Every rank tries, since any may die now.
        let _ = std::fs::remove_dir_all(own);
    }
    Ok(ending)
}

/// What is kept from one attempt to the next.
#[derive(Default)]
struct Lasting {
    /// Identifies the first field, so that another simulation's checkpoint is not taken for ours.
    origin: Option<String>,
    is_terminated: Arc<AtomicBool>,
}

/// Goes from the newest checkpoint to the end.
fn simulate(world: &Communicator, args: &Args, lasting: &mut Lasting) -> Result<Ending> {
    let mut destinations = args.picture.as_deref().into_iter().chain([args.output()]);
    destinations.try_for_each(|path| npy::check_destination(world, path))?;
    let shape = match &args.input {
        Some(path) => field::shape_in(world, path)?,
        None => args.size.unwrap_or(BUILT_IN_SIZE),
    };
    let split = Decomposition::new(shape).halo(stencil::REACH).synchronization(args.sync.into());
    let (mut now, mut next) = (Field::new(world, &split)?, Field::new(world, &split)?);
    let mut report = Report::new(world, &now, args.steps());
    let begin = |field: &mut Field, report: &mut Report| match &args.input {
        Some(path) => report.time(Phase::Read, || field.read_npy(path)),
        None => {
            field::fill_with_pattern(field);
            Ok(())
        }
    };
    // Survivors need the first field again only if they have no checkpoint.
    let is_recovery = !world.any(lasting.origin.is_none())?;
    if !is_recovery {
        begin(&mut now, &mut report)?;
    }
    let open = |folder: PathBuf| {
        Saver::open(world, (&folder, args.survive), (!is_recovery).then_some(&now), lasting)
    };
    let mut saver = args.folder().map(open).transpose()?;
    let resumed = saver.as_mut().map(|saver| saver.resume(&mut now, args.steps(), &mut report));
    let mut step = match resumed.transpose()?.flatten() {
        Some(step) => step,
        None if is_recovery => begin(&mut now, &mut report).map(|()| 0)?,
        None => 0,
    };
    while step < args.steps() {
        report.time(Phase::Halo, || now.exchange_halos())?;
        report.time(Phase::Compute, || stencil::step(now.with_halos(), next.with_halos_mut()));
        std::mem::swap(&mut now, &mut next);
        step += 1;
        report.reached(step);

        let Some(saver) = &mut saver else { continue };
        let must_stop = world.any(lasting.is_terminated.load(Relaxed))?;
        let is_due =
            args.between_failures().map_or(Ok(false), |it| saver.checkpoints.is_due(it))?;
        if must_stop || is_due || args.every.is_some_and(|every| step % every == 0) {
            report.time(Phase::Checkpoint, || saver.save(&now, step))?;
        }
        if must_stop {
            saver.checkpoints.wait()?;
            report.say(format_args!("saved step {step} on SIGTERM; run again to resume"));
            return Ok(Ending::Terminated);
        }
    }

    // A failed checkpoint fails the run, which must then leave the output as it was.
    saver.map_or(Ok(()), |mut saver| saver.checkpoints.wait())?;
    args.picture.as_deref().map_or(Ok(()), |path| picture::draw(world, &now, path))?;
    report.time(Phase::Write, || now.write_npy(args.output()))?;
    report.finish(world, args.output())?;
    Ok(Ending::Finished)
}

/// Finds the mistakes that would otherwise cost the whole computation.
fn check_job(world: &Communicator, args: &Args) -> Result<()> {
    if let Some(ranks) = args.ranks.filter(|&ranks| usize::from(ranks) != world.size()) {
        let message =
            format!("-n asks for {ranks} ranks, but mpiexec has started {}", world.size());
        return Err(Error::new(ErrorClass::Arg, message));
    }
    if args.picture.as_deref() == Some(args.output()) {
        return Err(Error::new(ErrorClass::Arg, "--picture and --output name the same file"));
    }
    if args.survive && !world.tolerates_failures() {
        return Err(Error::new(ErrorClass::Arg, "--survive needs mpiexec's option --with-ft ulfm"));
    }
    Ok(())
}

/// The checkpoints of one simulation.
struct Saver {
    checkpoints: Checkpoints,
    origin: String,
}

impl Saver {
    fn open(
        world: &Communicator,
        (folder, in_levels): (&Path, bool),
        first: Option<&Field>,
        lasting: &mut Lasting,
    ) -> Result<Saver> {
        if let Some(first) = first {
            lasting.origin = Some(format!("{:016x}", field::fingerprint(world, first)?));
        }
        let checkpoints = Checkpoints::open(world, folder)?;
        let checkpoints = if in_levels { checkpoints.in_levels()? } else { checkpoints };
        Ok(Saver { checkpoints, origin: lasting.origin.clone().unwrap_or_default() })
    }

    /// Fills `field` from the newest sound checkpoint, if there is one, and gives its step.
    fn resume(
        &mut self,
        field: &mut Field,
        steps: u64,
        report: &mut Report,
    ) -> Result<Option<u64>> {
        let restore = self.checkpoints.restore().array("temperature", field);
        let Some(restored) = restore.read()? else { return Ok(None) };
        let (folder, step) = (restored.folder().display(), restored.step());
        let refusal = if restored.metadata("origin") != Some(&self.origin) {
            format!("{folder} comes from another input; give this run a --checkpoint of its own")
        } else if step > steps {
            format!("{folder} is at step {step}, beyond --steps {steps}")
        } else {
            report.say(format_args!("resuming at step {step} from {folder}"));
            report.resumed_at(step);
            return Ok(Some(step));
        };
        Err(Error::new(ErrorClass::Arg, refusal))
    }

    fn save(&mut self, field: &Field, step: u64) -> Result<()> {
        let checkpoint = self.checkpoints.save(step).metadata("origin", &self.origin);
        checkpoint.array("temperature", field).write_in_background()
    }
}
