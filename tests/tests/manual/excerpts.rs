//! Each block of source code is an excerpt of a program that a test runs.

use std::fs;
use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, installed, python, source_folder};

use crate::page::Page;

fn unindented(text: &str) -> String {
    text.lines().map(|line| format!("\n{}", line.trim())).collect::<String>() + "\n"
}

#[test]
fn every_block_of_code_is_in_a_program() {
    for page in Page::all() {
        for (language, block) in page.blocks() {
            let files: &[&str] = match language {
                "rust" => &["programs.rs", "../../../examples/ink.rs"],
                "c" => {
                    &["checkpoints.c", "../../c/array_everything.c", "../../../examples/c/ink.c"]
                }
                "fortran" => &["section.f90", "../../../examples/fortran/ink.f90"],
                "python" => &["package.py", "../../../examples/python/ink.py"],
                "sh" | "text" | "json" => continue,
                _ => panic!("{}: nothing runs a block of {language:?}", page.name),
            };
            let read =
                |file| fs::read_to_string(source_folder().join("tests/tests/manual").join(file));
            let programs: String =
                files.iter().map(|file| unindented(&read(file).unwrap())).collect();
            for paragraph in block.replace("/* ... */", "").split("\n\n") {
                let is_there = programs.contains(&unindented(paragraph));
                assert!(is_there, "{files:?} lack this of {}:\n{paragraph}", page.name);
            }
        }
    }
}

#[test]
fn the_c_program_saves_and_restores() {
    let program = CProgram::build("../tests/manual/checkpoints", Abi::Standard);
    assert_eq!(program.run(2), "step -1 holds 7\n");
    assert_eq!(program.run(3), "step 0 holds 7\n");
}

#[test]
fn the_python_program_saves_and_loads() {
    let (folder, script) =
        (tempfile::tempdir().unwrap(), source_folder().join("tests/tests/manual/package.py"));
    let output = Finished::of(python(Some(2)).arg(script).current_dir(&folder)).expect_success();
    assert_eq!(output, "100 leapfrog 55.0 [0]\n".repeat(2));
}

#[test]
fn the_fortran_program_fills_a_section() {
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| Finished::of(command.current_dir(&folder)).expect_success();
    run(installed("mpifort").arg(source_folder().join("tests/tests/manual/section.f90")));
    assert_eq!(run(installed("mpiexec").arg("./a.out")), "0 0 0 1 0 0 2 0 0\n");
}
