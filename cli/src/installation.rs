//! Where the headers and libraries are: always relative to the running program, so that
//! an installed tree can be moved.

use std::env;
use std::path::PathBuf;

/// The binary interface that a C program is built for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Abi {
    /// The MPI 5.0 standard ABI
    #[default]
    Standard,
    /// The ABI of MPICH, which PyPI and conda-forge mostly use
    Mpich,
    /// The ABI of Open MPI, which Debian and Ubuntu mostly use
    #[value(name = "openmpi")]
    OpenMpi,
}

impl Abi {
    /// The names under which programs of this ABI ask for their libraries, the main one first.
    pub(crate) fn sonames(self) -> &'static [&'static str] {
        match self {
            Abi::Standard => &["libmpi_abi.so.1"],
            Abi::Mpich => &[
                "libmpi.so.12",
                "libmpich.so.12",
                "libmpifort.so.12",
                "libmpichfort.so.12",
                "libmpicxx.so.12",
            ],
            Abi::OpenMpi => &[
                "libmpi.so.40",
                "libmpi_mpifh.so.40",
                "libmpi_usempi_ignore_tkr.so.40",
                "libmpi_usempif08.so.40",
                "libmpi_cxx.so.40",
            ],
        }
    }
}

/// The installed files of one ABI.
pub(crate) struct Installation {
    pub(crate) prefix: PathBuf,
    pub(crate) headers: PathBuf,
    pub(crate) libraries: PathBuf,
    /// The library's name for `-l`.
    pub(crate) library: &'static str,
}

impl Installation {
    pub(crate) fn find(abi: Abi) -> Result<Installation, String> {
        let program = env::current_exe().map_err(|error| format!("cannot find myself: {error}"))?;
        let prefix = program.ancestors().nth(2).unwrap_or(&program);
        let (headers, libraries, library) = match abi {
            Abi::Standard => (prefix.join("include"), prefix.join("lib"), "mpi_abi"),
            Abi::Mpich => (prefix.join("include/mpich"), prefix.join("lib/mpich"), "mpi"),
            Abi::OpenMpi => (prefix.join("include/openmpi"), prefix.join("lib/openmpi"), "mpi"),
        };
        let file = libraries.join(format!("lib{library}.so"));
        if !file.exists() {
            return Err(format!(
                "{} is missing. Cargo alone gives no C libraries or headers: run \
                 `make install PREFIX=FOLDER` in a clone of Transom, and use the commands in FOLDER/bin",
                file.display()
            ));
        }
        Ok(Installation { prefix: prefix.into(), headers, libraries, library })
    }
}
