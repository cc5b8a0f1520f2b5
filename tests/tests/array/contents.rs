//! Particles, scalars, sections and several blocks on a rank; listing, and choosing a step.

use std::fs;
use std::path::Path;

use transom::array::Checkpoints;
use transom::array::ndarray::{Array2, Array3, s};
use transom::{Communicator, Element, ErrorClass, Result, launch};

use crate::restarts::with_folder;
use crate::support::{flip, names_in};

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    kind: u8,
    position: [f64; 3],
    id: i32,
}

/// Those of `rank` at `step`. Rank 0 has none.
fn particles(step: u64, rank: usize) -> Vec<Particle> {
    let particle = |id| Particle { kind: rank as u8, position: [id as f64, step as f64, 0.5], id };
    (0..(rank * step as usize) as i32).map(particle).collect()
}

fn save_particles(world: &Communicator, folder: &Path) -> Result<()> {
    let mut saved = Checkpoints::open(world, folder)?.keep(3)?;
    for step in [5, 9, 70] {
        let (own, time) = (particles(step, world.rank()), step as f64 + world.rank() as f64);
        let save = saved.save(step).records("p", &own).value("time", &time).metadata("step", step);
        if step == 9 { save.write_in_background() } else { save.write() }?;
    }
    Ok(())
}

fn format_of(folder: &Path, number: u64) -> u64 {
    let text = fs::read(folder.join(format!("checkpoint-{number:06}/manifest.json"))).unwrap();
    serde_json::from_slice::<serde_json::Value>(&text).unwrap()["format"].as_u64().unwrap()
}

#[test]
fn particles_come_back_to_their_ranks_or_evenly_and_damage_leads_to_other_lengths() {
    with_folder(|folder| {
        launch(3, |world| save_particles(world, folder)).unwrap();
        let restore = |ranks, step| {
            launch(ranks, |world| {
                let (mut own, mut time) = (particles(4, 1), 0.0);
                let mut saved = Checkpoints::open(world, folder)?;
                let found =
                    saved.restore().records("p", &mut own).value("time", &mut time).read()?;
                assert_eq!((found.unwrap().step(), time), (step, step as f64));
                let all: Vec<_> = (0..3).flat_map(|rank| particles(step, rank)).collect();
                match ranks {
                    3 => assert_eq!(own, particles(step, world.rank())),
                    _ => assert_eq!(
                        own,
                        all.chunks(all.len().div_ceil(2)).nth(world.rank()).unwrap()
                    ),
                }
                Ok(())
            })
            .unwrap();
        };
        restore(3, 70);
        restore(2, 70);
        for (file, step) in [("3/p.npy", 9), ("2/time.npy", 5)] {
            transom::once(|| {
                flip(
                    &folder.join(format!("checkpoint-00000{file}")),
                    8 * 130 + 8 * 128 * usize::from(step == 9),
                );
                String::new()
            });
            restore(3, step);
            restore(2, step);
        }
        // No padding is stored.
        let len = fs::metadata(folder.join("checkpoint-000001/p.npy")).unwrap().len();
        assert_eq!((len, format_of(folder, 1)), (192 + 15 * 29, 2));
    });
}

#[test]
fn a_program_lists_the_steps_and_goes_back_to_one() {
    with_folder(|folder| {
        launch(2, |world| {
            save_particles(world, folder)?;
            let (mut saved, mut time) = (Checkpoints::open(world, folder)?, 0.0_f64);
            let listed = saved.list()?;
            assert_eq!(listed.iter().map(|it| it.step()).collect::<Vec<_>>(), [5, 9, 70]);
            assert_eq!(listed[1].names().collect::<Vec<_>>(), ["p", "time", "p.counts"]);
            assert_eq!(
                (listed[1].shape("p"), listed[1].metadata("step")),
                (Some(&[9][..]), Some("9"))
            );
            let missing = saved.restore().step(6).read().unwrap_err().to_string();
            assert!(missing.ends_with("has step 6; there are [5, 9, 70]"), "{missing}");
            let disputed = saved.restore().step([5, 9][world.rank()]).read();
            assert_eq!(disputed.unwrap_err().class(), ErrorClass::NotSame);
            saved.restore().step(9).value("time", &mut time).read()?;
            assert_eq!(time, 9.0);
            // The step that was passed over does not push out the one that the job went back to.
            saved.save(70).write()?;
            assert_eq!(saved.list()?.iter().map(|it| it.step()).collect::<Vec<_>>(), [9, 70, 70]);
            Ok(())
        })
        .unwrap();
    });
}

/// Random boxes that cover `shape`, each as its start and its lengths.
fn tiles(shape: [usize; 2], random: &mut fastrand::Rng) -> Vec<([usize; 2], [usize; 2])> {
    let mut tiles = vec![([0, 0], shape)];
    for _ in 0..random.usize(..30) {
        let (which, axis) = (random.usize(..tiles.len()), random.usize(..2));
        let (mut start, mut lens) = tiles[which];
        let cut = random.usize(..=lens[axis]);
        tiles[which].1[axis] = cut;
        (start[axis], lens[axis]) = (start[axis] + cut, lens[axis] - cut);
        tiles.push((start, lens));
    }
    tiles
}

fn check_random_tiles(world: &Communicator, folder: &Path) -> Result<()> {
    let (mut random, mut saved) = (fastrand::Rng::with_seed(3), Checkpoints::open(world, folder)?);
    for step in 0..12 {
        let shape = [random.usize(1..90), random.usize(1..90)];
        let value = |i: usize, j: usize| (step * 10_000 + i * 100 + j) as i32;
        // Each tile is the middle plane of an array, with padding on one side.
        let mut own = |is_filled: bool| -> Vec<_> {
            let all = tiles(shape, &mut random);
            let own = all.into_iter().filter(|_| random.usize(..world.size()) == world.rank());
            let block = |(at, lens): ([usize; 2], [usize; 2])| {
                let cell = |(i, j, k)| {
                    if k == 1 && j < lens[1] && is_filled {
                        value(at[0] + i, at[1] + j)
                    } else {
                        -1
                    }
                };
                (at, Array3::from_shape_fn([lens[0], lens[1] + 2, 3], cell))
            };
            own.chain([([0, 0], [0, 0])]).map(block).collect()
        };
        let (written, mut read) = (own(true), own(false));
        let mut save = saved.save(step as u64);
        for (at, block) in &written {
            save = save.block("u", &shape, at, block.slice(s![.., ..-2, 1]));
        }
        if step % 2 == 0 { save.write() } else { save.write_in_background() }?;
        let mut restore = saved.restore();
        for (at, block) in &mut read {
            restore = restore.block("u", &shape, at, block.slice_mut(s![.., ..-2, 1]));
        }
        restore.read()?;
        for (at, block) in &read {
            for ((i, j, k), &cell) in block.indexed_iter() {
                let is_own = k == 1 && j + 2 < block.dim().1;
                assert_eq!(cell, if is_own { value(at[0] + i, at[1] + j) } else { -1 });
            }
        }
        let at = shape.map(|len| world.rank() % len);
        let mut part = Array2::<i32>::zeros([shape[0] - at[0], 1]);
        saved.restore().part("u", &shape, &at, &mut part).read()?;
        assert!(part.indexed_iter().all(|((i, _), &cell)| cell == value(at[0] + i, at[1])));
    }
    assert_eq!(format_of(folder, 12), 1);
    Ok(())
}

#[test]
fn any_tiles_restore_from_any_others() {
    with_folder(|folder| launch(3, |world| check_random_tiles(world, folder)).unwrap());
}

#[test]
fn also_across_hosts() {
    transom_tests::across_hosts(3, |_, folder| {
        transom::run(|world| check_random_tiles(world, folder)).unwrap()
    });
}

#[test]
fn mistakes_reach_every_rank_and_save_nothing() {
    with_folder(|folder| {
        launch(2, |world| {
            let (mut saved, rank, cells) =
                (Checkpoints::open(world, folder)?, world.rank(), [0.0_f32; 4]);
            let mut words = |starts: [usize; 2], len: usize| {
                let save = saved.save(1).block("u", &[len], &starts[..1], &cells[..2]);
                save.block("u", &[len], &starts[1..], &cells[2..]).write().unwrap_err().to_string()
            };
            assert!(words([[0, 2], [4, 4]][rank], 8).contains("two boxes of rank 1 overlap"));
            assert!(
                words([[0, 2], [3, 6]][rank], 8).contains("the boxes of ranks 0 and 1 overlap")
            );
            assert!(
                words([[0, 2], [4, 7]][rank], 9).contains("hold only 8 of the array's 9 elements")
            );
            assert!(words([[0, 2], [4, 7]][rank], 8).contains("from index 7 do not fit axis 0"));
            let uneven = saved.save(1).replicated("r", &cells[rank..]).write();
            assert_eq!(uneven.unwrap_err().class(), ErrorClass::NotSame);
            assert_eq!(names_in(folder), ["transom.lock"]);

            saved.save(1).records("p", &[[0.0_f64; 3]]).write()?;
            assert_eq!(format_of(folder, 1), 1);
            let class = |outcome: Result<_>| outcome.map(drop).unwrap_err().class();
            assert_eq!(
                class(saved.restore().records("p", &mut Vec::<[f64; 2]>::new()).read()),
                ErrorClass::Dims
            );
            assert_eq!(
                class(saved.restore().records("p", &mut Vec::<[i64; 3]>::new()).read()),
                ErrorClass::Type
            );
            Ok(())
        })
        .unwrap();
    });
}
