//! What keeps a second job out of a folder of checkpoints.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use transom_comm::{Result, bail};

use crate::disk::failed_to;

const LOCK: &str = "transom.lock";

/// The kernel releases it when this process ends, however it ends.
pub(super) struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// The ranks of a job that was killed a moment ago may still be dying, and holding the lock.
    pub(super) fn acquire(root: &Path) -> Result<Lock> {
        const PAUSE: Duration = Duration::from_millis(20);
        const TRIES: usize = 100;
        let path = root.join(LOCK);
        let file = File::options().create(true).append(true).open(&path);
        let file = file.map_err(failed_to("create", &path))?;
        for _ in 0..TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(Lock { file, path }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
                Err(TryLockError::Error(error)) => return Err(failed_to("lock", root)(error)),
            }
        }
        bail!(FileInUse, "another job is using the checkpoints in {}", root.display())
    }

    /// A file in the folder.
    pub(super) fn file(&self) -> &File {
        &self.file
    }

    /// Checks that the lock still counts, before a step that would harm another writer.
    pub(super) fn confirm(&self) -> Result<()> {
        std::fs::metadata(&self.path).map(drop).map_err(failed_to("find", &self.path))
    }
}
