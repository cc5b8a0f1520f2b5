//! The C interface to these chapters, and the C examples.

use transom_tests::{Abi, CProgram, Finished, run_on_both_abis};

fn example(name: &str) -> CProgram {
    CProgram::build(&format!("../../examples/c/{name}"), Abi::Standard)
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort();
    lines
}

#[test]
fn collectives_in_every_form() {
    run_on_both_abis("coll_forms", &[1, 2, 5]);
}

#[test]
fn the_short_way_agrees_with_the_general_one() {
    run_on_both_abis("coll_short", &[2, 3, 5, 7, 8, 9]);
}

#[test]
fn many_pending_calls_finish_in_any_order() {
    run_on_both_abis("coll_pending", &[2, 3, 9]);
}

#[test]
fn groups_constructors_and_topologies() {
    run_on_both_abis("coll_communicators", &[4]);
}

#[test]
fn a_mismatch_ends_the_job_with_both_calls_named() {
    let job = Finished::of(&mut CProgram::build("coll_mismatch", Abi::Standard).command(6));
    assert_ne!(job.status, 0);
    for words in ["MPI_Bcast with root 3", "MPI_Allreduce of MPI_SUM"] {
        assert!(job.stderr.contains(words), "{}", job.stderr);
    }
}

#[test]
fn hello() {
    let output = example("hello").run(3);
    let lines = sorted_lines(&output);
    let greetings = lines.iter().map(|line| line.split(" on ").next().unwrap());
    assert!(greetings.eq((0..3).map(|rank| format!("Hello from rank {rank} of 3"))), "{output}");
}

#[test]
fn ring() {
    let ring = example("ring");
    assert_eq!(ring.run(1), "The token came back from 1 ranks as 0\n");
    assert_eq!(ring.run(6), "The token came back from 6 ranks as 15\n");
}

#[test]
fn split() {
    let expected = ["The even ranks add up to 6", "The odd ranks add up to 4"];
    assert_eq!(sorted_lines(&example("split").run(5)), expected);
}

#[test]
fn pi() {
    let pi = example("pi");
    assert_eq!(pi.run(3), "pi is about 3.1415926536\n");
    assert_eq!(Finished::of(pi.command(3).arg("1")).expect_success(), "pi is about 3.2000000000\n");
    assert!(Finished::of(pi.command(2).arg("many")).stderr.contains("not 'many'"));
}

#[test]
fn jacobi_is_the_same_on_any_grid() {
    let jacobi = example("jacobi");
    let serial = jacobi.run(1);
    assert!(serial.ends_with("the centre is at 25.00 degrees\n"), "{serial}");
    assert_eq!(jacobi.run(6), serial);
}

#[test]
fn data_server() {
    let expected = "4 workers got the Laplacian right in 45000 of 45000 cells\n";
    assert_eq!(example("data_server").run(5), expected);
}
