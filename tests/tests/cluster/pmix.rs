//! Start-up through PMIx, against its real server library.

use std::fs;
use std::process::Command;

use transom_tests::{Abi, CProgram, Finished};

use crate::{behaviour, sorted_lines};

fn server() -> CProgram {
    let flags = Finished::of(Command::new("pkg-config").args(["--cflags", "--libs", "pmix"]));
    CProgram::build_with("pmix_server", Abi::Standard, flags.expect_success().split_whitespace())
}

fn step(server: &CProgram, mapping: &str, program: &CProgram, argument: &str) -> Command {
    let mut command = Command::new(server.path());
    command.current_dir(program.folder()).env_remove("LD_LIBRARY_PATH");
    command.envs([("TRANSOM_INTERFACE", "lo"), ("PMIX_MCA_ptl_base_if_include", "lo")]);
    // The server would have hwloc look for displays and graphics cards.
    command.env("HWLOC_PLUGINS_PATH", "/nowhere");
    command.args(["3", mapping]).arg(program.path()).arg(argument);
    command
}

#[test]
fn ranks_find_each_other_and_end_in_good_order() {
    let (server, program) = (server(), behaviour());
    for (mapping, places) in
        [("", ["0 of 3", "1 of 3", "2 of 3"]), ("(vector,(0,2,1))", ["0 of 2", "0 of 1", "1 of 2"])]
    {
        let lines = (0..).zip(places).map(|(rank, place)| format!("rank {rank} is {place}"));
        let expected: Vec<_> = ["3 finalized".into()].into_iter().chain(lines).collect();
        assert_eq!(sorted_lines(&mut step(&server, mapping, &program, "hosts")), expected);
    }
    let job = Finished::of(&mut step(&server, "(vector,(0,2,1))", &program, "die"));
    assert!(job.stderr.contains("lost rank") && job.stderr.contains("aborted with"), "{job:?}");

    let later = sorted_lines(&mut step(&server, "(vector,(0,3,1))", &program, "later"));
    assert_eq!(later[1..], ["rank 2 hears from rank 1"]);
    let joining = CProgram::build("launch_joining", Abi::Standard);
    let children = sorted_lines(&mut step(&server, "", &joining, "child"));
    assert_eq!(children[1..], ["rank 0 of 1"; 3]);
}

#[test]
fn a_missing_server_or_library_is_named() {
    let program = behaviour();
    let mut rank = Command::new(program.path());
    rank.envs([("PMIX_NAMESPACE", "gone"), ("PMIX_RANK", "0"), ("HWLOC_PLUGINS_PATH", "/nowhere")])
        .arg("hosts");
    fs::write(program.folder().join("libpmix.so.2"), "").unwrap();
    for (folder, cause) in
        [("/nowhere".as_ref(), "PMIx_Init has failed"), (program.folder(), "cannot load")]
    {
        let job = Finished::of(rank.env("LD_LIBRARY_PATH", folder));
        assert!(job.status != 0 && job.stdout.is_empty(), "{job:?}");
        assert!(job.stderr.contains(cause) && job.stderr.contains("--mpi=pmi2"), "{job:?}");
    }
}
