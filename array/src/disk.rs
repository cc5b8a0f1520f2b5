//! The file operations that one rank does for all, with errors that name the file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use transom_comm::{Error, Result, bail};

/// Words a failure to `verb` the file at `path`.
pub(crate) fn failed_to(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::new(
            transom_io::class_of(&cause),
            format!("cannot {verb} {}: {cause}", path.display()),
        )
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

/// The first bytes of a file, `most` or all of them, and its length.
pub(crate) fn read_start(path: &Path, most: usize) -> Result<(Vec<u8>, u64)> {
    let ((file, len), mut start) = (open_regular(path)?, Vec::new());
    file.take(most as u64).read_to_end(&mut start).map_err(failed_to("read", path))?;
    Ok((start, len))
}

/// Makes the names in a folder survive a power cut.
pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).map_err(failed_to("sync", path))
}
