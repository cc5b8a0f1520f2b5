//! `mpiexec --restarts`. The tests of `transom heat` lose hosts.

use std::fs;

use transom_tests::{Abi, CProgram, Finished, installed};

#[test]
fn only_accidents_are_retried_and_only_while_the_job_gets_further() {
    let program = CProgram::build("restarting", Abi::Standard);
    for (options, words, status, steps, remark) in [
        ("--restarts 9", "crash", 0, "-1 0 1 2", "starting the job again (3 of 9)"),
        ("--restarts 9 -hosts 127.0.0.2,127.0.0.3", "crash", 0, "-1 0 1 2", "(3 of 9)"),
        ("--restarts 1", "crash", 137, "-1 0", "no further restart: --restarts allows 1"),
        ("--restarts 9", "crash unsaved", 137, "-1 -1", "failed twice with no new checkpoint"),
        ("--restarts 9", "mistake", 6, "-1", "MPI_ERR_RANK"),
        ("--restarts 9", "deadlock", 1, "-1", "deadlock"),
        ("", "crash", 137, "-1", "was killed"),
    ] {
        let (folder, mut mpiexec) = (tempfile::tempdir().unwrap(), installed("mpiexec"));
        mpiexec.current_dir(&folder).env("TRANSOM_LOCAL_CHECKPOINTS", folder.path());
        mpiexec.args(options.split_whitespace()).args(["--outfile-pattern", "out-%r", "-n", "2"]);
        let ended = Finished::of(mpiexec.arg(program.path()).args(words.split(' ')));
        let output = fs::read_to_string(folder.path().join("out-0")).unwrap();
        let found = Vec::from_iter(output.split_whitespace()).join(" ");
        assert_eq!((ended.status, &*found), (status, steps), "{options} {words}: {}", ended.stderr);
        assert!(ended.stderr.contains(remark), "{}", ended.stderr);
    }
}
