//! Checkpoints in levels, and arrays that have not changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use transom::array::{Array, Checkpoints, Decomposition};
use transom::{Communicator, Result};
use transom_tests::{Finished, HOSTS, installed};

const ROLE: &str = "TRANSOM_TEST_LEVELS";
const SHAPE: [usize; 2] = [37, 50];

fn value(step: u64, (row, column): (usize, usize)) -> u64 {
    step * 10_000 + (row * SHAPE[1] + column) as u64
}

/// Saves steps 1 to 4, and ends before the folder has the last.
fn save_and_crash(world: &Communicator) -> Result<()> {
    let mut field = Array::<u64, _>::new(world, &Decomposition::new(SHAPE).block_cyclic(1, 4))?;
    let mut fixed = Array::<u64, _>::new(world, &Decomposition::new(SHAPE).halo(1))?;
    fixed.fill_with(|index| value(0, index));
    let mut checkpoints = Checkpoints::open(world, "saved")?;
    for step in 1..=4 {
        field.fill_with(|index| value(step, index));
        let list = vec![step; world.rank() + step as usize];
        let save = checkpoints.save(step).array("field", &field).array("fixed", &fixed);
        save.value("time", &step).records("list", &list).metadata("note", step).write()?;
    }
    world.barrier()?;
    if world.rank() == 0 {
        fs::remove_dir_all("saved/checkpoint-000004")?;
        transom::abort(9);
    }
    world.barrier()
}

fn restore(world: &Communicator) -> Result<()> {
    let mut field = Array::<u64, _>::new(world, &Decomposition::new(SHAPE).halo(2))?;
    let mut fixed =
        Array::<u64, _>::new(world, &Decomposition::new(SHAPE).order(transom::Order::Fortran))?;
    let (mut checkpoints, mut time, mut list) =
        (Checkpoints::open(world, "saved")?, 0_u64, Vec::<u64>::new());
    let restore = checkpoints.restore().array("field", &mut field).array("fixed", &mut fixed);
    let restored = restore.value("time", &mut time).records("list", &mut list).read()?.unwrap();
    let step = restored.step();
    for (array, step) in [(&mut field, step), (&mut fixed, 0)] {
        let found = array.local().to_owned();
        array.fill_with(|index| value(step, index));
        assert_eq!(found, array.local());
    }
    assert_eq!((time, restored.metadata("note")), (step, Some(&*step.to_string())));
    assert_eq!(
        world.all_reduce_value(list.iter().sum::<u64>(), transom::op::Sum)?,
        step * (10 + 5 * step)
    );
    if world.rank() == 0 {
        println!("restored {step}.");
    }
    Ok(())
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|it| if it.is_dir() { files_in(&it) } else { vec![it] }).collect()
}

fn run(folder: &Path, role: &str, hosts: &str) -> Finished {
    let login = r#"sh -c 'TRANSOM_LOCAL_CHECKPOINTS=$PWD/local/$0 exec "$@"'"#;
    let mut mpiexec = installed("mpiexec");
    mpiexec.current_dir(folder).env(ROLE, role).args(["-hosts", hosts, "-launcher-exec", login]);
    mpiexec.arg(std::env::current_exe().unwrap()).args(std::thread::current().name());
    Finished::of(mpiexec.args(["--exact", "--nocapture"]))
}

/// The index of the copy of rank 2's part that is `whose`, and its first array's file.
fn copy_of_rank_2(folder: &Path, whose: &str) -> [PathBuf; 2] {
    let is_it =
        |path: &PathBuf| path.to_string_lossy().ends_with(&format!("000004.{whose}-2.json"));
    let index = files_in(&folder.join("local")).into_iter().find(is_it).unwrap();
    let parsed: serde_json::Value = serde_json::from_slice(&fs::read(&index).unwrap()).unwrap();
    [index.with_file_name(parsed["parts"][0]["file"].as_str().unwrap()), index]
}

#[test]
fn damage_at_any_level_leads_to_the_next_with_a_warning() {
    match std::env::var(ROLE).as_deref() {
        Ok("save") => return transom::run(save_and_crash).unwrap(),
        Ok(_) => return transom::run(restore).unwrap(),
        Err(_) => {}
    }
    // Which files of the rank's own copy and of its partner's are spoilt, and whether by a flipped bit.
    let cases: [(&[usize], bool, &str); 7] = [
        (&[], true, HOSTS),
        (&[], true, "127.0.0.2,127.0.0.4:2"),
        (&[0], true, HOSTS),
        (&[1], true, "127.0.0.3:3,127.0.0.4,127.0.0.2"),
        (&[1], false, HOSTS),
        (&[0, 2], false, HOSTS),
        (&[0, 3], true, HOSTS),
    ];
    for (spoilt, flips, hosts) in cases {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, crashed) = (scratch.path(), run(scratch.path(), "save", HOSTS));
        assert_eq!(crashed.status, 9, "{}", crashed.stderr);
        let files = [copy_of_rank_2(folder, "rank"), copy_of_rank_2(folder, "partner-of")].concat();
        assert_eq!(files[0].parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
        for file in spoilt.iter().map(|&it| &files[it]) {
            let mut bytes = fs::read(file).unwrap();
            bytes[200] ^= 1;
            if flips { fs::write(file, bytes) } else { fs::remove_file(file) }.unwrap();
        }
        let Finished { status, stdout, stderr } = run(folder, "restore", hosts);
        let step = if spoilt.len() == 2 { 3 } else { 4 };
        assert!(
            status == 0 && stdout.contains(&format!("restored {step}.")),
            "{spoilt:?}: {stdout}{stderr}"
        );
        for name in spoilt.iter().map(|&it| files[it].file_name().unwrap().to_str().unwrap()) {
            assert!(stderr.contains(name), "{name} is not in {stderr}");
        }
        if hosts == HOSTS {
            assert_eq!(stderr.is_empty(), spoilt.is_empty(), "{stderr}");
            assert_eq!(files_in(&folder.join("local")), [] as [PathBuf; 0]);
        }
        // The folder has got what only the hosts had.
        fs::remove_dir_all(folder.join("local")).unwrap();
        assert!(
            run(folder, "restore", "127.0.0.2:2")
                .expect_success()
                .contains(&format!("restored {step}."))
        );
    }
}

#[test]
fn an_unchanged_array_is_kept_twice_and_not_written_again() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = PathBuf::from(transom::once(|| scratch.path().display().to_string()));
    transom::launch(3, |world| {
        let mut field = Array::<u64, _>::new(world, &Decomposition::new([300, 500]))?;
        let mut checkpoints = Checkpoints::open(world, &folder)?.keep(9)?;
        for step in 1..=6 {
            if step == 5 && world.rank() == 2 {
                field.local_mut()[[17, 19]] = 1;
            }
            checkpoints.save(step).array("field", &field).write()?;
        }
        checkpoints.restore().array("field", &mut field).read()?;
        assert_eq!(field.local().sum(), u64::from(world.rank() == 2));
        Ok(())
    })
    .unwrap();
    let inode = |step| {
        fs::metadata(folder.join(format!("checkpoint-00000{step}/field.npy"))).unwrap().ino()
    };
    let inodes: Vec<u64> = (1..=6).map(inode).collect();
    let firsts = inodes.iter().map(|inode| inodes.iter().position(|other| other == inode).unwrap());
    assert_eq!(Vec::from_iter(firsts), [0, 1, 0, 1, 4, 5]);
}
