//! Ink spreads over a surface that wraps around. usage: ink LAST_STEP

use transom::array::ndarray::{Ix2, s};
use transom::array::{Array, Checkpoints, Decomposition};
use transom::{Communicator, Result};

/// Goes on from the newest checkpoint to step `last`.
pub fn simulate(world: &Communicator, folder: &str, last: u64) -> Result<()> {
    let split = Decomposition::new([60, 48]).halo(1).periodic(0).periodic(1);
    let mut ink = Array::<f64, Ix2>::new(world, &split)?;
    ink.fill_with(|(i, j)| ((7 * i + 3 * j) % 11) as f64);

    let mut saved = Checkpoints::open(world, folder)?;
    let first = saved.restore().array("ink", &mut ink).read()?.map_or(0, |found| found.step());
    for step in first + 1..=last {
        ink.exchange_halos()?;
        let (u, (rows, columns)) = (ink.with_halos(), ink.local().dim());
        let at = |i: usize, j: usize| u.slice(s![i..i + rows, j..j + columns]);
        let next = ((&at(0, 1) + &at(2, 1)) + (&at(1, 0) + &at(1, 2))) / 4.0;
        ink.local_mut().assign(&next);
        if step % 10 == 0 {
            saved.save(step).array("ink", &ink).write()?;
        }
    }
    if world.rank() == 0 {
        println!("Rust went from step {first} to {last}");
    }
    Ok(())
}

fn main() -> Result<()> {
    let last = std::env::args().nth(1).map_or(10, |text| text.parse().expect("a step"));
    transom::launch(4, |world| simulate(world, "ink", last))
}

#[test]
fn runs() {
    let mut owner = None;
    let make = || owner.insert(tempfile::tempdir().unwrap()).path().display().to_string();
    let folder = transom::once(make);
    transom::launch(2, |world| simulate(world, &folder, 10)).unwrap();
    assert!(std::path::Path::new(&folder).join("checkpoint-000001/ink.npy").exists());
}
