//! Builds the programs of `tests/c` with `mpicc` and runs them with `mpiexec`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::hosts::HOSTS;
use crate::{Finished, installed, source_folder};

/// A binary interface of the C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// The MPI 5.0 standard ABI.
    Standard,
    /// The MPICH ABI.
    Mpich,
    /// The Open MPI ABI.
    OpenMpi,
}

impl Abi {
    /// One whose handles are words, and one whose handles are integers.
    pub const ALL: [Abi; 2] = [Abi::Standard, Abi::Mpich];
    /// For what turns on handles, constants and layouts themselves.
    pub const EVERY: [Abi; 3] = [Abi::Standard, Abi::Mpich, Abi::OpenMpi];

    /// The option that selects it for `mpicc`.
    pub fn option(self) -> &'static str {
        match self {
            Abi::Standard => "--abi=standard",
            Abi::Mpich => "--abi=mpich",
            Abi::OpenMpi => "--abi=openmpi",
        }
    }
}

/// A compiled C program, in a temporary folder that is also its working directory.
pub struct CProgram {
    folder: TempDir,
}

impl CProgram {
    /// Compiles `tests/c/NAME.c`; a name such as `../../examples/ring` reaches other folders.
    pub fn build(name: &str, abi: Abi) -> CProgram {
        CProgram::build_with(name, abi, [""; 0])
    }

    /// The same, with more arguments for the compiler.
    pub fn build_with(
        name: &str,
        abi: Abi,
        flags: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> CProgram {
        let sources = source_folder().join("tests/c");
        let program = CProgram { folder: TempDir::new().expect("a temporary folder") };
        let mut mpicc = installed("mpicc");
        mpicc.args([abi.option(), "-O1", "-g", "-Wall", "-Werror", "-pthread", "-I"]).arg(&sources);
        mpicc.arg(sources.join(format!("{name}.c"))).arg("-o").arg(program.path());
        Finished::of(mpicc.args(flags).arg("-lm")).expect_success();
        program
    }

    /// The executable.
    pub fn path(&self) -> PathBuf {
        self.folder().join("program")
    }

    /// Where it runs.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `mpiexec -n RANKS PROGRAM`, to which arguments and variables can be added.
    pub fn command(&self, ranks: usize) -> Command {
        let mut mpiexec = installed("mpiexec");
        mpiexec.current_dir(self.folder()).arg("-n").arg(ranks.to_string());
        // An emulator, for programs that `MPICH_CC` has built for another processor.
        let runner = std::env::var("TRANSOM_TEST_RUNNER").unwrap_or_default();
        mpiexec.args(runner.split_whitespace()).arg(self.path());
        mpiexec
    }

    /// Runs it, expects success and returns its standard output.
    #[track_caller]
    pub fn run(&self, ranks: usize) -> String {
        Finished::of(&mut self.command(ranks)).expect_success()
    }

    /// The same on several loopback hosts.
    #[track_caller]
    pub fn run_across_hosts(&self, ranks: usize) -> String {
        let mut mpiexec = installed("mpiexec");
        mpiexec.current_dir(self.folder()).args(["-hosts", HOSTS, "-n", &ranks.to_string()]);
        Finished::of(mpiexec.arg(self.path())).expect_success()
    }
}

/// Builds a self-checking program for both ABIs and runs it on each number of ranks.
#[track_caller]
pub fn run_on_both_abis(name: &str, rank_counts: &[usize]) {
    run_on(&Abi::ALL, name, rank_counts);
}

/// The same for all three.
#[track_caller]
pub fn run_on_every_abi(name: &str, rank_counts: &[usize]) {
    run_on(&Abi::EVERY, name, rank_counts);
}

#[track_caller]
fn run_on(abis: &[Abi], name: &str, rank_counts: &[usize]) {
    for &abi in abis {
        let program = CProgram::build(name, abi);
        for &ranks in rank_counts {
            println!("{name} on {ranks} ranks, {abi:?} ABI");
            program.run(ranks);
        }
    }
}

/// A folder with the `libfabric.so.1` of `tests/c/strict_fabric.c`.
pub fn strict_fabric() -> TempDir {
    let mut ask = Command::new("pkg-config");
    let real = Finished::of(ask.args(["--variable=libdir", "libfabric"])).expect_success();
    let (folder, mut cc) = (tempfile::tempdir().unwrap(), Command::new("cc"));
    cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-Wl,-Bsymbolic", "-o"]);
    cc.arg(folder.path().join("libfabric.so.1"))
        .arg(source_folder().join("tests/c/strict_fabric.c"));
    let real = format!("-DREAL_LIBRARY=\"{}/libfabric.so.1\"", real.trim());
    Finished::of(cc.args([&real, "-ldl"])).expect_success();
    folder
}
