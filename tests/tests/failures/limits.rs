//! Windows under `ulimit -v` and `ulimit -f`.

use std::os::unix::process::CommandExt;

use nix::sys::resource::{Resource, setrlimit};
use transom_tests::{Abi, CProgram, Finished};

#[test]
fn a_limit_on_address_space_counts_only_a_ranks_own_part() {
    let program = CProgram::build("rma_limits", Abi::Standard);
    for single_copy in ["0", "1"] {
        let mut mpiexec = program.command(3);
        Finished::of(mpiexec.arg("address").env("TRANSOM_SINGLE_COPY", single_copy))
            .expect_success();
    }
}

#[test]
fn a_limit_on_file_size_does_not_limit_memory() {
    let program = CProgram::build("rma_limits", Abi::Standard);
    let mut mpiexec = program.command(3);
    // SAFETY: `setrlimit` is a plain system call, which a child may make before `exec`.
    unsafe { mpiexec.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_FSIZE, 128 << 20, 128 << 20)?)) };
    Finished::of(mpiexec.arg("file")).expect_success();
}
