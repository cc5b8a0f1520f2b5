//! The error class of each `errno`, after table 14.5 of the standard.

use std::path::Path;

use nix::errno::Errno;
use transom_comm::{Error, ErrorClass};

/// The error for a failure to `action` the file at `path`.
#[cold]
pub(crate) fn failure(action: &str, path: &Path, errno: Errno) -> Error {
    let cause = match errno {
        Errno::EFBIG => "the file would pass its size limit (ulimit -f, or the file system's own)",
        Errno::ESPIPE => "it is a pipe, socket or terminal, which has no offsets",
        other => other.desc(),
    };
    Error::new(class_of(&errno.into()), format_args!("cannot {action} {path:?}: {cause}"))
}

/// The class of a failed call on a file or folder.
pub fn class_of(error: &std::io::Error) -> ErrorClass {
    match Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO)) {
        Errno::ENOENT => ErrorClass::NoSuchFile,
        Errno::EEXIST => ErrorClass::FileExists,
        Errno::EACCES | Errno::EPERM => ErrorClass::Access,
        Errno::EROFS => ErrorClass::ReadOnly,
        Errno::ENOSPC | Errno::EFBIG => ErrorClass::NoSpace,
        Errno::EDQUOT => ErrorClass::Quota,
        Errno::EBUSY | Errno::ETXTBSY => ErrorClass::FileInUse,
        Errno::ENAMETOOLONG | Errno::ENOTDIR | Errno::EISDIR | Errno::ELOOP | Errno::ESPIPE => {
            ErrorClass::BadFile
        }
        Errno::ENOMEM => ErrorClass::NoMem,
        Errno::EFAULT => ErrorClass::Buffer,
        _ => ErrorClass::Io,
    }
}
