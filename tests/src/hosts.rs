//! Tests whose ranks run on several hosts, all of them names of this machine.

use std::path::{Path, PathBuf};
use std::{env, thread};

use transom_comm::Communicator;

use crate::{Finished, installed};

/// Two hosts with two slots and one with one: five ranks fill them unevenly, and a sixth wraps.
pub const HOSTS: &str = "127.0.0.2:2,127.0.0.3:2,127.0.0.4";

const FOLDER_VARIABLE: &str = "TRANSOM_TEST_FOLDER";

/// Runs the calling test as a job on [`HOSTS`], in which `body` gets an empty folder.
pub fn across_hosts(ranks: usize, body: impl FnOnce(&Communicator, &Path)) {
    across_hosts_with(ranks, |_| Vec::new(), body);
}

/// The same, with variables for the ranks alone, as `NAME=VALUE`, that may depend on the folder.
pub fn across_hosts_with(
    ranks: usize,
    variables: impl FnOnce(&Path) -> Vec<String>,
    body: impl FnOnce(&Communicator, &Path),
) {
    if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
        transom_comm::init().expect("the job");
        body(&transom_comm::world(), &PathBuf::from(folder));
        return transom_comm::finalize().expect("the job's end");
    }
    let (folder, test) = (tempfile::tempdir().expect("a folder"), thread::current());
    let mut mpiexec = installed("mpiexec");
    mpiexec.env(FOLDER_VARIABLE, folder.path()).args(["-hosts", HOSTS, "-n", &ranks.to_string()]);
    mpiexec.arg("env").args(variables(folder.path()));
    mpiexec.arg(env::current_exe().expect("the test program")).args(test.name());
    let output = Finished::of(mpiexec.args(["--exact", "--nocapture"])).expect_success();
    assert_eq!(output.matches("1 passed").count(), ranks, "{output}");
}
