//! How a job ends, and that nothing is left of it.

use nix::sys::signal::Signal;
use transom_tests::{Abi, CProgram, Finished};

use crate::support::{Running, eventually, mpiexec, shells, state_of};

#[test]
fn the_status_and_one_line_tell_what_a_rank_did() {
    let program = CProgram::build("launch_ending", Abi::Standard);
    for (arguments, status, cause) in [
        ("abort 42", 42, "aborted the job with code 42"),
        ("abort 256", 1, "aborted the job with code 256"),
        ("exit 0", 1, "exited with status 0 without calling MPI_Finalize"),
        ("exit 5", 5, "exited with status 5 without calling MPI_Finalize"),
        ("signal 11", 139, "was killed by signal 11, SIGSEGV (segmentation fault)"),
        ("signal 40", 168, "was killed by signal 40"),
        ("absent", 1, "exited without calling MPI_Init, which other ranks called"),
    ] {
        let job = Finished::of(program.command(3).args(arguments.split(' ')));
        assert_eq!(job.status, status, "{job:?}");
        assert!(job.stderr.ends_with(&format!("mpiexec: rank 1 of 3 {cause}\n")), "{job:?}");
        assert_eq!(job.stderr.matches("mpiexec:").count(), 1, "{job:?}");
    }
}

#[test]
fn a_rank_that_fails_after_finalizing_lets_the_others_finish() {
    let program = CProgram::build("launch_ending", Abi::Standard);
    let job = Finished::of(program.command(3).args(["late", "9"]));
    assert_eq!((job.status, job.stdout.as_str()), (9, "finished\nfinished\n"));
}

#[test]
fn an_abort_is_heard_through_a_wrapper_that_carries_on() {
    let program = CProgram::build("launch_ending", Abi::Standard);
    let job = Finished::of(shells("-n 2", "\"$0\" abort 3; sleep 100").arg(program.path()));
    assert_eq!(job.status, 3, "{job:?}");
}

#[test]
fn a_failure_ends_ranks_that_ignore_sigterm_and_their_children() {
    let script = "trap '' TERM; sleep 100 & echo $!; [ $PMI_RANK = 2 ] && exit 3; wait";
    let job = Finished::of(&mut shells("-n 3", script));
    assert_eq!(
        (job.status, job.stderr.as_str()),
        (3, "mpiexec: rank 2 of 3 exited with status 3\n")
    );
    assert_ne!(job.stdout, "");
    eventually("the children are gone", || job.stdout.lines().all(|pid| state_of(pid).is_none()));
}

#[test]
fn what_a_rank_leaves_running_ends_with_the_job() {
    let child = Finished::of(&mut shells("", "sleep 100 & echo $!")).expect_success();
    eventually("the child is gone", || state_of(child.trim()).is_none());
}

#[test]
fn no_rank_outlives_a_killed_launcher() {
    let program = CProgram::build("launch_ending", Abi::Standard);
    for wrapper in [
        "exec \"$0\" stay",
        "\"$0\" stay; true",
        "trap '' TERM HUP IO; sh -c '\"$0\" stay; true' \"$0\"; true",
        "timeout 100 \"$0\" stay; true",
        "setsid --wait \"$0\" stay; true",
        "python3 -c 'import subprocess, sys; subprocess.run([sys.argv[1], \"stay\"], start_new_session=True)' \"$0\"",
    ] {
        let mut job = Running::start(shells("-n 3", wrapper).arg(program.path()));
        let ranks = job.lines(3);
        assert!(ranks.iter().all(|pid| state_of(pid).is_some()));
        job.signal(Signal::SIGKILL);
        eventually(wrapper, || ranks.iter().all(|pid| state_of(pid).is_none()));
    }
}

#[test]
fn the_time_limit_comes_from_an_option_or_a_variable() {
    for (options, variable) in [("", " 0.2 "), ("--timeout 0.2", "1000")] {
        let job =
            Finished::of(mpiexec(options).args(["sleep", "100"]).env("MPIEXEC_TIMEOUT", variable));
        assert_eq!(
            (job.status, job.stderr.as_str()),
            (124, "mpiexec: the job timed out after 0.2 s\n")
        );
    }
}
