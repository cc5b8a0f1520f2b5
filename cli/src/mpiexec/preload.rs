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
    pub(super) fn find() -> Result<Preload, String> {
        let folder = Installation::find(Abi::Mpich)?.libraries;
        // The loader's lists have no way to quote these.
        if !folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :;$".contains(byte)) {
            return Ok(Preload { folder, _handle: None });
        }
        let handle =
            File::open(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        let folder = format!("/proc/{}/fd/{}", process::id(), handle.as_raw_fd()).into();
        Ok(Preload { folder, _handle: Some(handle) })
    }

    /// Lets a program that asks the loader for an MPI library, as mpi4py does, find this one.
    pub(super) fn offer(&self, program: &mut Program) {
        let searched =
            current(program, "LD_LIBRARY_PATH").into_iter().chain([self.folder.clone().into()]);
        let searched = searched.collect::<Vec<OsString>>().join(":".as_ref());
        program.environment.push(("LD_LIBRARY_PATH".into(), searched));
    }

    /// Makes the program load it, whatever it would have found.
    pub(super) fn apply(&self, program: &mut Program) {
        // The user's own come first: a profiler must, to see the calls.
        let libraries = SONAMES.map(|name| self.folder.join(name).into());
        let preloaded = current(program, "LD_PRELOAD").into_iter().chain(libraries).collect();
        let searched = [self.folder.clone().into()].into_iter();
        let searched = searched.chain(current(program, "LD_LIBRARY_PATH")).collect();
        // AddressSanitizer wants to be loaded first, but we define nothing that it replaces.
        let options = ["verify_asan_link_order=0".into()].into_iter();
        let options = options.chain(current(program, "ASAN_OPTIONS")).collect();
        let lists: [(_, Vec<OsString>); 3] =
            [("LD_PRELOAD", preloaded), ("LD_LIBRARY_PATH", searched), ("ASAN_OPTIONS", options)];
        program
            .environment
            .extend(lists.map(|(name, list)| (name.into(), list.join(":".as_ref()))));
    }
}

/// The value that the program's ranks would see, unless it is empty.
fn current(program: &Program, name: &str) -> Option<OsString> {
    let given = program.environment.iter().rfind(|(given, _)| given == name);
    let inherited = || env::var_os(name).filter(|_| !program.clear_environment);
    given.map(|(_, value)| value.clone()).or_else(inherited).filter(|value| !value.is_empty())
}
