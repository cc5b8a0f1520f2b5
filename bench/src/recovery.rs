//! `transom bench recovery`: the pause of a save in levels, and the time from a rank's death until
//! the survivors have their array back.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, raise};
use transom::array::ndarray::Ix3;
use transom::array::{Array, Checkpoints, Decomposition};
use transom::op::Max;
use transom::{Communicator, Launch};

use crate::Result;
use crate::measure::{Case, Row, Target, columns, show, size_text};

/// The array's last two axes. A plane is 1 MiB.
const PLANE: [usize; 2] = [256, 512];
const SURVIVORS: usize = 2;
const ROUNDS: usize = 5;
const ALLOWANCE_MS: f64 = 100.0;

/// Time a save in levels, and the recovery from a rank's death
#[derive(clap::Args)]
pub struct Args {
    /// The size of the array
    #[arg(long, value_name = "MIB", default_value_t = 256, value_parser = clap::value_parser!(u16).range(8..))]
    mebibytes: u16,
    /// Where the shared folder goes
    #[arg(long, default_value = ".")]
    directory: std::path::PathBuf,
}

type Field = Array<f64, Ix3>;

pub fn run(args: &Args) -> Result<Vec<Row>> {
    // The launcher owns the folder, so that it is removed even if the ranks are interrupted.
    let mut owner = None;
    let folder = transom::once(|| {
        let made = owner.insert(tempfile::tempdir_in(&args.directory));
        made.as_ref().map(|it| it.path().display().to_string()).unwrap_or_default()
    });
    let (_owner, folder, planes) = (owner.transpose()?, Path::new(&folder), args.mebibytes.into());
    let mut rounds: Vec<[f64; 3]> = Vec::new();
    for round in 0..ROUNDS {
        let file = folder.join(format!("{round}.json"));
        let job = Launch::new(SURVIVORS + 1).survive();
        job.run(|world| measure(world, planes, &folder.join(round.to_string()), &file))?;
        rounds.push(serde_json::from_slice(&std::fs::read(file)?)?);
    }
    show(columns(&format!("Checkpoints in levels of {}", size_text(planes << 20))));
    let mut row = |work: &str, floor: &str, limit, pair: fn([f64; 3]) -> [f64; 2]| {
        rounds.sort_by(|&a, &b| (pair(a)[0] / pair(a)[1]).total_cmp(&(pair(b)[0] / pair(b)[1])));
        let [figure, floor_figure] = pair(rounds[ROUNDS / 2]);
        let case = Case {
            unit: "ms".into(),
            target: Some(Target::AtMost(limit)),
            ..Case::time(work, floor, None)
        };
        let row = Row { case, figure, floor_figure, ratio: figure / floor_figure };
        show(&row);
        row
    };
    Ok(vec![
        row("pause of a save, 2 ranks", "a copy in memory", 1.2, |[copy, pause, _]| [pause, copy]),
        row("recovery, from 3 ranks to 2", "100 ms + 2 copies", 1.0, |[copy, _, recovery]| {
            [recovery, ALLOWANCE_MS + 2.0 * copy]
        }),
    ])
}

/// The milliseconds of the slowest rank.
fn timed(ranks: &Communicator, work: impl FnOnce() -> transom::Result<()>) -> transom::Result<f64> {
    ranks.barrier()?;
    let start = Instant::now();
    work()?;
    ranks.all_reduce_value(start.elapsed().as_secs_f64() * 1e3, Max)
}

fn save(checkpoints: &mut Checkpoints, field: &Field) -> transom::Result<()> {
    checkpoints.save(1).array("field", field).write_in_background()
}

fn measure(
    world: &Communicator,
    planes: usize,
    folder: &Path,
    results: &Path,
) -> transom::Result<()> {
    let split = Decomposition::new([planes, PLANE[0], PLANE[1]]).halo(1);
    let mut field = Field::new(world, &split)?;
    field.fill_with(|(x, y, z)| (x + y + z) as f64);
    let mut checkpoints = Checkpoints::open(world, folder)?.in_levels()?;
    save(&mut checkpoints, &field).and_then(|()| checkpoints.wait())?;
    world.barrier()?;

    let start = Instant::now();
    if world.rank() == SURVIVORS {
        raise(Signal::SIGKILL).map_err(std::io::Error::from)?;
    }
    while field.exchange_halos().is_ok() {}
    world.revoke();
    drop((checkpoints, field));
    let ranks = world.shrink()?;
    let mut field = Field::new(&ranks, &split)?;
    let mut checkpoints = Checkpoints::open(&ranks, folder)?.in_levels()?;
    let restored = checkpoints.restore().array("field", &mut field).read()?;
    field.exchange_halos()?;
    let recovery = ranks.all_reduce_value(start.elapsed().as_secs_f64() * 1e3, Max)?;
    assert!(
        restored.is_some_and(|it| !it.folder().starts_with(folder))
            && field.local()[[1, 1, 1]] > 0.0
    );

    let (mut room, mut pairs) = (field.local().to_owned(), Vec::new());
    for _ in 0..=ROUNDS {
        field.local_mut().mapv_inplace(|value| value + 1.0);
        let (own, len) = (field.with_halos().to_slice().unwrap_or_default(), room.len());
        let copy = timed(&ranks, || {
            black_box(room.as_slice_memory_order_mut())
                .into_iter()
                .for_each(|it| it.copy_from_slice(&own[..len]));
            Ok(())
        })?;
        pairs.push([copy, timed(&ranks, || save(&mut checkpoints, &field))?]);
        checkpoints.wait()?;
        // The disk would otherwise still be at work in the next round.
        std::thread::sleep(Duration::from_millis(20));
    }
    // The first save also makes its files.
    pairs[1..].sort_by(|a, b| (a[1] / a[0]).total_cmp(&(b[1] / b[0])));
    let [copy, pause] = pairs[1 + ROUNDS / 2];
    if ranks.rank() == 0 {
        std::fs::write(results, format!("{:?}", [copy, pause, recovery]))?;
    }
    Ok(())
}
