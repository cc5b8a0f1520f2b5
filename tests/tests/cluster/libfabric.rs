//! Hosts joined by libfabric's `tcp` provider on loopback, as it is and in the modes of hardware.

use std::fs;
use std::path::Path;
use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, installed, strict_fabric};

use crate::{behaviour, sorted_lines, spread};

const LOOPBACK: [(&str, &str); 2] = [("FI_PROVIDER", "tcp,ofi_rxm"), ("FI_TCP_IFACE", "lo")];

pub fn on_libfabric(mut command: Command) -> Command {
    command.envs(LOOPBACK).env("TRANSOM_NETWORK", "libfabric");
    command
}

fn pair(program: &CProgram) -> Command {
    let mut mpiexec = installed("mpiexec");
    mpiexec.current_dir(program.folder()).args(["-hosts", "127.0.0.2,127.0.0.3"]);
    mpiexec.arg(program.path());
    mpiexec
}

/// Nothing asks for libfabric, which is taken because it seems to have hardware.
fn posing_as(provider: &str, library: &Path, mut command: Command) -> Command {
    command.envs(LOOPBACK).env("FI_PROVIDER", provider).env("LD_LIBRARY_PATH", library);
    command
}

#[test]
fn messages_collectives_windows_and_files() {
    for (name, ranks) in [("abi_messages", 3), ("coll_forms", 5), ("files", 3)] {
        let program = CProgram::build(name, Abi::Mpich);
        Finished::of(&mut on_libfabric(spread(&program, ranks))).expect_success();
    }
    let program = behaviour();
    for part in ["windows", "burst"] {
        Finished::of(on_libfabric(spread(&program, 5)).arg(part)).expect_success();
    }
    let later = sorted_lines(on_libfabric(spread(&program, 3)).arg("later"));
    assert_eq!(later, ["rank 2 hears from rank 1"]);
}

#[test]
fn data_moves_by_rdma_in_the_modes_of_each_provider() {
    let (program, library) = (CProgram::build("cluster_rdma", Abi::Standard), strict_fabric());
    Finished::of(on_libfabric(pair(&program)).arg("registers")).expect_success();
    for (provider, pinning) in [("efa", "registers"), ("cxi", "registers"), ("verbs", "may fail")] {
        let lines = sorted_lines(posing_as(provider, library.path(), pair(&program)).arg(pinning));
        let counts = |line: &String| line.split(' ').flat_map(str::parse).collect();
        let counts: Vec<Vec<usize>> = lines.iter().map(counts).collect();
        let [reads, writes, open_regions] = [0, 1, 2].map(|at| counts[0][at] + counts[1][at]);
        // Eleven long messages, and nine puts and gets in each of two windows.
        let [least_reads, least_writes] = if pinning == "registers" { [29, 18] } else { [1, 0] };
        assert!(reads >= least_reads && writes >= least_writes, "{provider}: {lines:?}");
        assert_eq!(open_regions, 0, "{provider}");
    }
}

#[test]
fn a_hang_is_reported() {
    let job = Finished::of(on_libfabric(spread(&behaviour(), 5)).arg("hang"));
    assert!(job.status == 1 && job.stderr.contains("5 ranks wait for each other"), "{job:?}");
}

#[test]
fn what_is_missing_is_named() {
    let program = behaviour();
    fs::write(program.folder().join("libfabric.so.1"), "").unwrap();
    let folder = program.folder().to_str().unwrap();
    for (variable, value, cause) in [
        ("LD_LIBRARY_PATH", folder, "cannot use libfabric: cannot load"),
        ("FI_PROVIDER", "shm", "no provider at 127.0.0."),
        ("TRANSOM_ENCRYPT", "1", "it does not encrypt"),
    ] {
        let job = Finished::of(on_libfabric(pair(&program)).arg("hosts").env(variable, value));
        assert!(job.status != 0 && job.stderr.contains(cause), "{job:?}");
    }
    let mut mixed = on_libfabric(pair(&program));
    mixed.args(["hosts", ":", "env", "TRANSOM_NETWORK=tcp"]).arg(program.path()).arg("hosts");
    let job = Finished::of(&mut mixed);
    assert!(
        job.status != 0 && job.stderr.contains("give all hosts one TRANSOM_NETWORK"),
        "{job:?}"
    );
}

#[test]
fn the_doctor_says_what_would_be_used_and_why() {
    let library = strict_fabric();
    let doctor = || {
        let mut doctor = installed("transom");
        doctor.arg("doctor").env("TRANSOM_INTERFACE", "lo").envs(LOOPBACK);
        doctor
    };
    for (mut doctor, finding) in [
        (doctor(), "encrypted TCP: libfabric is of no use: no provider for hardware"),
        (on_libfabric(doctor()), "provider tcp;ofi_rxm on lo: TRANSOM_NETWORK asks for it"),
        (posing_as("cxi", library.path(), doctor()), "provider cxi on lo: it drives this host's"),
    ] {
        let report = Finished::of(&mut doctor).expect_success();
        assert!(report.contains(finding), "{report}");
    }
}
