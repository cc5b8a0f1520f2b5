//! A peer that is stopped, has left or cannot be reached.

use transom_tests::{Abi, CProgram, Finished};

use crate::{ONE_HOST, TWO_HOSTS, mpiexec_on};

fn run(hosts: &str, arguments: &[&str]) -> Finished {
    let program = CProgram::build("absent_peers", Abi::Standard);
    let mut mpiexec = mpiexec_on(hosts, &program);
    // With single copy, a stopped target would not be missed.
    mpiexec.env("TRANSOM_SINGLE_COPY", "0").args(["-n", "2"]).arg(program.path());
    Finished::of(mpiexec.args(arguments))
}

#[test]
fn a_first_send_does_not_wait_for_its_connection() {
    run(TWO_HOSTS, &["first"]).expect_success();
}

#[test]
fn a_call_that_times_out_is_made_again() {
    run(TWO_HOSTS, &["first", "2"]).expect_success();
}

#[test]
fn a_first_send_without_a_descriptor_is_no_deadlock() {
    let job = run(TWO_HOSTS, &["descriptors"]);
    assert!(job.status != 0 && job.stderr.contains("Too many open files"), "{job:?}");
    assert!(!job.stderr.contains("deadlock"), "{job:?}");
}

#[test]
fn waits_fail_when_a_peer_is_lost_and_so_does_the_job() {
    let job = run(TWO_HOSTS, &["waits"]);
    assert_eq!(job.stdout, "every wait has failed\n", "{job:?}");
    assert!(
        job.status != 0 && job.stderr.contains("lost rank 1 at 127.0.0.3: cannot send"),
        "{job:?}"
    );
}

#[test]
fn one_sided_operations_outlive_their_calls() {
    for hosts in [ONE_HOST, TWO_HOSTS] {
        run(hosts, &["outlive"]).expect_success();
    }
}

#[test]
fn a_send_to_an_ended_session_can_be_cancelled() {
    for hosts in [ONE_HOST, TWO_HOSTS] {
        for lingers in ["0", "1"] {
            run(hosts, &["cancel", lingers]).expect_success();
        }
    }
}

#[test]
fn messages_do_not_wake_the_service_thread() {
    run(ONE_HOST, &["asleep"]).expect_success();
}
