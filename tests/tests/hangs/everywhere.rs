//! Reports for some of the ranks, for ranks that poll or crash, and across hosts and jobs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use transom_tests::Finished;

use crate::support::{STUCK, TWO_HOSTS};

/// Gives the report on each number of hosts.
#[track_caller]
fn check(
    options: &[&str],
    (case, ranks): (&str, usize),
    status: i32,
    phrases: &[&str],
) -> [String; 2] {
    [&[][..], &TWO_HOSTS].map(|hosts| {
        let ended = STUCK.run(&[hosts, options].concat(), ranks, case, "wrong");
        STUCK.expect_phrases(&ended.stderr, phrases);
        assert_eq!(ended.status, status, "{}", ended.stderr);
        ended.stderr
    })
}

#[test]
fn some_ranks_are_reported_while_others_talk() {
    let phrases = [
        "some ranks can never go on",
        "ranks 0, 1: in MPI_Recv at @receive\n",
        "ranks 0 and 1 wait for each other",
    ];
    check(&[], ("some_ranks", 4), 1, &phrases);
    STUCK.expect_silence(&TWO_HOSTS, 4, "some_ranks", "right");
}

#[test]
fn a_request_that_can_never_complete_ends_the_job() {
    check(
        &[],
        ("polls_request", 2),
        1,
        &["rank 0: polling with MPI_Test at @test\n", "rank 1, which has reached MPI_Finalize"],
    );
}

#[test]
fn a_rank_that_works_between_its_tests_is_not_reported() {
    STUCK.expect_silence(&[], 2, "polls_request", "right");
}

#[test]
fn polling_in_vain_draws_a_warning_and_the_job_goes_on() {
    for (case, call) in [("polls_probe", "MPI_Iprobe"), ("polls_window", "MPI_Fetch_and_op")] {
        let mut command = STUCK.command(&[], 2, case, "wrong");
        let mut job = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(job.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.next().unwrap().starts_with("warning: nobody can supply what is polled for"));
        assert!(lines.next().unwrap().contains(&format!("rank 0: polling with {call} at")));
        // The rank gives up at that.
        kill(Pid::from_raw(job.id() as i32), Signal::SIGUSR1).unwrap();
        assert!(!lines.any(|line| line.starts_with("warning")));
        assert!(job.wait().unwrap().success());
    }
}

#[test]
fn connected_jobs_are_reported() {
    let ended = STUCK.run(&[], 2, "spawned", "wrong");
    STUCK.expect_phrases(
        &ended.stderr,
        &[
            "deadlock: no rank can go on",
            "in a connected job:",
            "rank 0 of a connected job to send",
        ],
    );
    assert_eq!(ended.status, 1);
    STUCK.expect_silence(&[], 2, "spawned", "right");
}

#[test]
fn a_time_limit_shows_where_each_rank_was() {
    let phrases = [
        "where the ranks were at the time limit:\n",
        "ranks 1-3: in MPI_Recv at @receive\n",
        "rank 0: sleeping in a system call",
    ];
    check(&["--timeout", "3"], ("dawdles", 4), 124, &phrases);
}

#[test]
fn so_does_sigterm_to_all_processes() {
    let mut command = STUCK.command(&[], 3, "dawdles", "wrong");
    let mut job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pids = BufReader::new(job.stdout.as_mut().unwrap())
        .lines()
        .take(3)
        .map(|it| it.unwrap().parse().unwrap());
    for pid in Vec::from_iter(pids).into_iter().chain([job.id() as i32]) {
        kill(Pid::from_raw(pid), Signal::SIGTERM).unwrap();
    }
    let ended = Finished::from(job.wait_with_output().unwrap());
    STUCK.expect_phrases(
        &ended.stderr,
        &["where the ranks were at SIGTERM:\n", "rank 0: running at "],
    );
    assert_eq!(ended.status, 128 + Signal::SIGTERM as i32);
}

#[test]
fn one_mistake_on_many_ranks_is_said_once_with_its_line() {
    for report in check(
        &[],
        ("bad_rank", 16),
        6,
        &["MPI_Send failed with MPI_ERR_RANK\n", "  at @bad_rank\n"],
    ) {
        assert_eq!(report.lines().count(), 4, "{report}");
    }
}

#[test]
fn a_crash_has_a_backtrace() {
    for report in check(
        &[],
        ("crash", 4),
        139,
        &["segmentation fault in MPI_Send at address 0x", " in crash\n", " in main\n"],
    ) {
        assert_eq!(report.matches(" in crash\n").count(), 1, "{report}");
    }
}

#[test]
fn a_mismatch_names_the_calls_on_a_window() {
    check(&[], ("extra_fence", 2), 40, &["is in MPI_Win_fence", "is in MPI_Win_free"]);
}
