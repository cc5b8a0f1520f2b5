//! C programs.

use transom_tests::{Abi, CProgram, Finished, installed, run_on_both_abis};

use crate::support::has_ring;

#[test]
fn through_c() {
    run_on_both_abis("files", &[1, 3]);
}

#[test]
fn a_rank_that_lacks_memory_or_a_thread_leaves_no_other_waiting() {
    let program = CProgram::build("io_limits", Abi::Standard);
    for hosts in [&[][..], &["-hosts", "127.0.0.2,127.0.0.3"]] {
        let mut mpiexec = installed("mpiexec");
        mpiexec.current_dir(program.folder()).args(hosts).args(["-n", "2"]).arg(program.path());
        let finished = Finished::of(&mut mpiexec);
        assert!(finished.stderr.contains("file calls will block"), "{finished:?}");
        finished.expect_success();
    }
}

#[test]
fn a_forked_child_exits_without_touching_the_ring() {
    if has_ring() {
        let program = CProgram::build("io_fork", Abi::Standard);
        Finished::of(program.command(1).env("TRANSOM_IO", "uring")).expect_success();
    }
}

#[test]
fn only_hdf5_gets_the_full_count_for_a_short_read() {
    let build = |flags: &[&str]| CProgram::build_with("io_hdf5", Abi::Mpich, flags);
    let library = build(&["-DLIBRARY", "-DSYMBOL", "-shared", "-fPIC"]);
    let program = build(&["-ldl"]);
    assert_eq!(Finished::of(program.command(1).arg(library.path())).expect_success(), "3 5");
    for mark in ["-DSYMBOL", "-DNAME"] {
        assert_eq!(build(&[mark, "-s", "-ldl"]).run(1), "5", "{mark}");
    }
}
