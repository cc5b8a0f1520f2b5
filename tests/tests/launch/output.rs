//! Standard input, output and error.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;

use transom_tests::Finished;

use crate::support::{Running, eventually, mpiexec, shells, sorted_lines, state_of};

#[test]
fn lines_written_in_pieces_stay_whole() {
    let script = "for i in 1 2 3; do printf $PMI_RANK; sleep 0.1; printf $PMI_RANK; sleep 0.0$PMI_RANK; echo; done";
    let output = Finished::of(&mut shells("-n 4", script)).expect_success();
    assert_eq!(sorted_lines(&output), ["00", "11", "22", "33"].map(|line| [line; 3]).concat());
}

#[test]
fn floods_and_long_lines_arrive_whole_and_in_order() {
    let script =
        "seq -f \"$PMI_RANK %g\" 50000; head -c 1000000 /dev/zero | tr '\\0' $PMI_RANK; echo";
    let output = Finished::of(&mut shells("-n 4", script)).expect_success();
    for rank in ["0", "1", "2", "3"] {
        let own = output.lines().filter(|line| line.starts_with(rank));
        let expected = (1..=50000).map(|index| format!("{rank} {index}"));
        assert!(own.eq(expected.chain([rank.repeat(1000000)])), "rank {rank}");
    }
}

#[test]
fn one_ranks_bytes_pass_unchanged_however_long_the_line() {
    let output = mpiexec("head -c 10000000 /dev/zero").output().unwrap().stdout;
    assert!(output == vec![0; 10000000]);
}

#[test]
fn labels_mark_each_line_and_unfinished_lines_stay_apart() {
    let job = Finished::of(&mut shells("-l -n 2", "printf 'a\\nb'; echo c >&2"));
    assert_eq!(sorted_lines(&job.stdout), ["[0] a", "[0] b", "[1] a", "[1] b"]);
    assert_eq!(sorted_lines(&job.stderr), ["[0] c", "[1] c"]);
}

#[test]
fn only_rank_0_reads_the_input_and_its_prompt_shows() {
    let script = "[ $PMI_RANK = 0 ] && printf 'n? '; read n; echo \"$PMI_RANK got $n\" >&2";
    let mut job = Running::start(shells("-n 3", script).stdin(Stdio::piped()));
    let mut prompt = [0; 3];
    job.stdout.as_mut().unwrap().read_exact(&mut prompt).unwrap();
    assert_eq!(&prompt, b"n? ");
    job.launcher().stdin.take().unwrap().write_all(b"42\n").unwrap();
    assert_eq!(sorted_lines(&job.finish().stderr), ["0 got 42", "1 got ", "2 got "]);
}

#[test]
fn the_input_can_be_withheld() {
    let input = || File::open("/proc/self/status").unwrap();
    assert_ne!(Finished::of(mpiexec("cat").stdin(input())).expect_success(), "");
    assert_eq!(Finished::of(mpiexec("--stdin none cat").stdin(input())).expect_success(), "");
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    let mut job = Running::start(&mut mpiexec("-n 2 yes"));
    job.lines(1);
    job.stdout = None;
    assert_eq!(job.finish().status, 128 + 13);
}

#[test]
fn a_reader_that_stalls_does_not_keep_a_failed_job_alive() {
    let script = "[ $PMI_RANK = 0 ] && { echo $$; exec yes; }; sleep 0.5; exit 7";
    let mut job = Running::start(&mut shells("-n 2", script));
    let writer = job.lines(1).remove(0);
    eventually("the writer is ended", || state_of(&writer).is_none());
    assert_eq!(job.finish().status, 7);
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let job = Finished::of(mpiexec("echo lost").stdout(full));
    assert_eq!(job.status, 1);
    assert!(job.stderr.contains("cannot write the job's output: No space left"), "{job:?}");
}
