//! Restarting from the newest checkpoint that is sound.
//!
//! Damage leads to the next older checkpoint, but it must show in what the files hold, or in a
//! file that is missing. A checkpoint that does not fit the program, or a failure of the system,
//! is an error, since an older one would lose work without the user having asked.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Error, ErrorClass, Result, bail};
use zerocopy::{FromBytes, IntoBytes};

use super::store::{self, MANIFEST};
use super::{Entry, Folder, Manifest, Pieces, checksum, inspect};
use crate::collective::on_first_rank;
use crate::npy::{self, Header};
use crate::{Piece, product_text};

/// The checkpoint that a job has restarted from.
#[derive(Clone, Debug)]
pub struct Restored {
    /// Its folder.
    pub folder: PathBuf,
    /// What it holds.
    pub manifest: Manifest,
    /// What was wrong with each newer one.
    pub skipped: Vec<Error>,
}

/// Why a checkpoint was not restored.
enum Refusal {
    Damaged(Error),
    Other(Error),
}

type Restoring<T> = std::result::Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Other(error)
    }
}

/// Sorts a failure to get at one of a checkpoint's files.
fn unless_missing(error: Error) -> Refusal {
    match error.class() {
        ErrorClass::NoSuchFile | ErrorClass::BadFile => Refusal::Damaged(error),
        _ => Refusal::Other(error),
    }
}

impl Folder {
    pub(super) fn restore(&mut self, arrays: &Pieces) -> Result<Option<Restored>> {
        let numbers = on_first_rank(&self.communicator, || {
            Ok(store::checkpoints_in(&self.root)?.as_bytes().into())
        })?;
        let mut skipped = Vec::new();
        for number in numbers.chunks(size_of::<u64>()).flat_map(u64::read_from_bytes).rev() {
            let folder = store::folder_of(&self.root, number);
            match self.restore_from(&folder, arrays) {
                Ok(manifest) => {
                    self.known_step.fetch_max(manifest.step, Relaxed);
                    return Ok(Some(Restored { folder, manifest, skipped }));
                }
                Err(Refusal::Other(error)) => return Err(error),
                Err(Refusal::Damaged(error)) => {
                    self.warn(format_args!("skipping a damaged checkpoint: {error}"));
                    if let Some(store) = &mut self.store {
                        store.damaged.insert(number);
                    }
                    skipped.push(error);
                }
            }
        }
        match skipped.first() {
            // Starting afresh would soon prune what a user might still repair.
            Some(newest) => bail!(
                Io,
                "no checkpoint in {} is sound; in the newest, {newest}",
                self.root.display()
            ),
            None => Ok(None),
        }
    }

    fn restore_from(&self, folder: &Path, arrays: &Pieces) -> Restoring<Manifest> {
        let path = folder.join(MANIFEST);
        let bytes = on_first_rank(&self.communicator, || Manifest::read_bytes(&path));
        let manifest = Manifest::of_file(&path, &bytes.map_err(unless_missing)?);
        let manifest = manifest.map_err(|error| match error.class() {
            ErrorClass::UnsupportedDatarep => Refusal::Other(error),
            _ => Refusal::Damaged(error),
        })?;
        let entries = arrays.iter().map(|(name, piece)| entry_for(folder, &manifest, name, piece));
        let entries: Vec<&Entry> = entries.collect::<Result<_>>()?;
        for (entry, (_, piece)) in entries.into_iter().zip(arrays) {
            self.read_array(&folder.join(entry.file_name()), entry, piece)?;
        }
        Ok(manifest)
    }

    /// The checksum is taken of what arrived in memory, so it covers the way there too.
    fn read_array(&self, path: &Path, entry: &Entry, piece: &Piece) -> Restoring<()> {
        let (communicator, mut len) = (&self.communicator, 0);
        let read = || Header::read_start(path).inspect(|found| len = found.1).map(|found| found.0);
        let start = on_first_rank(communicator, read).map_err(unless_missing)?;
        let len = communicator.broadcast_value(len, 0)?;
        let header = inspect::check_header(path, entry, &start, len).map_err(Refusal::Damaged)?;
        npy::read_elements(communicator, path, &header, piece)?;
        let found = checksum::of_array(communicator, &header, piece)?;
        inspect::check_sum(path, entry, found).map_err(Refusal::Damaged)
    }
}

fn entry_for<'a>(
    folder: &Path,
    manifest: &'a Manifest,
    name: &str,
    piece: &Piece,
) -> Result<&'a Entry> {
    let folder = folder.display();
    let Some(entry) = manifest.arrays.iter().find(|entry| entry.name == name) else {
        let names: Vec<&str> = manifest.arrays.iter().map(|entry| entry.name.as_str()).collect();
        bail!(Arg, "{folder} has no array {name:?}, only {names:?}");
    };
    if entry.shape != piece.shape {
        let (saved, wanted) = (product_text(&entry.shape), product_text(&piece.shape));
        bail!(
            Dims,
            "array {name:?} in {folder} has the shape {saved}, but the program's has {wanted}"
        );
    }
    if entry.scalar != piece.scalar {
        bail!(
            Type,
            "array {name:?} in {folder} holds {}, but the program's holds {}",
            entry.scalar,
            piece.scalar
        );
    }
    Ok(entry)
}
