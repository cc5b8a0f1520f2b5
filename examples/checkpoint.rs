//! A simulation on a distributed array that stops, and goes on with another number of ranks.

use std::path::Path;

use transom::array::ndarray::{Ix2, s};
use transom::array::{Array, Checkpoints, Decomposition};
use transom::op::Sum;
use transom::{Communicator, Result};

/// Spreads a drop of ink over a surface that wraps around, up to step `last`.
fn simulate(world: &Communicator, folder: &Path, last: u64) -> Result<()> {
    let split = Decomposition::new([60, 48]).halo(1).periodic(0).periodic(1);
    let mut ink = Array::<f64, Ix2>::new(world, &split)?;
    ink.fill_with(|index| if index == (30, 24) { 1.0 } else { 0.0 });

    let mut checkpoints = Checkpoints::open(world, folder)?;
    let restored = checkpoints.restore().array("ink", &mut ink).read()?;
    let first = restored.map_or(0, |found| found.step());
    for step in first + 1..=last {
        ink.exchange_halos()?;
        let (all, (rows, columns)) = (ink.with_halos(), ink.local().dim());
        let from = |x: usize, y: usize| all.slice(s![x..x + rows, y..y + columns]);
        let next = (&from(0, 1) + &from(2, 1) + from(1, 0) + from(1, 2)) / 4.0;
        ink.local_mut().assign(&next);
        if step % 10 == 0 {
            checkpoints.save(step).array("ink", &ink).write_in_background()?;
        }
    }
    checkpoints.wait()?;

    // The mean squared distance from the drop grows by one with each step.
    let mut squares = Array::<f64, Ix2>::new(world, &split)?;
    squares.fill_with(|(x, y)| (x.abs_diff(30).pow(2) + y.abs_diff(24).pow(2)) as f64);
    if let Some(spread) = world.reduce_value((&squares.local() * &ink.local()).sum(), Sum, 0)? {
        println!(
            "{} ranks went from step {first} to {last}; the spread is {spread:.3}",
            world.size()
        );
        assert!((spread - last as f64).abs() < 1e-9);
    }
    Ok(())
}

fn main() -> Result<()> {
    // Ranks run the program from its beginning, so only the launcher may choose the folder.
    let scratch =
        || std::env::temp_dir().join(format!("ink-{}", std::process::id())).display().to_string();
    let folder = transom::once(scratch);
    transom::launch(4, |world| simulate(world, folder.as_ref(), 10))?;
    transom::launch(3, |world| simulate(world, folder.as_ref(), 20))?;
    Ok(std::fs::remove_dir_all(folder)?)
}

#[test]
fn runs() {
    main().unwrap();
}
