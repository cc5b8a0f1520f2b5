//! Jobs on several hosts, under a scheduler, and with dynamic processes. All hosts are loopback.

mod allocations;
mod dynamic;
mod encryption;
mod faults;
mod launching;
mod libfabric;
mod pmix;
mod scale;
mod scheduler;

use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, HOSTS, installed};

fn spread(program: &CProgram, ranks: usize) -> Command {
    let mut mpiexec = installed("mpiexec");
    mpiexec.current_dir(program.folder()).args(["-hosts", HOSTS, "-n", &ranks.to_string()]);
    mpiexec.arg(program.path());
    mpiexec
}

fn behaviour() -> CProgram {
    CProgram::build("cluster_behaviour", Abi::Standard)
}

fn sorted_lines(command: &mut Command) -> Vec<String> {
    let mut lines: Vec<_> =
        Finished::of(command).expect_success().lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn messages_collectives_windows_and_files() {
    let communicators = CProgram::build("coll_communicators", Abi::Mpich);
    Finished::of(spread(&communicators, 4).arg("two-hosts")).expect_success();
    for (name, ranks) in [("abi_messages", 3), ("coll_forms", 5), ("files", 3)] {
        Finished::of(&mut spread(&CProgram::build(name, Abi::Mpich), ranks)).expect_success();
    }
    Finished::of(spread(&behaviour(), 5).arg("windows")).expect_success();
}

#[test]
fn hosts_are_told_apart() {
    let places = ["0 of 3", "1 of 3", "0 of 2", "1 of 2", "0 of 1", "2 of 3"];
    let expected: Vec<_> =
        (0..).zip(places).map(|(rank, it)| format!("rank {rank} is {it}")).collect();
    assert_eq!(sorted_lines(spread(&behaviour(), 6).arg("hosts")), expected);
}

#[test]
fn ranks_that_call_each_other_at_once_keep_one_connection() {
    let program = behaviour();
    (0..5).for_each(|_| drop(Finished::of(spread(&program, 5).arg("pairs")).expect_success()));
}

#[test]
fn a_burst_of_nonblocking_sends_needs_no_further_call() {
    Finished::of(spread(&behaviour(), 3).arg("burst")).expect_success();
}

#[test]
fn sums_have_the_same_bits_wherever_ranks_run() {
    let program = behaviour();
    let on_one_host = sorted_lines(program.command(6).arg("sum"));
    assert_eq!(sorted_lines(spread(&program, 6).arg("sum")), on_one_host);
}

#[test]
fn heat_gives_the_same_file() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["localhost", HOSTS].map(|hosts| {
        let mut mpiexec = installed("mpiexec");
        mpiexec.current_dir(&folder).args(["-hosts", hosts, "-n", "5"]);
        mpiexec.arg(installed("transom").get_program()).args(["heat", "--size", "40,24,25"]);
        Finished::of(mpiexec.args(["--steps", "4", "--output", "out.npy"])).expect_success();
        std::fs::read(folder.path().join("out.npy")).unwrap()
    });
    assert!(files[0] == files[1]);
}
