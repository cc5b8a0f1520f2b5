//! `transom doctor` and `bench`, the manual pages and the completions.

use std::fs::{self, File};
use std::io;
use std::process::Command;

use transom_tests::{Finished, installed, prefix};

use crate::support::mpiexec;

#[test]
fn the_doctor_follows_the_settings() {
    let mut doctor = installed("transom");
    doctor.arg("doctor").env("TRANSOM_SINGLE_COPY", "off");
    let report = Finished::of(&mut doctor).expect_success();
    assert!(report.contains("single copy   refused") && report.contains("TRANSOM_SINGLE_COPY=off"));
    let mistyped = Finished::of(doctor.env("TRANSOM_IO", "aio"));
    assert!(mistyped.status == 1 && mistyped.stderr.contains("must be one of"), "{mistyped:?}");
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let lost = Finished::of(installed("transom").arg("doctor").stdout(full));
    assert!(lost.status == 1 && lost.stderr.contains("No space left"), "{lost:?}");
}

#[test]
fn what_needs_jobs_of_its_own_refuses_that_of_mpiexec() {
    for command in ["doctor", "bench"] {
        let job = Finished::of(mpiexec("-n 2").arg(prefix().join("bin/transom")).arg(command));
        assert_eq!((job.status, &*job.stdout), (1, ""));
        assert!(job.stderr.contains("run it without mpiexec"), "{job:?}");
    }
}

#[test]
fn a_benchmark_saves_its_rows_after_its_reader_has_left() {
    let (folder, (reader, writer)) = (tempfile::tempdir().unwrap(), io::pipe().unwrap());
    drop(reader);
    let words = "bench io --quick --size 8M --rounds 1 --only blocks,collective --csv rows.csv";
    let mut bench = installed("transom");
    Finished::of(bench.args(words.split(' ')).current_dir(&folder).stdout(writer)).expect_success();
    let rows = fs::read_to_string(folder.path().join("rows.csv")).unwrap();
    let works: Vec<_> = rows.lines().filter_map(|row| row.split('"').nth(1)).collect();
    assert_eq!(works, ["collective write, 3-D blocks", "collective read, 3-D blocks"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn every_command_has_a_manual_page_with_its_options() {
    for (command, word) in [
        ("transom-heat", "picture"),
        ("transom-bench-io", "Compare independent"),
        ("transom-run", "hostfile"),
        ("mpiexec", "hostfile"),
        ("mpirun", "hostfile"),
        ("mpicc", "OMPI_CC"),
        ("mpicxx", "OMPI_CXX"),
        ("mpifort", "OMPI_FC"),
    ] {
        let page = fs::read_to_string(prefix().join(format!("share/man/man1/{command}.1")));
        assert!(page.unwrap().contains(word), "{command}");
    }
}

#[test]
fn bash_completes_options() {
    let script = r#". ./$0; COMP_WORDS=("$0" "$@"); COMP_CWORD=$#
        "_$0" "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("transom heat --pic", "--picture\n"),
        ("transom run --tim", "--timeout\n"),
        ("mpiexec --tim", "--timeout\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).args(typed.split(' '));
        bash.current_dir(prefix().join("share/bash-completion/completions"));
        assert_eq!(Finished::of(&mut bash).expect_success(), offered, "{typed}");
    }
}
