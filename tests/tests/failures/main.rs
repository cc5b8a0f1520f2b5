//! Calls to the system that fail, limits on resources, and peers that are not there.

mod absent_peers;
mod limits;
mod restarts;
mod sweep;
mod ulfm;

use std::process::Command;

use transom_tests::{CProgram, installed};

const ONE_HOST: &str = "localhost";
const TWO_HOSTS: &str = "127.0.0.2,127.0.0.3";

fn mpiexec_on(hosts: &str, program: &CProgram) -> Command {
    let mut mpiexec = installed("mpiexec");
    mpiexec.current_dir(program.folder()).args(["-hosts", hosts]);
    mpiexec
}
