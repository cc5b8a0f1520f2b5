//! The C interface, through every ABI.

use std::collections::BTreeSet;
use std::process::Command;

use transom_tests::{Abi, CProgram, Finished, prefix, run_on_every_abi};

#[test]
fn messages() {
    run_on_every_abi("abi_messages", &[1, 3]);
}

#[test]
fn datatypes() {
    run_on_every_abi("abi_datatypes", &[1]);
}

#[test]
fn requests() {
    run_on_every_abi("abi_requests", &[1]);
}

#[test]
fn attributes_names_and_info() {
    run_on_every_abi("abi_attributes", &[2]);
}

#[test]
fn handles_and_statuses_convert_to_fortran() {
    run_on_every_abi("abi_conversions", &[1]);
}

#[test]
fn errors_are_returned() {
    run_on_every_abi("abi_errors", &[1]);
}

#[test]
fn sessions_and_tools() {
    run_on_every_abi("abi_sessions", &[1, 3]);
}

#[test]
fn threads() {
    run_on_every_abi("abi_threads", &[2]);
}

#[test]
fn a_profiler_sees_each_call_once() {
    run_on_every_abi("abi_profiling", &[2]);
}

#[test]
fn a_fatal_error_names_the_rank_the_call_and_the_value() {
    let reports = [
        ("early", "MPI_Comm_rank failed with MPI_ERR_OTHER\n  MPI is not initialised"),
        ("running", "rank 1 of 2: MPI_Send failed with MPI_ERR_RANK\n  rank 5 is not in"),
        ("late", "MPI_Comm_rank failed with MPI_ERR_OTHER\n  MPI_Finalize has been called"),
    ];
    for abi in Abi::EVERY {
        let program = CProgram::build("abi_errors", abi);
        for (when, report) in reports {
            let job = Finished::of(program.command(2).arg(when));
            assert!(job.status != 0 && job.stderr.contains(report), "{when}: {job:?}");
        }
    }
}

#[test]
fn each_library_exports_what_its_header_declares() {
    // Notified operations, and ULFM.
    const EXTENSIONS: usize = 21 + 10;
    let faces = [
        ("include/mpi.h", "lib/libmpi_abi.so.1", 665 + EXTENSIONS),
        ("include/mpich/mpi.h", "lib/mpich/libmpi.so.12", 709 + EXTENSIONS),
        ("include/openmpi/mpi.h", "lib/openmpi/libmpi.so.40", 704 + EXTENSIONS),
    ];
    let is_c_function = |name: &&str| {
        (name.contains("MPI_") || name.contains("MPIX_")) && name.contains(char::is_lowercase)
    };
    for (header, library, count) in faces {
        let header = std::fs::read_to_string(prefix().join(header)).unwrap();
        let declared: BTreeSet<_> = header
            .lines()
            .filter(|line| line.ends_with(");") && !line.starts_with(['#', ' ', 't']))
            .filter_map(|line| line.split([' ', '(']).nth(1))
            .filter(is_c_function)
            .collect();
        let symbols = Finished::of(
            Command::new("nm").args(["-D", "--defined-only"]).arg(prefix().join(library)),
        )
        .expect_success();
        let exported: BTreeSet<_> = symbols
            .lines()
            .filter_map(|line| Some(line.split_once(" T ")?.1))
            .filter(is_c_function)
            // Open MPI 4.1's names for the persistent collectives.
            .filter(|name| !(name.contains("MPIX_") && name.ends_with("_init")))
            .collect();
        assert_eq!(declared, exported);
        assert_eq!(exported.len(), 2 * count);
    }
}
