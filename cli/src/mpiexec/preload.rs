//! Makes a program load Transom, whichever library of its ABI it was built for.
//!
//! `LD_LIBRARY_PATH` comes before the system's folders, so it serves also behind a script. A program's
//! RPATH comes before that, but a library that is already loaded comes before both. So where it is
//! needed the libraries are preloaded, one for each name that the ABI goes by.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process;

use transom_launch::Program;

use super::linkage::{self, Need};
use crate::installation::{Abi, Installation};

pub(super) struct Preload {
    /// All ranks are on this machine.
    is_local: bool,
    /// They keep the folders valid that have a name in `/proc`.
    handles: Vec<File>,
}

impl Preload {
    pub(super) fn new(is_local: bool) -> Preload {
        Preload { is_local, handles: Vec::new() }
    }

    /// Sets the loader's variables. `asked` holds only if the program does not show its ABI.
    pub(super) fn prepare(
        &mut self,
        program: &mut Program,
        asked: Option<Abi>,
    ) -> Result<(), String> {
        // mpi4py takes the first `libmpi.so` that it finds, and each of these goes before the last.
        for abi in [Abi::OpenMpi, Abi::Mpich] {
            if let Ok(folder) = self.folder(abi) {
                add_to_list(program, "LD_LIBRARY_PATH", End::Front, folder);
            }
        }
        let Some(Need { abi, finds_ours }) = linkage::need(program, asked)? else { return Ok(()) };
        if abi == Abi::Standard && (finds_ours || Installation::find(abi).is_err()) {
            return Ok(());
        }
        let folder = self.folder(abi)?;
        if abi == Abi::OpenMpi {
            add_to_list(program, "LD_LIBRARY_PATH", End::Front, &folder);
        }
        if !finds_ours {
            // The user's own come first: a profiler must, to see the calls.
            for name in abi.sonames() {
                add_to_list(program, "LD_PRELOAD", End::Back, folder.join(name));
            }
            // AddressSanitizer wants to be loaded first, but we define nothing that it replaces.
            add_to_list(program, "ASAN_OPTIONS", End::Front, "verify_asan_link_order=0");
        }
        Ok(())
    }

    fn folder(&mut self, abi: Abi) -> Result<PathBuf, String> {
        self.listable(Installation::find(abi)?.libraries)
    }

    fn listable(&mut self, folder: PathBuf) -> Result<PathBuf, String> {
        // The loader's lists have no way to quote these.
        if !folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :;$".contains(byte)) {
            return Ok(folder);
        }
        if !self.is_local {
            return Err(format!(
                "other hosts cannot preload from {}; move Transom to a path without spaces, `:`, `;` or `$`",
                folder.display()
            ));
        }
        let handle =
            File::open(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        let folder = format!("/proc/{}/fd/{}", process::id(), handle.as_raw_fd()).into();
        self.handles.push(handle);
        Ok(folder)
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
        let find = |folder: &str| Preload::new(false).listable(folder.into());
        assert_eq!(find("/opt/plain"), Ok("/opt/plain".into()));
        assert!(find("/opt/with space").unwrap_err().contains("move Transom"));
    }
}
