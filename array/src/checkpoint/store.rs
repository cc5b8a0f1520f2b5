//! The folder of checkpoints, as one rank handles it for all.
//!
//! A checkpoint is written in `checkpoint-N.partial`, which is renamed once all in it is durable.
//! An old one ceases to be a checkpoint when its manifest is renamed to `retired.json`; only after
//! that is durable are the files that it lists removed. So at every moment, and after any power
//! cut, a folder is a whole checkpoint or plainly none.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::stat::futimens;
use nix::sys::time::TimeSpec;
use transom_comm::{Result, bail};
use transom_transport::digest::digest;

use super::Manifest;
use super::lock::Lock;
use crate::disk::{failed_to, sync_folder};

pub(super) const MANIFEST: &str = "manifest.json";
const RETIRED: &str = "retired.json";
const PREFIX: &str = "checkpoint-";
const PARTIAL: &str = ".partial";

/// What a numbered folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Partial,
    Checkpoint,
    Retired,
}

/// The folder of the checkpoint with this number. Later checkpoints have higher numbers.
pub(super) fn folder_of(root: &Path, number: u64) -> PathBuf {
    root.join(format!("{PREFIX}{number:06}"))
}

fn partial_folder_of(root: &Path, number: u64) -> PathBuf {
    root.join(format!("{PREFIX}{number:06}{PARTIAL}"))
}

/// The numbers of the checkpoints in `root`, damaged ones too, from the oldest.
pub(super) fn checkpoints_in(root: &Path) -> Result<Vec<u64>> {
    Ok(scan(root)?
        .into_iter()
        .filter(|found| found.1 == Stage::Checkpoint)
        .map(|found| found.0)
        .collect())
}

/// Whether a folder still counts as a checkpoint. Retiring ends with an empty folder, then none.
pub(super) fn is_checkpoint(folder: &Path) -> bool {
    let is_empty = match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    !is_empty && !folder.join(RETIRED).exists()
}

fn scan(root: &Path) -> Result<BTreeSet<(u64, Stage)>> {
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(root).map_err(failed_to("list", root))? {
        let path = entry.map_err(failed_to("list", root))?.path();
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let digits = name.strip_prefix(PREFIX).map(|rest| rest.trim_end_matches(PARTIAL));
        let Some(number) = digits.and_then(|digits| digits.parse().ok()) else { continue };
        if path == partial_folder_of(root, number) {
            found.insert((number, Stage::Partial));
        } else if path == folder_of(root, number) {
            found.insert((
                number,
                if is_checkpoint(&path) { Stage::Checkpoint } else { Stage::Retired },
            ));
        }
    }
    Ok(found)
}

/// The right to write a folder of checkpoints.
pub(super) struct Store {
    root: PathBuf,
    lock: Lock,
    /// Checkpoints that a restart found damaged, which must not count among those kept.
    pub(super) damaged: BTreeSet<u64>,
    /// Nor must those that it has passed over for an earlier step.
    pub(super) passed_over: BTreeSet<u64>,
}

impl Store {
    pub(super) fn open(root: &Path) -> Result<Store> {
        fs::create_dir_all(root).map_err(failed_to("create", root))?;
        let root = fs::canonicalize(root).map_err(failed_to("find", root))?;
        let lock = Lock::acquire(&root)?;
        if scan(&root)?.is_empty() {
            // The folder may be new, and so may those above it, by this job or by one that was
            // killed. One that cannot even be opened was not made by either.
            root.ancestors()
                .skip(1)
                .take_while(|above| is_ours(above, lock.file()))
                .try_for_each(sync_folder)?;
        }
        Ok(Store { root, lock, damaged: BTreeSet::new(), passed_over: BTreeSet::new() })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// What ties local copies to this folder. It changes if the folder is made anew, or gets a
    /// checkpoint that has not come through them.
    pub(super) fn identity(&self) -> Result<u64> {
        let lock = self.lock.file().metadata().map_err(failed_to("lock", &self.root))?;
        Ok(digest((lock.ino(), (lock.mtime(), lock.mtime_nsec()))))
    }

    /// Makes the folder to write the next checkpoint in. One that has local copies has their number.
    pub(super) fn begin(&self, local_number: Option<u64>) -> Result<PathBuf> {
        // What a killed job left may take the room that this one needs.
        self.clear_leftovers()?;
        if local_number.is_none() {
            // If this fails, a stale local copy must still have a higher number to be taken.
            let _ = futimens(self.lock.file(), &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW);
        }
        let Some(number) = scan(&self.root)?.last().map_or(Some(1), |last| last.0.checked_add(1))
        else {
            bail!(Io, "the checkpoints in {} have run out of numbers", self.root.display());
        };
        let number = number.max(local_number.unwrap_or(0));
        let partial = partial_folder_of(&self.root, number);
        fs::create_dir(&partial).map_err(failed_to("create", &partial))?;
        Ok(partial)
    }

    /// Turns the folder from [`Self::begin`], whose arrays are durable, into a checkpoint.
    pub(super) fn commit(&self, partial: &Path, manifest: &Manifest) -> Result<()> {
        let path = partial.join(MANIFEST);
        File::create_new(&path)
            .and_then(|mut file| {
                file.write_all(&manifest.to_bytes()).and_then(|()| file.sync_all())
            })
            .map_err(failed_to("write", &path))?;
        sync_folder(partial)?;
        self.lock.confirm()?;
        fs::rename(partial, partial.with_extension("")).map_err(failed_to("rename", partial))?;
        sync_folder(&self.root)
    }

    /// Removes the checkpoints that are older than the newest `keep` sound ones. Returns the
    /// latest step of those that stay only because they are past `known_step`.
    /// One whose manifest cannot be read stays too, since nothing tells which files are ours.
    pub(super) fn prune(&self, keep: usize, known_step: u64) -> Result<Option<u64>> {
        self.lock.confirm()?;
        let (mut kept, mut later) = (0, None);
        for number in checkpoints_in(&self.root)?.into_iter().rev() {
            let folder = folder_of(&self.root, number);
            let (manifest, is_damaged) = (folder.join(MANIFEST), self.damaged.contains(&number));
            let Some(Ok(found)) = is_real_folder(&folder).then(|| Manifest::read(&manifest)) else {
                continue;
            };
            if found.step > known_step && !is_damaged {
                later = later.max(Some(found.step));
            } else if kept < keep {
                kept += usize::from(!is_damaged && !self.passed_over.contains(&number));
            } else {
                fs::rename(&manifest, folder.join(RETIRED))
                    .map_err(failed_to("rename", &manifest))?;
            }
        }
        self.clear_leftovers().map(|()| later)
    }

    /// Removes what Transom wrote in partial and retired folders, and those that are then empty.
    pub(super) fn clear_leftovers(&self) -> Result<()> {
        self.lock.confirm()?;
        for (number, stage) in scan(&self.root)? {
            match stage {
                Stage::Partial => clear_partial(&partial_folder_of(&self.root, number))?,
                Stage::Retired => clear_retired(&folder_of(&self.root, number))?,
                Stage::Checkpoint => {}
            }
        }
        Ok(())
    }
}

/// Whether `folder` can be opened and is on the same file system as `file`.
fn is_ours(folder: &Path, file: &File) -> bool {
    let device = |file: &File| file.metadata().ok().map(|metadata| metadata.dev());
    File::open(folder).is_ok_and(|folder| device(&folder) == device(file))
}

/// A link to a checkpoint elsewhere can be restored, but is not ours to remove.
fn is_real_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
}

fn entries_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    entries.map_err(failed_to("list", folder))
}

fn clear_partial(folder: &Path) -> Result<()> {
    if !is_real_folder(folder) {
        return Ok(());
    }
    let is_ours =
        |path: &&PathBuf| path.ends_with(MANIFEST) || path.extension() == Some("npy".as_ref());
    entries_of(folder)?.iter().filter(is_ours).try_for_each(|path| remove_file(path))?;
    remove_if_empty(folder)
}

fn clear_retired(folder: &Path) -> Result<()> {
    if !is_real_folder(folder) {
        return Ok(());
    }
    let marker = folder.join(RETIRED);
    if let Ok(manifest) = Manifest::read(&marker) {
        let listed: BTreeSet<PathBuf> =
            manifest.arrays.iter().map(|entry| folder.join(entry.file_name())).collect();
        let (ours, others): (Vec<_>, Vec<_>) =
            entries_of(folder)?.into_iter().partition(|path| listed.contains(path));
        if !ours.is_empty() {
            sync_folder(folder)?;
            ours.iter().try_for_each(|path| remove_file(path))?;
        }
        // While the folder holds a user's files, the marker tells that it is no checkpoint.
        if others == [marker.as_path()] {
            sync_folder(folder)?;
            remove_file(&marker)?;
        }
    }
    remove_if_empty(folder)
}

fn remove_file(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(failed_to("remove", path))
}

fn remove_if_empty(folder: &Path) -> Result<()> {
    match fs::remove_dir(folder) {
        Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => {
            Err(failed_to("remove", folder)(error))
        }
        _ => Ok(()),
    }
}
