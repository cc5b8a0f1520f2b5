//! What keeps a second job out of a folder of checkpoints: `flock`, and a [`Lease`] besides
//! wherever that may fail or hold only within a host.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use transom_comm::{Result, bail};
use transom_io::FileSystem;

use super::lease::Lease;
use crate::disk::failed_to;

const LOCK: &str = "transom.lock";

pub(super) struct Lock {
    /// It ends first, so that whoever gets the `flock` next need not wait for it.
    lease: Option<Lease>,
    /// The kernel releases its lock when this process ends, however it ends.
    file: File,
    root: PathBuf,
}

impl Lock {
    pub(super) fn acquire(root: &Path) -> Result<Lock> {
        let path = root.join(LOCK);
        let file = File::options().create(true).append(true).open(&path);
        let file = file.map_err(failed_to("create", &path))?;
        let lease = match flock(&file) {
            Ok(()) if FileSystem::of(&file).is_ok_and(FileSystem::has_flock) => Some(None),
            Err(TryLockError::WouldBlock) => None,
            _ => Lease::take(root).map_err(failed_to("lock", root))?.map(Some),
        };
        let Some(lease) = lease else {
            bail!(FileInUse, "another job is using the checkpoints in {}", root.display())
        };
        Ok(Lock { lease, file, root: root.to_owned() })
    }

    /// A file in the folder.
    pub(super) fn file(&self) -> &File {
        &self.file
    }

    /// Checks that the lock still counts, before a step that would harm another writer.
    pub(super) fn confirm(&self) -> Result<()> {
        let is_held = self.lease.as_ref().map_or(Ok(true), Lease::is_held);
        if !is_held.map_err(failed_to("lock", &self.root))? {
            let root = self.root.display();
            bail!(
                FileInUse,
                "another job took over the checkpoints in {root} while this one stood still"
            );
        }
        Ok(())
    }
}

/// The ranks of a job that was killed a moment ago may still be dying, and holding the lock.
fn flock(file: &File) -> std::result::Result<(), TryLockError> {
    const PAUSE: Duration = Duration::from_millis(20);
    const TRIES: usize = 100;
    for _ in 1..TRIES {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
    file.try_lock()
}
