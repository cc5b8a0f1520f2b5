//! Files and checkpoints through the Rust API, written in one decomposition and read in another.

use std::path::{Path, PathBuf};

use transom::array::ndarray::{Dimension, IxDyn};
use transom::array::{Array, Checkpoints, Decomposition};
use transom::{Communicator, Complex, ErrorClass, Launch, Result, launch};
use transom_tests::{Abi, Finished};

use crate::halos::Case;
use crate::support::Saver;

/// Gives the launcher and its ranks one temporary folder.
pub fn with_folder(body: impl FnOnce(&Path)) {
    let mut owner = None;
    let path =
        transom::once(|| owner.insert(tempfile::tempdir().unwrap()).path().display().to_string());
    body(&PathBuf::from(path));
}

fn filled(world: &Communicator, case: &Case, factor: i64) -> Result<Array<i64, IxDyn>> {
    let mut array = Array::new(world, &case.decomposition)?;
    array.fill_with(|index| factor * case.value_at(index.slice()));
    Ok(array)
}

#[test]
fn any_decomposition_reads_what_any_other_wrote() {
    // The shapes are the same in every job, and the decompositions are not.
    let cases = |seed| {
        let (mut shapes, mut splits) =
            (fastrand::Rng::with_seed(0), fastrand::Rng::with_seed(seed));
        (0..12)
            .map(move |number| (number, Case::random(Case::random_shape(&mut shapes), &mut splits)))
    };
    with_folder(|folder| {
        for (step, ranks) in (0..).zip([4, 3, 1, 6]) {
            launch(ranks, |world| {
                for (number, case) in cases(step) {
                    let file = folder.join(format!("{number}.npy"));
                    let mut checkpoints =
                        Checkpoints::open(world, folder.join(number.to_string()))?;
                    let mut array = filled(world, &case, 0)?;
                    let restored = checkpoints.restore().array("a", &mut array).read()?;
                    assert_eq!(restored.as_ref().map_or(0, |found| found.step()), step);
                    let expected = filled(world, &case, step as i64)?;
                    assert_eq!(array.local(), expected.local());
                    if let Some(restored) = restored {
                        assert_eq!(restored.metadata("case"), Some(&*number.to_string()));
                        let mut floats = Array::<Complex<f64>, _>::new(world, &case.decomposition)?;
                        floats.read_npy(&file)?;
                        assert_eq!(
                            floats.local(),
                            expected.local().mapv(|value| Complex::from(value as f64))
                        );
                    }
                    let mut next = filled(world, &case, step as i64 + 1)?;
                    next.write_npy(&file)?;
                    checkpoints
                        .save(step + 1)
                        .array("a", &next)
                        .metadata("case", number)
                        .write_in_background()?;
                    next.local_mut().fill(-1);
                    checkpoints.wait()?;
                }
                Ok(())
            })
            .unwrap();
        }
    });
}

#[test]
fn an_array_of_many_windows_is_saved_whole() {
    with_folder(|folder| {
        for (axis, back_end) in [(0, "sync"), (1, "auto")] {
            let job = Launch::new(3).env("TRANSOM_IO", back_end).run(|world| {
                let split = Decomposition::new([1201, 1399]).halo(1).ranks_along(axis, 3);
                let (mut saved, mut back) =
                    (Array::new(world, &split)?, Array::<usize, _>::new(world, &split)?);
                saved.fill_with(|(row, column)| row * 1399 + column + axis);
                let mut checkpoints = Checkpoints::open(world, folder)?.keep(1)?;
                checkpoints.save(1).array("a", &saved).write()?;
                checkpoints.restore().array("a", &mut back).read()?;
                assert!(back.local() == saved.local());
                Ok(())
            });
            job.unwrap();
        }
        // This sums the file from start to end, in one process.
        crate::support::transom("checkpoint verify", folder).expect_success();
    });
}

#[test]
fn a_checkpoint_that_does_not_fit_is_refused() {
    with_folder(|folder| {
        launch(2, |world| {
            let mut checkpoints = Checkpoints::open(world, folder)?;
            let mut saved = Array::<f32, _>::new(world, &Decomposition::new([4, 6]))?;
            checkpoints.save(1).array("u", &saved).write()?;
            let mut turned = Array::<f32, _>::new(world, &Decomposition::new([6, 4]))?;
            let mut wider = Array::<f64, _>::new(world, &Decomposition::new([4, 6]))?;
            for (outcome, words) in [
                (
                    checkpoints.restore().array("u", &mut turned).read(),
                    "has the shape 4×6, but the program's has 6×4",
                ),
                (
                    checkpoints.restore().array("u", &mut wider).read(),
                    "holds float32, but the program's holds float64",
                ),
                (
                    checkpoints.restore().array("v", &mut saved).read(),
                    "has no array \"v\", only [\"u\"]",
                ),
            ] {
                assert!(
                    outcome.as_ref().is_err_and(|error| error.to_string().contains(words)),
                    "{outcome:?}"
                );
            }
            let twice = checkpoints.save(2).array("u", &saved).array("u", &wider).write();
            assert_eq!(twice.unwrap_err().class(), ErrorClass::Arg);
            Ok(())
        })
        .unwrap();
    });
}

#[test]
fn one_job_at_a_time_has_a_folder() {
    with_folder(|folder| {
        launch(2, |world| {
            let alone = world.split(world.rank())?;
            let first =
                (world.rank() == 0).then(|| Checkpoints::open(&alone, folder)).transpose()?;
            world.barrier()?;
            if world.rank() == 1 {
                assert_eq!(
                    Checkpoints::open(&alone, folder).unwrap_err().class(),
                    ErrorClass::FileInUse
                );
            }
            world.barrier()?;
            drop(first);
            Checkpoints::open(world, folder).map(drop)
        })
        .unwrap();
    });
}

#[test]
fn integers_take_only_values_that_fit() {
    with_folder(|folder| {
        launch(2, |world| {
            let (split, file) = (Decomposition::new([4]), folder.join("values.npy"));
            let (mut floats, mut bytes) =
                (Array::<f64, _>::new(world, &split)?, Array::<u8, _>::new(world, &split)?);
            for (last, fits) in
                [(255.0, true), (256.0, false), (-1.0, false), (0.5, false), (f64::NAN, false)]
            {
                floats.fill_with(|index| if index == 3 { last } else { index as f64 });
                floats.write_npy(&file)?;
                assert_eq!(
                    bytes.read_npy(&file).map_err(|error| error.class()).err(),
                    (!fits).then_some(ErrorClass::Conversion)
                );
                assert!(!fits || bytes.local().mapv(f64::from) == floats.local());
            }
            Ok(())
        })
        .unwrap();
    });
}

#[test]
fn the_end_of_a_session_finishes_a_save_in_the_background() {
    with_folder(|folder| {
        launch(2, |world| {
            let array = Array::<f64, _>::new(world, &Decomposition::new([1 << 22]))?;
            let mut checkpoints = Checkpoints::open(world, folder)?;
            checkpoints.save(1).array("a", &array).write_in_background()?;
            std::mem::forget(checkpoints);
            Ok(())
        })
        .unwrap();
        crate::support::transom("checkpoint verify", folder).expect_success();
    });
}

#[test]
fn a_later_step_stays_until_a_job_has_restored_or_passed_it() {
    let saver = Saver::new(Abi::Standard);
    let steps = || {
        let list = crate::support::transom("checkpoint list", &saver.folder).expect_success();
        Vec::from_iter(
            list.lines().filter_map(|line| line.split_once("  step ")?.1.parse::<u32>().ok()),
        )
    };
    saver.run(2, "2 save 9000 save 9010");
    let forgetful = Finished::of(&mut saver.command(2, "2 save 10 save 20 save 30"));
    assert_eq!(forgetful.stderr.matches("also holds step 9010").count(), 1, "{forgetful:?}");
    assert_eq!(steps(), [9000, 9010, 20, 30]);
    assert_eq!(saver.run(2, "2 restore background 40"), "restored 30\n");
    assert_eq!(steps(), [9000, 9010, 30, 40]);
    saver.run(2, "1 save 9020");
    assert_eq!(steps(), [9020]);
    saver.run(2, "1 restore save 1");
    assert_eq!(steps(), [1]);
}

#[test]
fn a_failure_of_the_system_never_leads_to_an_older_checkpoint() {
    use transom_io::faults::{self, Fault, SystemCall};
    with_folder(|folder| {
        launch(2, |world| {
            let mut array = Array::<f64, _>::new(world, &Decomposition::new([10, 10]))?;
            let mut checkpoints = Checkpoints::open(world, folder)?;
            (1..=2).try_for_each(|step| checkpoints.save(step).array("a", &array).write())?;
            let mut restore = || checkpoints.restore().array("a", &mut array).read();
            for (call, errno) in [(SystemCall::Open, libc::EMFILE), (SystemCall::Read, libc::EIO)] {
                // It lasts, since an open that has failed once is tried again.
                let fault = Some(Fault::Fail(errno)).filter(|_| world.rank() == 1);
                faults::inject(move |made| fault.filter(|_| made == call));
                assert_eq!(restore().unwrap_err().class(), ErrorClass::Io, "{call:?}");
                faults::clear();
                let restored = restore()?.unwrap();
                assert_eq!((restored.step(), restored.skipped().len()), (2, 0));
            }
            Ok(())
        })
        .unwrap();
    });
}
