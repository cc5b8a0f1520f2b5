//! What the `transom`, `mpiexec` and `mpicc` programs share.

mod checking;
pub mod compiler;
mod installation;
mod modules;
pub mod mpiexec;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use installation::{Abi, Installation};

/// The installed library with MPICH's ABI, or why there is none.
pub fn mpich_library() -> Result<PathBuf, String> {
    Ok(Installation::find(Abi::Mpich)?.libraries.join("libmpi.so.12"))
}

/// Says why a program failed, and returns `status`.
pub fn complain(program: &str, cause: impl Display, status: u8) -> ExitCode {
    // One write keeps the line whole; if nobody listens, the status still tells.
    let _ = io::stderr().write_all(format!("{program}: {cause}\n").as_bytes());
    ExitCode::from(status)
}
