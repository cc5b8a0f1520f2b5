//! `transom bench checkpoint`: a durable save, the pause of one in the background, and a restart.

use std::hint::black_box;
use std::path::Path;

use memmap2::{Advice, MmapMut};
use transom::Communicator;
use transom::array::ndarray::Ix3;
use transom::array::{Array, Checkpoints, Decomposition};
use zerocopy::IntoBytes;

use crate::disk::{Floor, Work, agree, evict, rate, settle};
use crate::measure::{Case, Row, heading, size_text};
use crate::workload::{TARGET_BYTES, TARGET_RANKS, Workload, check_memory};
use crate::{Result, job};

/// The array's last two axes. A plane is 1 MiB.
const PLANE: [usize; 2] = [256, 512];

/// Time durable checkpoints, background saves and restarts
#[derive(clap::Args)]
#[command(after_help = "The ranks together need four times as much memory as --size.")]
pub struct Args {
    #[command(flatten)]
    load: Workload,
    /// How often each row and its floor are measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub fn run(args: &Args) -> Result<Vec<Row>> {
    check_memory(args.load.size).map_err(|why| format!("--size is too large: {why}"))?;
    // The launcher owns the folder, so that it is removed even if the ranks are interrupted.
    let mut owner = None;
    let folder = transom::once(|| {
        let made =
            tempfile::Builder::new().prefix("transom-bench-").tempdir_in(&args.load.directory);
        let name = made.as_ref().ok().and_then(|folder| folder.path().file_name());
        let name = name.unwrap_or_default().to_string_lossy().into_owned();
        owner = Some(made);
        name
    });
    let _owner = owner.transpose().map_err(|error| format!("cannot make a folder: {error}"))?;
    job::run(args.load.ranks().into(), &[], |world| {
        measure(world, args, &args.load.directory.join(folder))
    })
}

fn measure(world: &Communicator, args: &Args, folder: &Path) -> Result<Vec<Row>> {
    let (planes, rounds) = (args.load.size >> 20, args.rounds.into());
    let bytes = planes << 20;
    heading(&format!("Checkpoints of {} on {} ranks", size_text(bytes), args.load.ranks()));
    let mut array =
        Array::<f64, Ix3>::new(world, &Decomposition::new([planes, PLANE[0], PLANE[1]]))?;
    array.fill_with(|(x, y, z)| ((x * PLANE[0] + y) * PLANE[1] + z) as f64);
    let mut floor = Floor::new(&args.load.directory, bytes);

    // Each save has a folder of its own, as each of the floor's files is new and is removed untimed.
    let saved = folder.join("saved");
    let fresh = || {
        let removes = world.rank() == 0 && saved.exists();
        agree(
            if removes { std::fs::remove_dir_all(&saved) } else { Ok(()) },
            "remove a checkpoint",
        )?;
        settle(folder)?;
        Result::Ok(Checkpoints::open(world, &saved)?)
    };
    let target = ((bytes, args.load.ranks()) == (TARGET_BYTES, TARGET_RANKS)).then_some(0.85);
    let durable = Case::rate("durable save, with checksums", "best_synced", target).compare(
        rounds,
        || floor.measure(Work::DurableWrite),
        || {
            let mut checkpoints = fresh()?;
            rate(bytes, || Ok(checkpoints.save(1).array("field", &array).write()?))
        },
    )?;

    let mut checkpoints = fresh()?.keep(1)?;
    let pause = pause(&mut checkpoints, &array, bytes, rounds)?;
    let newest =
        checkpoints.restore().array("field", &mut array).read()?.ok_or("nothing was saved")?;
    let restart = Case::rate("restart from the disk, with checksums", "read_uncached", None)
        .compare(
            rounds,
            || floor.measure(Work::UncachedRead),
            || {
                let file = std::fs::File::open(newest.folder().join("field.npy"));
                evict(&agree(file, "open the checkpoint")?)?;
                rate(bytes, || {
                    Ok(checkpoints.restore().array("field", &mut array).read().map(drop)?)
                })
            },
        )?;
    Ok(vec![durable, pause, restart])
}

/// Both the floor and the save copy to huge pages that have been touched before.
fn pause(
    checkpoints: &mut Checkpoints,
    array: &Array<f64, Ix3>,
    bytes: usize,
    rounds: usize,
) -> Result<Row> {
    let own = array.with_halos().to_slice().ok_or("the block is not contiguous")?;
    let mut copy = agree(MmapMut::map_anon(size_of_val(own)), "make room for a copy")?;
    // Only speed depends on it.
    let _ = copy.advise(Advice::HugePage);
    let mut copy_once = || {
        black_box(&mut copy).copy_from_slice(own.as_bytes());
        Ok(())
    };
    let milliseconds = |rate: f64| bytes as f64 / rate / 1e3;
    let mut save = || {
        let rate =
            rate(bytes, || Ok(checkpoints.save(1).array("field", array).write_in_background()?))?;
        Ok(checkpoints.wait().map(|()| milliseconds(rate))?)
    };
    copy_once().and_then(|()| save())?;
    let case = Case {
        unit: "ms".into(),
        ..Case::time("pause of a background save", "a copy in memory", Some(1.5))
    };
    case.compare(rounds, || rate(bytes, &mut copy_once).map(milliseconds), save)
}
