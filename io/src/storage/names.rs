//! From the name that a program gives to a path, and deleting by it.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{self, OFlag};
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, UnlinkatFlags};
use transom_comm::{Result, bail};

use super::errors::failure;
use super::faults::{SystemCall, retrying};

/// A name in a folder that is held open, whatever becomes of the path that led there.
pub(crate) struct Entry {
    folder: OwnedFd,
    path: PathBuf,
}

impl Entry {
    pub fn new(path: &Path) -> Result<Entry> {
        let open = || fcntl::open(folder_of(path), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty());
        let folder = retrying(SystemCall::Open, open).map_err(|it| failure("open", path, it))?;
        Ok(Entry { folder, path: path.to_owned() })
    }

    pub fn remove(&self) -> Result<()> {
        let name = self.path.file_name().unwrap_or_default();
        let unlink = || unistd::unlinkat(&self.folder, name, UnlinkatFlags::NoRemoveDir);
        retrying(SystemCall::Unlink, unlink).map_err(|errno| failure("delete", &self.path, errno))
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    retrying(SystemCall::Unlink, || unistd::unlink(path))
        .map_err(|errno| failure("delete", path, errno))
}

/// The path that `name` means: itself, or what follows one of ROMIO's file system prefixes.
pub(crate) fn resolve(name: &Path) -> Result<&Path> {
    const PREFIXES: [&str; 12] = [
        "ufs", "nfs", "xfs", "gpfs", "lustre", "panfs", "pvfs2", "testfs", "ime", "daos",
        "quobyte", "beegfs",
    ];
    let bytes = name.as_os_str().as_bytes();
    if bytes.is_empty() || bytes.contains(&0) {
        bail!(BadFile, "{name:?} is not a file name");
    }
    let Some(colon) = bytes.iter().position(|&byte| byte == b':') else { return Ok(name) };
    let is_prefix =
        PREFIXES.iter().any(|known| bytes[..colon].eq_ignore_ascii_case(known.as_bytes()));
    // A file or directory that really has such a name wins.
    let is_literal = || name.iter().next().is_some_and(|first| stat::lstat(first).is_ok());
    if is_prefix && colon + 1 < bytes.len() && !is_literal() {
        return Ok(Path::new(std::ffi::OsStr::from_bytes(&bytes[colon + 1..])));
    }
    Ok(name)
}
