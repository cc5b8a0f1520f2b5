//! Restarting from the newest checkpoint that is sound.
//!
//! Damage leads to the next older checkpoint. A checkpoint that is sound but does not fit the
//! program is an error, since an older one would lose work without the user having asked.

use std::path::{Path, PathBuf};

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
    Unfit(Error),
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
                Ok(manifest) => return Ok(Some(Restored { folder, manifest, skipped })),
                Err(Refusal::Unfit(error)) => return Err(error),
                Err(Refusal::Damaged(error)) => {
                    self.warn(format_args!("skipping a damaged checkpoint: {error}"));
                    self.store.iter_mut().for_each(|store| store.damaged.extend([number]));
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

    fn restore_from(
        &self,
        folder: &Path,
        arrays: &Pieces,
    ) -> std::result::Result<Manifest, Refusal> {
        let classify = |error: Error| match error.class() {
            ErrorClass::UnsupportedDatarep | ErrorClass::NoMem => Refusal::Unfit(error),
            _ => Refusal::Damaged(error),
        };
        let bytes = on_first_rank(&self.communicator, || {
            Ok(Manifest::read(&folder.join(MANIFEST))?.to_bytes())
        });
        let manifest = bytes.and_then(|bytes| Manifest::parse(&bytes)).map_err(classify)?;
        let entries = arrays.iter().map(|(name, piece)| entry_for(folder, &manifest, name, piece));
        let entries: Vec<&Entry> = entries.collect::<Result<_>>().map_err(Refusal::Unfit)?;
        for (entry, (_, piece)) in entries.into_iter().zip(arrays) {
            self.read_array(&folder.join(entry.file_name()), entry, piece).map_err(classify)?;
        }
        Ok(manifest)
    }

    /// The checksum is taken of what arrived in memory, so it covers the way there too.
    fn read_array(&self, path: &Path, entry: &Entry, piece: &Piece) -> Result<()> {
        let communicator = &self.communicator;
        let header = Header::shared(communicator, || inspect::check_header(path, entry))?;
        npy::read_elements(communicator, path, &header, piece)?;
        inspect::check_sum(path, entry, checksum::of_array(communicator, &header, piece)?)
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
