//! The C programs, for both ABIs.

use transom_tests::{Abi, CProgram, Finished};

use crate::SINGLE_COPY;

fn run(program: &CProgram, ranks: usize, single_copy: &str, arguments: &[&str]) {
    Finished::of(program.command(ranks).args(arguments).env("TRANSOM_SINGLE_COPY", single_copy))
        .expect_success();
}

fn run_every_way(name: &str, rank_counts: &[usize]) {
    for abi in Abi::ALL {
        let program = CProgram::build(name, abi);
        for (&ranks, single_copy) in
            rank_counts.iter().flat_map(|ranks| SINGLE_COPY.map(|on| (ranks, on)))
        {
            println!("{name} on {ranks} ranks, {abi:?} ABI, single copy {single_copy}");
            run(&program, ranks, single_copy, &[]);
        }
    }
}

#[test]
fn operations() {
    run_every_way("rma_operations", &[1, 3]);
}

#[test]
fn windows() {
    run_every_way("rma_windows", &[1, 3]);
}

#[test]
fn notifications() {
    run_every_way("rma_notify", &[1, 3]);
    let program = CProgram::build("rma_notify", Abi::Standard);
    program.run_across_hosts(3);
}

#[test]
fn misuse() {
    run_every_way("rma_misuse", &[2]);
}

#[test]
fn more_than_two_gibibytes() {
    let program = CProgram::build("rma_large", Abi::Standard);
    run(&program, 2, "1", &["allocated"]);
    SINGLE_COPY.into_iter().for_each(|single_copy| run(&program, 2, single_copy, &["private"]));
}
