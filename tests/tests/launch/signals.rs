//! Signals to the launcher.

use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;
use transom_tests::Finished;
use transom_transport::net::SILENCE;

use crate::support::{Running, eventually, mpiexec, shells, state_of};

const IDLE: &str = "echo $$; while :; do sleep 0.05; done 2>/dev/null";

#[test]
fn signals_reach_every_rank_which_may_take_its_time() {
    let script = format!("trap 'echo usr1' USR1; trap 'sleep 0.8; echo saved; exit' TERM; {IDLE}");
    let mut job = Running::start(&mut shells("-n 2", &script.replace("exit", "exit 0")));
    job.lines(2);
    job.signal(Signal::SIGUSR1);
    assert_eq!(job.lines(2), ["usr1", "usr1"]);
    job.signal(Signal::SIGTERM);
    assert_eq!(job.finish().expect_success(), "saved\nsaved\n");
}

#[test]
fn an_interrupt_ends_the_job_with_its_status() {
    let mut job = Running::start(&mut shells("-n 2", "echo ready; exec sleep 100"));
    job.lines(2);
    job.signal(Signal::SIGTERM);
    assert_eq!(job.finish().status, 128 + 15);
}

#[test]
fn a_second_request_to_end_is_not_refused() {
    let mut job = Running::start(&mut shells("-n 2", &format!("trap 'echo no' TERM; {IDLE}")));
    job.lines(2);
    job.signal(Signal::SIGTERM);
    job.lines(2);
    thread::sleep(Duration::from_millis(300));
    job.signal(Signal::SIGTERM);
    let job = job.finish();
    assert_eq!(job.status, 128 + 15);
    assert!(job.stderr.contains("after a second signal 15"), "{job:?}");
}

#[test]
fn the_job_stops_and_continues_with_the_launcher() {
    let mut job = Running::start(&mut shells("-n 2", "echo $$; exec sleep 100"));
    let mut processes = job.lines(2);
    processes.push(job.launcher().id().to_string());
    job.signal(Signal::SIGTSTP);
    eventually("all stop", || processes.iter().all(|pid| state_of(pid) == Some('T')));
    job.signal(Signal::SIGCONT);
    eventually("all continue", || processes.iter().all(|pid| state_of(pid) == Some('S')));
}

#[test]
fn ranks_start_with_no_signal_blocked_even_if_sigchld_was_ignored() {
    let mut command = Command::new("env");
    command.arg("--ignore-signal=CHLD").arg(mpiexec("").get_program());
    let output = Finished::of(command.args(["grep", "SigBlk", "/proc/self/status"]));
    assert_eq!(output.expect_success(), "SigBlk:\t0000000000000000\n");
}

#[test]
fn a_job_on_several_hosts_survives_a_stop_that_is_longer_than_a_host_may_be_silent() {
    // Rank 0 ends with its input.
    let mut command = shells("-hosts 127.0.0.2,127.0.0.3", "echo $$; exec cat");
    let mut job = Running::start(command.stdin(Stdio::piped()));
    job.lines(2);
    job.signal(Signal::SIGTSTP);
    let launcher = job.launcher().id().to_string();
    eventually("it stops", || state_of(&launcher) == Some('T'));
    thread::sleep(SILENCE + Duration::from_secs(2));
    job.signal(Signal::SIGCONT);
    job.launcher().stdin = None;
    job.finish().expect_success();
}
