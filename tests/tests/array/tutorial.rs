//! The tutorial's one program in four languages.

use std::fs;
use std::path::Path;
use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, installed, prefix, python, source_folder};

use crate::support::transom;

const SOURCES: [&str; 4] = ["ink.rs", "c/ink.c", "fortran/ink.f90", "python/ink.py"];

#[allow(dead_code)]
#[path = "../../../examples/ink.rs"]
mod ink;

fn example(name: &str) -> std::path::PathBuf {
    source_folder().join("examples").join(name)
}

#[test]
fn all_give_the_same_bytes_and_resume_from_each_other() {
    if let Ok(last) = std::env::var("INK_LAST_STEP") {
        return transom::run(|world| ink::simulate(world, "ink", last.parse().unwrap())).unwrap();
    }
    let c = CProgram::build("../../examples/c/ink", Abi::Standard);
    let fortran = c.folder().join("fortran");
    let mut mpifort = installed("mpifort");
    mpifort.args(["--abi=mpich", "-O2", "-Wall", "-Werror", "-o"]).arg(&fortran);
    Finished::of(mpifort.arg(example(SOURCES[2]))).expect_success();
    let run = |language: usize, ranks: usize, folder: &Path, first: u64, last: u64| {
        let mut command: Command = installed("mpiexec");
        command.args(["-n", &ranks.to_string()]);
        match language {
            0 => {
                command.arg(std::env::current_exe().unwrap()).args(std::thread::current().name());
                command.args(["--exact", "--nocapture"]).env("INK_LAST_STEP", last.to_string())
            }
            1 => command.arg(c.path()).arg(last.to_string()),
            2 => command.arg(&fortran).arg(last.to_string()),
            _ => {
                command = python(Some(ranks));
                command.arg(example(SOURCES[3])).arg(last.to_string())
            }
        };
        let output = Finished::of(command.current_dir(folder)).expect_success();
        assert!(output.contains(&format!("went from step {first} to {last}")), "{output}");
        let saved = folder.join(format!("ink/checkpoint-{:06}", last / 10));
        ["ink.npy", "manifest.json"].map(|name| fs::read(saved.join(name)).unwrap())
    };
    let alone = tempfile::tempdir().unwrap();
    let expected: Vec<_> =
        (0..13).map(|done| run(1, 1, alone.path(), 10 * done, 10 * done + 10)).collect();
    assert_ne!(expected[11][0], expected[12][0]);
    for language in [0, 2, 3] {
        assert!(
            run(language, 4, tempfile::tempdir().unwrap().path(), 0, 10) == expected[0],
            "{language}"
        );
    }
    // Each language follows each other one once.
    let relay = tempfile::tempdir().unwrap();
    for (done, language) in [1, 0, 2, 0, 3, 1, 2, 1, 3, 2, 3, 0, 1].into_iter().enumerate() {
        let (ranks, first) = ([4, 3, 2][done % 3], 10 * done as u64);
        assert!(run(language, ranks, relay.path(), first, first + 10) == expected[done], "{done}");
    }

    let exported = transom("checkpoint export", relay.path().join("ink")).expect_success();
    assert!(exported.ends_with("ink/checkpoints.xdmf with step 120, 130\n"), "{exported}");
    assert!(prefix().join("lib/python/transom/py.typed").exists());
}

#[test]
fn each_has_under_fifty_lines() {
    for name in SOURCES {
        assert!(fs::read_to_string(example(name)).unwrap().lines().count() < 50, "{name}");
    }
}
