//! `transom status`, `--trace`, and the reactions to a deadlock.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use transom_tests::{Finished, installed};

use crate::support::{STUCK, TWO_HOSTS};

fn spawn(command: &mut Command) -> Child {
    let piped = Stdio::piped;
    command.stdin(piped()).stdout(piped()).stderr(piped()).spawn().expect("a job")
}

fn first_line(output: impl std::io::Read) -> String {
    BufReader::new(output).lines().next().expect("a line").expect("text")
}

/// Asks until the answer holds `phrase`. The job's own time limit ends a search in vain.
fn status_with(pid: impl ToString, phrase: &str) -> String {
    loop {
        let status =
            Finished::of(installed("transom").args(["status", &pid.to_string()])).expect_success();
        if status.contains(phrase) {
            return status;
        }
    }
}

#[test]
fn status_shows_each_rank_and_leaves_the_job_running() {
    let mut job = spawn(&mut STUCK.command(&[], 2, "await_input", "right"));
    let rank = first_line(job.stdout.as_mut().unwrap());
    status_with(&rank, "sleeping in a system call; last seen in MPI_");
    let status = status_with(job.id(), "): in MPI_Recv for ");
    assert!(status.starts_with("rank 0 (pid "), "{status}");
    assert!(status.contains("waiting for rank 0 to send a message with tag 9"), "{status}");
    job.stdin.take().unwrap().write_all(b"\n").unwrap();
    let ended = Finished::from(job.wait_with_output().unwrap());
    assert_eq!((ended.status, ended.stderr.as_str()), (0, ""));
}

#[test]
fn status_covers_all_hosts() {
    let mut job = spawn(&mut STUCK.command(&TWO_HOSTS, 2, "await_input", "right"));
    first_line(job.stdout.as_mut().unwrap());
    let status = status_with(job.id(), "): in MPI_Recv for ");
    assert!(status.starts_with("rank 0 (pid ") && status.contains("\nrank 1 (pid "), "{status}");
    job.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(job.wait().unwrap().success());
}

#[test]
fn a_trace_across_hosts_has_an_arrow_for_each_message() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("trace.json");
    let ended = STUCK.run(
        &[&TWO_HOSTS[..], &["--trace", path.to_str().unwrap()]].concat(),
        2,
        "profiled",
        "right",
    );
    assert!(ended.status == 0 && ended.stderr.contains("  rank 1  "), "{ended:?}");
    let trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let ends = |phase: &str| {
        Vec::from_iter(
            trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == phase),
        )
    };
    let (sends, receives) = (ends("s"), ends("f"));
    assert_eq!((sends.len(), receives.len()), (3, 3));
    let time = |event: &Value| event["ts"].as_f64().unwrap();
    for (number, (send, receive)) in sends.iter().zip(&receives).enumerate() {
        assert!(send["id"] == receive["id"] && send["pid"] == 2 && receive["pid"] == 1);
        // On one clock, a message arrives after the one before it has left.
        assert!(
            number == 0
                || (send["id"] != sends[0]["id"] && time(receive) > time(sends[number - 1]))
        );
    }
}

#[test]
fn a_profile_names_the_line_the_late_rank_and_the_cure() {
    for hosts in [&[][..], &TWO_HOSTS] {
        let ended = STUCK.run(&[hosts, &["--profile"]].concat(), 2, "profiled", "right");
        let phrases = [
            "s  MPI_Recv at @late\n",
            "s  for rank 1: rank 0 for",
            "3 messages             6000 bytes",
            "in 400 independent call(s)",
            "make fewer and larger calls",
        ];
        STUCK.expect_phrases(&ended.stderr, &phrases);
        assert!(ended.status == 0 && ended.stderr.lines().count() <= 50, "{ended:?}");
    }
}

#[test]
fn status_refuses_what_is_no_job() {
    let mut other = spawn(&mut Command::new("cat"));
    let ended = Finished::of(installed("transom").args(["status", &other.id().to_string()]));
    other.wait().unwrap();
    assert!(
        ended.status == 1 && ended.stderr.contains("neither a launcher nor a rank"),
        "{ended:?}"
    );
}

#[test]
fn a_stopped_rank_puts_the_report_off_until_it_goes_on() {
    let ended = STUCK.run(&["--timeout", "2"], 2, "stopped", "wrong");
    assert!(ended.status == 124 && !ended.stderr.contains("deadlock"), "{ended:?}");

    let mut job = spawn(&mut STUCK.command(&[], 2, "stopped", "wrong"));
    let rank = first_line(job.stdout.as_mut().unwrap());
    status_with(job.id(), &format!("rank 0 (pid {rank}): stopped"));
    kill(Pid::from_raw(rank.parse().unwrap()), Signal::SIGCONT).unwrap();
    let ended = Finished::from(job.wait_with_output().unwrap());
    assert!(ended.status == 1 && ended.stderr.contains("deadlock"), "{ended:?}");
}

#[test]
fn warn_reports_and_leaves_the_job_for_a_debugger() {
    let mut job = spawn(STUCK.command(&[], 2, "ring", "wrong").env("TRANSOM_DEADLOCK", "warn"));
    assert!(first_line(job.stderr.as_mut().unwrap()).starts_with("deadlock"));
    status_with(job.id(), "in MPI_Recv");
    kill(Pid::from_raw(job.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(job.wait().unwrap().code(), Some(128 + Signal::SIGTERM as i32));
}

#[test]
fn off_says_nothing() {
    let ended = STUCK.run(&["--timeout", "2", "-x", "TRANSOM_DEADLOCK=off"], 2, "ring", "wrong");
    assert!(ended.status == 124 && !ended.stderr.contains("deadlock"), "{ended:?}");
}

/// The launcher's standard error, and the events of one rank.
fn trace(case: &str, twin: &str, rank: usize) -> (String, Vec<Value>) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("trace.json");
    let stderr = STUCK.run(&["--trace", path.to_str().unwrap()], 3, case, twin).stderr;
    let trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let all = trace["traceEvents"].as_array().unwrap();
    let label = all.iter().find(|event| event["args"]["name"] == format!("rank {rank}")).unwrap();
    let events = all.iter().filter(|event| event["ph"] == "X" && event["pid"] == label["pid"]);
    (stderr, events.cloned().collect())
}

#[test]
fn a_trace_has_every_call_in_order() {
    let (summary, events) = trace("late_for_barrier", "right", 2);
    let names: Vec<_> = events.iter().map(|event| event["name"].as_str().unwrap()).collect();
    let start = ["MPI_Init", "MPI_Comm_rank", "MPI_Comm_size"];
    let end = ["MPI_Recv", "MPI_Barrier", "MPI_Finalize"];
    assert_eq!(names, [&start[..], &["MPI_Barrier"; 20], &end].concat());
    let time = |event: &Value, key: &str| (event[key].as_f64().unwrap() * 1000.0).round() as u64;
    assert!(
        events.windows(2).all(|it| time(&it[0], "ts") + time(&it[0], "dur") <= time(&it[1], "ts"))
    );
    let calls = |row: &str| {
        let line = summary.lines().find_map(|line| line.trim().strip_prefix(row));
        line.and_then(|rest| rest.split_whitespace().next())
    };
    assert_eq!(
        [calls("MPI_Barrier"), calls("rank 1"), calls("rank 2")],
        ["63", "25", "26"].map(Some)
    );
}

#[test]
fn a_trace_of_a_deadlock_shows_the_calls_that_never_returned() {
    let (stderr, events) = trace("ring", "wrong", 1);
    let last = events.last().unwrap();
    assert!(last["name"] == "MPI_Recv" && last["args"]["returned"] == false, "{last}");
    assert!(stderr.contains("time in MPI") && stderr.contains("deadlock"), "{stderr}");
}

#[test]
fn a_trace_that_cannot_be_written_is_an_error() {
    let ended = STUCK.run(&["--trace", "missing/trace.json"], 2, "other_tag", "right");
    assert!(ended.status == 1 && ended.stdout.is_empty(), "{ended:?}");
    assert!(ended.stderr.contains("cannot write the trace to missing/trace.json"), "{ended:?}");
    let ended = STUCK.run(&["--trace", "/dev/full"], 2, "ring", "right");
    assert!(ended.status == 1 && ended.stderr.contains("No space left"), "{ended:?}");
}
