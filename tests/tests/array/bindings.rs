//! Checkpoints from C and Fortran.

use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, prefix, run_on_both_abis, source_folder};

use crate::support::{Saver, transom};

#[test]
fn a_c_program_restarts_on_other_numbers_of_ranks() {
    for abi in Abi::ALL {
        let saver = Saver::new(abi);
        assert_eq!(saver.run(4, "2 restore save 1 save 2"), "restored -1\n");
        assert_eq!(saver.run(3, "2 restore background 3 background 4"), "restored 2\n");
        assert_eq!(saver.run(1, "2 restore background 5 restore"), "restored 4\nrestored 5\n");
    }
}

#[test]
fn c_has_halos_transposes_and_all_that_checkpoints_hold() {
    for abi in Abi::ALL {
        let program = CProgram::build("array_everything", abi);
        assert_eq!([3, 3, 2].map(|ranks| program.run(ranks)), ["fresh\n", "own\n", "even\n"]);
    }
}

#[test]
fn mistakes_in_c_reach_every_rank() {
    run_on_both_abis("array_mistakes", &[2]);
}

#[test]
fn a_fortran_program_restarts_on_other_numbers_of_ranks() {
    let objects = tempfile::tempdir().unwrap();
    let mut gfortran = Command::new("gfortran");
    gfortran.args(["-c", "-O2", "-fcheck=all"]).arg(prefix().join("include/transom.f90"));
    gfortran.arg(source_folder().join("tests/c/array_fortran.f90")).current_dir(&objects);
    Finished::of(&mut gfortran).expect_success();
    let [module, test] = ["transom.o", "array_fortran.o"].map(|name| objects.path().join(name));
    let program =
        CProgram::build_with("array_fortran", Abi::Standard, [module, test, "-lgfortran".into()]);
    assert_eq!([2, 4, 1].map(|ranks| program.run(ranks)), ["", "0 kelvin.\n", "1 kelvin.\n"]);
}

#[test]
fn finalizing_finishes_a_save_in_the_background_or_fails() {
    let program = CProgram::build("array_finalize", Abi::Standard);
    for model in ["world", "session"] {
        Finished::of(program.command(2).arg(model)).expect_success();
        let found = transom("checkpoint verify", program.folder().join(model)).expect_success();
        assert!(found.contains("step 7"), "{found}");
    }
    let failed = Finished::of(program.command(2).arg("full"));
    assert!(failed.status != 0 && failed.stderr.contains("in the background failed"), "{failed:?}");
}
