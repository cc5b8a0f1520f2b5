//! A test that starts its own ranks.

use std::time::Duration;
use std::{env, process, thread};

use transom_launch::{Ranks, once};

use crate::support::sorted_lines;

fn rank() -> usize {
    env::var("TRANSOM_RANK").unwrap().parse().unwrap()
}

#[test]
fn each_rank_runs_the_closure_and_nothing_else_is_heard() {
    println!("before the call");
    let job = Ranks::new(3).env("WORD", "hello").capture(|| {
        println!("{} from {}", env::var("WORD").unwrap(), rank());
    });
    assert!(job.success(), "{job:?}");
    assert_eq!(sorted_lines(&job.stdout), ["hello from 0", "hello from 1", "hello from 2"]);
    assert_eq!(job.stderr, "");
}

#[test]
fn later_jobs_see_the_results_of_earlier_calls() {
    let launcher = once(|| process::id().to_string());
    for count in 1..=3 {
        let job = Ranks::new(count).capture(|| {
            assert_ne!(launcher, process::id().to_string());
            println!("{count} {launcher}");
        });
        assert_eq!(job.stdout, format!("{count} {launcher}\n").repeat(count));
        let job = Ranks::new(1).capture(|| process::exit(count as i32));
        assert_eq!(job.status, count as i32);
    }
}

#[test]
fn a_panic_ends_the_job_and_is_reported() {
    let job = Ranks::new(3).capture(|| {
        assert_ne!(rank(), 1, "on purpose");
        thread::sleep(Duration::from_secs(100));
    });
    assert_eq!(job.status, 101);
    assert!(job.stderr.contains("on purpose"), "{job:?}");
    assert!(job.stderr.ends_with("rank 1 of 3 exited with status 101\n"), "{job:?}");
}

#[test]
#[should_panic(expected = "rank 0 of 1 was killed by signal 6, SIGABRT")]
fn run_fails_the_test_when_the_job_fails() {
    Ranks::new(1).run(|| process::abort());
}

#[test]
fn a_rank_that_never_reaches_its_call_fails_the_job() {
    if env::var_os("LEAVE_EARLY").is_some() {
        return;
    }
    let job = Ranks::new(1).env("LEAVE_EARLY", "1").capture(|| {});
    assert_eq!(job.failure.unwrap(), "rank 0 ended before the call that started it");
}

#[test]
fn a_job_past_its_time_limit_is_ended() {
    let ranks = Ranks::new(2).timeout(Duration::from_millis(100));
    let job = ranks.capture(|| thread::sleep(Duration::from_secs(100)));
    assert_eq!((job.status, job.stderr.as_str()), (124, "the job timed out after 0.1 s\n"));
}

#[test]
fn impossible_sizes_are_refused() {
    assert_eq!(Ranks::new(0).capture(|| {}).failure.unwrap(), "a program needs at least 1 rank");
    assert!(Ranks::new(usize::MAX).capture(|| {}).stderr.contains("4096"));
}
