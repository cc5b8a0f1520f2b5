//! `mpiexec` in a scheduler's allocation, and the options that place ranks on hosts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use transom_tests::{Finished, installed};

use crate::sorted_lines;

/// Runs the command with the host's name as Slurm would give it.
const SRUN: &str = r#"#!/bin/sh
while [ "$1" != --nodelist ]; do shift; done
export SLURMD_NODENAME="$2" SLURM_STEP_ID=0; shift 2; exec "$@"
"#;

/// The last character of each rank's host.
fn places(mpiexec: &mut Command, options: &str) -> String {
    mpiexec.args(options.split_whitespace()).args(["--report-bindings", "true"]);
    let job = Finished::of(mpiexec);
    assert_eq!(job.status, 0, "{job:?}");
    let mut lines: Vec<_> = job.stderr.lines().map(|it| it.split_once("] ").unwrap()).collect();
    lines.sort_by_key(|(_, rank)| *rank);
    lines.iter().map(|(host, _)| &host[host.len() - 1..]).collect()
}

#[test]
fn slurm_gives_the_hosts_and_starts_the_ranks() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("srun"), SRUN).unwrap();
    fs::set_permissions(folder.path().join("srun"), fs::Permissions::from_mode(0o755)).unwrap();
    let mpiexec = || {
        let mut mpiexec = installed("mpiexec");
        mpiexec.env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()));
        mpiexec.env("SLURM_JOB_NODELIST", "127.0.0.[2-3,5]").env("SLURM_TASKS_PER_NODE", "2(x2),1");
        mpiexec
    };
    assert_eq!(places(&mut mpiexec(), ""), "22335");
    assert_eq!(places(&mut mpiexec(), "-n 4 --map-by node"), "2352");
    assert_eq!(places(&mut mpiexec(), "-ppn 1"), "235");
    let names = sorted_lines(mpiexec().args(["-ppn", "1", "sh", "-c", "echo $SLURMD_NODENAME"]));
    assert_eq!(names, ["127.0.0.2", "127.0.0.3", "127.0.0.5"]);
    let in_a_task =
        sorted_lines(mpiexec().env("SLURM_STEP_ID", "0").args(["printenv", "TRANSOM_SIZE"]));
    assert_eq!(in_a_task, ["1"]);
    let job = Finished::of(mpiexec().env("SLURM_TASKS_PER_NODE", "2").arg("true"));
    assert!(job.status == 2 && job.stderr.contains("does not fit the hosts"), "{job:?}");
}

#[test]
fn pbs_and_lsf_give_the_hosts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "127.0.0.2\n127.0.0.3\n127.0.0.2\n").unwrap();
    assert_eq!(places(installed("mpiexec").env("PBS_NODEFILE", file.path()), ""), "223");
    let lsf = |list| {
        installed("mpiexec")
            .env("LSB_MCPU_HOSTS", list)
            .args(["-usize", "system"])
            .args(["printenv", "MPIEXEC_UNIVERSE_SIZE"])
            .output()
            .unwrap()
    };
    assert_eq!(Finished::from(lsf("127.0.0.2 1 127.0.0.3 2 ")).expect_success(), "3\n".repeat(3));
    assert!(Finished::from(lsf("127.0.0.2")).stderr.contains("in the allocation of LSF"));
}

#[test]
fn ranks_are_numbered_apart_from_their_mapping() {
    let hosts = "-hosts 127.0.0.2:3,127.0.0.3:3";
    for (options, expected) in [
        ("-n 4", "2223"),
        ("-n 4 --rank-by node", "2322"),
        ("-n 4 --map-by node --rank-by slot", "2233"),
        ("--map-by ppr:2:node --rank-by node", "2323"),
    ] {
        assert_eq!(places(&mut installed("mpiexec"), &format!("{hosts} {options}")), expected);
    }
    let options = format!("{hosts} -n 7 --map-by slot:NOOVERSUBSCRIBE true");
    let job = Finished::of(installed("mpiexec").args(options.split(' ')));
    assert!(job.status == 2 && job.stderr.contains("no host has room for rank 6"), "{job:?}");
}
