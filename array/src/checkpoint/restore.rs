//! Restarting from the newest checkpoint that is sound.
//!
//! Damage leads to the next older checkpoint, but it must show in what the files hold, or in a
//! file that is missing. A checkpoint that does not fit the program, or a failure of the system,
//! is an error, since an older one would lose work without the user having asked.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Communicator, Error, ErrorClass, Result, bail};
use zerocopy::{FromBytes, IntoBytes};

use super::store::{self, MANIFEST};
use super::{Entry, Folder, Manifest, Room, checksum, inspect, lists};
use crate::collective::on_first_rank;
use crate::npy::{self, Header};
use crate::{Element, Piece, Share, product_text};

/// Where an array of a checkpoint goes.
pub enum Target<'a> {
    /// To memory that has its shape.
    Piece(Piece),
    /// To memory that is found once the number of rows is known.
    List {
        /// What the rows are made of.
        element: Element,
        /// The shape of one.
        row: Vec<usize>,
        /// Where they go.
        room: &'a mut dyn Room,
    },
}

/// The target of each array that is to be restored, under the array's name.
pub type Targets<'a> = Vec<(String, Target<'a>)>;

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
pub(super) enum Refusal {
    Damaged(Error),
    Other(Error),
}

pub(super) type Restoring<T> = std::result::Result<T, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal::Other(error)
    }
}

/// Sorts a failure to get at one of a checkpoint's files.
pub(super) fn unless_missing(error: Error) -> Refusal {
    match error.class() {
        ErrorClass::NoSuchFile | ErrorClass::BadFile => Refusal::Damaged(error),
        _ => Refusal::Other(error),
    }
}

/// Sorts what is wrong with the manifest at `path`, which has been read as `bytes`.
pub(super) fn parse_manifest(path: &Path, bytes: Result<Vec<u8>>) -> Restoring<Manifest> {
    Manifest::of_file(path, &bytes.map_err(unless_missing)?).map_err(|error| match error.class() {
        ErrorClass::UnsupportedDatarep => Refusal::Other(error),
        _ => Refusal::Damaged(error),
    })
}

/// A walk from the newest checkpoint back to one that is sound and has the step that is wanted.
pub(super) struct Search<'a> {
    root: &'a Path,
    step: Option<u64>,
    other_steps: Vec<u64>,
    skipped: Vec<Error>,
}

impl<'a> Search<'a> {
    pub fn new(root: &'a Path, step: Option<u64>) -> Self {
        Search { root, step, other_steps: Vec::new(), skipped: Vec::new() }
    }

    /// Gives `None` for a checkpoint of another step.
    pub fn try_one(
        &mut self,
        folder: &Path,
        manifest: Restoring<Manifest>,
        read: impl FnOnce(&Manifest) -> Restoring<()>,
    ) -> Restoring<Option<Restored>> {
        let outcome = manifest.and_then(|manifest| {
            if self.step.is_some_and(|step| step != manifest.step) {
                self.other_steps.insert(0, manifest.step);
                return Ok(None);
            }
            read(&manifest)?;
            Ok(Some(Restored { folder: folder.into(), manifest, skipped: self.skipped.clone() }))
        });
        if let Err(Refusal::Damaged(error)) = &outcome {
            self.skipped.push(error.clone());
        }
        outcome
    }

    /// Fails unless there was nothing to find.
    pub fn give_up(self) -> Result<()> {
        let root = self.root.display();
        match (self.step, self.skipped.first()) {
            (None, None) => Ok(()),
            // Starting afresh would soon prune what a user might still repair.
            (None, Some(newest)) => {
                bail!(Io, "no checkpoint in {root} is sound; in the newest, {newest}")
            }
            (Some(step), Some(newest)) => {
                bail!(Io, "no sound checkpoint in {root} has step {step}: {newest}")
            }
            (Some(step), None) => {
                bail!(
                    NoSuchFile,
                    "no checkpoint in {root} has step {step}; there are {:?}",
                    self.other_steps
                )
            }
        }
    }
}

impl Folder {
    fn numbers(&self) -> Result<Vec<u64>> {
        let bytes = on_first_rank(&self.communicator, || {
            Ok(store::checkpoints_in(&self.root)?.as_bytes().into())
        })?;
        Ok(bytes.chunks(size_of::<u64>()).flat_map(u64::read_from_bytes).collect())
    }

    fn manifest_in(&self, folder: &Path) -> Restoring<Manifest> {
        let path = folder.join(MANIFEST);
        parse_manifest(&path, on_first_rank(&self.communicator, || Manifest::read_bytes(&path)))
    }

    pub(super) fn list(&self) -> Result<Vec<(PathBuf, Manifest)>> {
        let folders =
            self.numbers()?.into_iter().map(|number| store::folder_of(&self.root, number));
        let read = |folder: PathBuf| match self.manifest_in(&folder) {
            Ok(manifest) => Some(Ok((folder, manifest))),
            Err(Refusal::Damaged(_)) => None,
            Err(Refusal::Other(error)) => Some(Err(error)),
        };
        folders.filter_map(read).collect()
    }

    pub(super) fn restore(
        &mut self,
        step: Option<u64>,
        targets: &mut Targets,
    ) -> Result<Option<Restored>> {
        let is_restart = is_restart(targets);
        // It may find damage in a file that would be taken over.
        self.history = Default::default();
        let (mut search, mut newer) = (Search::new(&self.root, step), Vec::new());
        for number in self.numbers()?.into_iter().rev() {
            let folder = store::folder_of(&self.root, number);
            let read = |manifest: &Manifest| {
                restore_from(&Files(&self.communicator, &folder), &folder, manifest, targets)
            };
            match search.try_one(&folder, self.manifest_in(&folder), read) {
                Ok(None) => newer.push(number),
                Ok(Some(restored)) if !is_restart => return Ok(Some(restored)),
                Ok(Some(restored)) => {
                    self.known_step.fetch_max(restored.manifest.step, Relaxed);
                    self.store.iter_mut().for_each(|store| store.passed_over.extend(&newer));
                    return Ok(Some(restored));
                }
                Err(Refusal::Other(error)) => return Err(error),
                Err(Refusal::Damaged(error)) => {
                    self.warn(format_args!("skipping a damaged checkpoint: {error}"));
                    self.store.iter_mut().for_each(|store| store.damaged.extend([number]));
                }
            }
        }
        search.give_up().map(|()| None)
    }
}

/// Reading only parts is none.
pub(super) fn is_restart(targets: &Targets) -> bool {
    let is_part =
        |(_, target): &(_, Target)| matches!(target, Target::Piece(it) if it.share == Share::Part);
    targets.is_empty() || !targets.iter().all(is_part)
}

/// Where the arrays of a checkpoint come from. Its calls are collective.
pub(super) trait Source {
    fn communicator(&self) -> &Communicator;

    /// Finds what damage it can without reading the elements.
    fn check(&self, entry: &Entry) -> Restoring<()>;

    fn read(&self, entry: &Entry, piece: &Piece) -> Restoring<()>;
}

pub(super) fn restore_from(
    source: &impl Source,
    folder: &Path,
    manifest: &Manifest,
    targets: &mut Targets,
) -> Restoring<()> {
    let entries = targets.iter().map(|(name, target)| entry_for(folder, manifest, name, target));
    let entries: Vec<&Entry> = entries.collect::<Result<_>>()?;
    entries.into_iter().zip(targets).try_for_each(|(entry, (_, target))| match target {
        Target::Piece(piece) => source.read(entry, piece),
        Target::List { element, room, .. } => lists::read(source, manifest, entry, element, *room),
    })
}

/// The `.npy` files of one checkpoint's folder.
struct Files<'a>(&'a Communicator, &'a Path);

impl Files<'_> {
    /// The header of the file of `entry`, if it and the file's length are what the manifest says.
    fn header(&self, entry: &Entry) -> Restoring<Header> {
        let Files(communicator, folder) = *self;
        let (path, mut len) = (folder.join(entry.file_name()), 0);
        let read = || Header::read_start(&path).inspect(|found| len = found.1).map(|found| found.0);
        let start = on_first_rank(communicator, read).map_err(unless_missing)?;
        let len = communicator.broadcast_value(len, 0)?;
        inspect::check_header(&path, entry, &start, len).map_err(Refusal::Damaged)
    }
}

impl Source for Files<'_> {
    fn communicator(&self) -> &Communicator {
        self.0
    }

    fn check(&self, entry: &Entry) -> Restoring<()> {
        self.header(entry).map(drop)
    }

    /// Where the ranks get each element once, the checksum is taken of what arrived in memory, so
    /// it covers the way there too.
    fn read(&self, entry: &Entry, piece: &Piece) -> Restoring<()> {
        let (communicator, path) = (self.0, &self.1.join(entry.file_name()));
        let header = self.header(entry)?;
        npy::read_elements(communicator, path, &header, piece)?;
        let found = match piece.share {
            Share::Replicated | Share::Part => checksum::of_file(communicator, &header, path)?,
            _ => checksum::of_array(communicator, &header, piece)?,
        };
        inspect::check_sum(path, entry, found).map_err(Refusal::Damaged)
    }
}

fn entry_for<'a>(
    folder: &Path,
    manifest: &'a Manifest,
    name: &str,
    target: &Target,
) -> Result<&'a Entry> {
    let (folder, entry) = (folder.display(), manifest.entry(name)?);
    let (element, misfit) = match target {
        Target::Piece(Piece { element, shape, .. }) => {
            (element, (entry.shape != *shape).then(|| product_text(shape)))
        }
        Target::List { element, row, .. } => (
            element,
            (entry.shape.get(1..) != Some(row)).then(|| format!("rows of {}", product_text(row))),
        ),
    };
    if let Some(wanted) = misfit {
        let saved = product_text(&entry.shape);
        bail!(
            Dims,
            "array {name:?} in {folder} has the shape {saved}, but the program's has {wanted}"
        );
    }
    if entry.element != element.packed() {
        bail!(
            Type,
            "array {name:?} in {folder} holds {}, but the program's holds {element}",
            entry.element
        );
    }
    Ok(entry)
}
