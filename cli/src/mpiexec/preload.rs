//! Makes a program that was built for MPICH load Transom.
//!
//! A program's RPATH comes before `LD_LIBRARY_PATH`, but a library that is already loaded comes
//! before both. So the libraries are preloaded, one for each name that MPICH goes by.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process;

use transom_launch::Program;

use crate::installation::{Abi, Installation};

const SONAMES: [&str; 5] =
    ["libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12", "libmpicxx.so.12"];

pub(super) struct Preload {
    folder: PathBuf,
    /// Keeps `folder` valid, where that is a name in `/proc`.
    _handle: Option<File>,
}

impl Preload {
    /// For a job whose ranks are all on this machine, or one whose are not.
    pub(super) fn find(is_local: bool) -> Result<Preload, String> {
        Preload::in_folder(Installation::find(Abi::Mpich)?.libraries, is_local)
    }

    fn in_folder(folder: PathBuf, is_local: bool) -> Result<Preload, String> {
        // The loader's lists have no way to quote these.
        if !folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :;$".contains(byte)) {
            return Ok(Preload { folder, _handle: None });
        }
        if !is_local {
            return Err(format!(
                "other hosts cannot preload from {}; move Transom to a path without spaces, `:`, `;` or `$`",
                folder.display()
            ));
        }
        let handle =
            File::open(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        let folder = format!("/proc/{}/fd/{}", process::id(), handle.as_raw_fd()).into();
        Ok(Preload { folder, _handle: Some(handle) })
    }

    /// Lets a program that asks the loader for an MPI library, as mpi4py does, find this one.
    pub(super) fn offer(&self, program: &mut Program) {
        add_to_list(program, "LD_LIBRARY_PATH", End::Back, self.folder.clone());
    }

    /// Makes the program load it, whatever it would have found.
    pub(super) fn apply(&self, program: &mut Program) {
        // The user's own come first: a profiler must, to see the calls.
        for name in SONAMES {
            add_to_list(program, "LD_PRELOAD", End::Back, self.folder.join(name));
        }
        add_to_list(program, "LD_LIBRARY_PATH", End::Front, self.folder.clone());
        // AddressSanitizer wants to be loaded first, but we define nothing that it replaces.
        add_to_list(program, "ASAN_OPTIONS", End::Front, "verify_asan_link_order=0");
    }
}

enum End {
    Front,
    Back,
}

/// Adds `item` to the list with colons that the program's ranks would see in `variable`.
fn add_to_list(program: &mut Program, variable: &str, end: End, item: impl Into<OsString>) {
    let given = program.environment.iter().rfind(|(name, _)| name == variable);
    let inherited = || env::var_os(variable).filter(|_| !program.clear_environment);
    let present = given.map(|(_, value)| value.clone()).or_else(inherited);
    let mut list = Vec::from_iter(present.filter(|value| !value.is_empty()));
    match end {
        End::Front => list.insert(0, item.into()),
        End::Back => list.push(item.into()),
    }
    program.environment.push((variable.into(), list.join(":".as_ref())));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The loader would only warn, and the ranks there would run on whatever MPI they found.
    #[test]
    fn a_name_in_proc_is_not_given_to_other_machines() {
        let find = |folder: &str| Preload::in_folder(folder.into(), false).map(|it| it.folder);
        assert_eq!(find("/opt/plain"), Ok("/opt/plain".into()));
        assert!(find("/opt/with space").unwrap_err().contains("move Transom"));
    }
}
