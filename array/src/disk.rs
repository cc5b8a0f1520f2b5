//! The file operations that one rank does for all, with errors that name the file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use transom_comm::{Error, ErrorClass, Result, bail};

/// Words a failure to `verb` the file at `path`.
pub(crate) fn failed_to(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let class = match cause.kind() {
            ErrorKind::NotFound => ErrorClass::NoSuchFile,
            ErrorKind::PermissionDenied => ErrorClass::Access,
            ErrorKind::StorageFull => ErrorClass::NoSpace,
            ErrorKind::QuotaExceeded => ErrorClass::Quota,
            ErrorKind::ReadOnlyFilesystem => ErrorClass::ReadOnly,
            _ => ErrorClass::Io,
        };
        Error::new(class, format!("cannot {verb} {}: {cause}", path.display()))
    }
}

/// Opens a file for reading, and gives its length. Opening a pipe instead would wait for ever.
pub(crate) fn open_regular(path: &Path) -> Result<(File, u64)> {
    let metadata = fs::metadata(path).map_err(failed_to("read", path))?;
    if !metadata.is_file() {
        bail!(BadFile, "cannot read {}: it is not a regular file", path.display());
    }
    Ok((File::open(path).map_err(failed_to("read", path))?, metadata.len()))
}

/// Makes the names in a folder survive a power cut.
pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).map_err(failed_to("sync", path))
}
