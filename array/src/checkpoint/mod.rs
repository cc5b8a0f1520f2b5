//! Checkpoints: named arrays, a step number and some notes, saved all or not at all.
//!
//! All ranks write and read the arrays together. Rank 0 alone handles the folder (see `store`),
//! and every step ends in an agreement, so that all ranks succeed or get the same error.

mod background;
mod checksum;
mod inspect;
mod interval;
mod lease;
mod levels;
mod lists;
mod lock;
mod manifest;
mod restore;
mod save;
mod snapshot;
mod store;
mod unchanged;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use background::Background;
use levels::Levels;
use transom_comm::{Communicator, Error, Result, bail, settings};
use transom_transport::locked;

use crate::collective::{check_same, own_communicator, path_from_first_rank};
use crate::{Element, Piece, Share, cover, product_text};
pub use inspect::{Listed, find, list};
pub use lists::{Room, counts_name};
pub use manifest::{Entry, Manifest};
pub use restore::{Restored, Target, Targets};
use snapshot::Snapshot;
use store::Store;

/// One more than is needed, so that there is one to fall back on.
const KEPT_BY_DEFAULT: usize = 2;

/// This rank's piece of each array, under the array's name.
pub type Pieces = Vec<(String, Piece)>;

/// Adds a piece to `pieces` or, if it is a box, to the boxes that have its name already.
pub fn add_block(pieces: &mut Pieces, name: &str, piece: Piece) -> Result<()> {
    match pieces.iter_mut().rfind(|(other, _)| other == name) {
        Some((_, known)) if [known.share, piece.share] == [Share::Boxes; 2] => {
            known.absorb(piece).map_err(about(name))
        }
        _ => {
            pieces.push((name.into(), piece));
            Ok(())
        }
    }
}

fn about(name: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(error.class(), format!("array {name:.200?}: {error}"))
}

/// What to save.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// The step that the program has reached.
    pub step: u64,
    /// The program's notes; rank 0's are saved.
    pub metadata: BTreeMap<String, String>,
    /// The arrays.
    pub arrays: Pieces,
}

/// What the ranks of a job share of a folder.
struct Folder {
    /// Its own, so that a save in the background mixes with none of the program's calls.
    communicator: Communicator,
    root: PathBuf,
    /// On rank 0.
    store: Option<Store>,
    /// The latest step that this job has restored or saved. No later one is removed.
    known_step: AtomicU64,
    warned_of_later: Once,
    history: Mutex<unchanged::History>,
}

/// A folder of checkpoints that this job alone may write.
///
/// Dropping it waits for a save in the background.
pub struct Checkpoints {
    /// For the checks that the program's own thread makes, perhaps during a save.
    communicator: Communicator,
    /// Shared with the thread of a save in the background, while there is one.
    folder: Arc<Folder>,
    keep: usize,
    background: Option<Background>,
    /// Where the arrays were last copied to. Fresh pages would cost more than the copy.
    room: Arc<Mutex<Option<Snapshot>>>,
    levels: Option<Arc<Levels>>,
    /// When the last save returned, and how long it had held the program up.
    last_pause: Option<(Instant, Duration)>,
}

/// Waits for every save in the background, gives the first error, and removes the local copies.
/// The language bindings call it before they finalize. Local.
pub fn finish_saves() -> Result<()> {
    background::wait_for_all().map(|()| levels::tidy_all()).map_err(|error| {
        Error::new(error.class(), format!("a checkpoint's save in the background failed: {error}"))
    })
}

impl Checkpoints {
    /// Creates the folder that rank 0 names if need be, and locks it. Collective.
    pub fn open(parent: &Communicator, path: &Path) -> Result<Checkpoints> {
        let communicator = own_communicator(parent)?;
        let mut store = None;
        let root = path_from_first_rank(&communicator, || {
            Ok(store.insert(Store::open(path)?).root().into())
        })?;
        let folder = Arc::new(Folder {
            communicator: communicator.duplicate()?,
            root,
            store,
            known_step: AtomicU64::new(0),
            warned_of_later: Once::new(),
            history: Mutex::default(),
        });
        let is_asked = u8::from(settings::LOCAL_CHECKPOINTS.text().is_some());
        let is_asked = communicator.broadcast_value(is_asked, 0)? == 1;
        let mut checkpoints = Checkpoints {
            communicator,
            folder,
            keep: KEPT_BY_DEFAULT,
            background: None,
            room: Arc::default(),
            levels: None,
            last_pause: None,
        };
        if is_asked {
            checkpoints.use_levels()?;
        }
        Ok(checkpoints)
    }

    /// Has saves go to the hosts first, and restores look there. Collective.
    pub fn use_levels(&mut self) -> Result<()> {
        if self.levels.is_none() {
            self.wait()?;
            self.levels = Some(Levels::open(&self.communicator, &self.folder)?);
        }
        Ok(())
    }

    /// Whether it is time to save, given the mean time between failures. Rank 0 decides. Collective.
    pub fn is_due(&self, between_failures: Duration) -> Result<bool> {
        let has_passed =
            |(ended, cost): (Instant, _)| ended.elapsed() >= interval::best(cost, between_failures);
        let is_due = u8::from(self.last_pause.is_none_or(has_passed));
        Ok(self.communicator.broadcast_value(is_due, 0)? == 1)
    }

    /// The folder's absolute name.
    pub fn folder(&self) -> &Path {
        &self.folder.root
    }

    /// Sets how many checkpoints remain after a save. Rank 0's number counts.
    pub fn set_keep(&mut self, count: usize) -> Result<()> {
        if count == 0 {
            bail!(Arg, "at least 1 checkpoint must be kept");
        }
        self.keep = count;
        Ok(())
    }

    /// Gives all ranks the error of any. Collective.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.communicator.agree(outcome)
    }

    /// Checks a box that the program has chosen for this rank against those of the others,
    /// and gives all ranks the error of any. Collective.
    pub fn check_box(&self, name: &str, piece: Result<Piece>) -> Result<Piece> {
        let piece = self.agree(piece)?;
        self.check_arrays(None, &[Described::of(name, &piece)]).map(|()| piece)
    }

    /// Returns once a new checkpoint is durable. Collective.
    pub fn save(&mut self, mut contents: Contents) -> Result<()> {
        self.timed(|this| {
            let (manifest, _counts) = this.prepare(&mut contents)?;
            match this.levels {
                Some(_) => this.start(manifest, &contents.arrays).and_then(|()| this.wait()),
                None => this.folder.save(manifest, &contents.arrays, Some(this.keep), None),
            }
        })
    }

    /// Copies the arrays and returns; a thread saves the copy. Collective.
    pub fn save_in_background(&mut self, mut contents: Contents) -> Result<()> {
        self.timed(|this| {
            let (manifest, _counts) = this.prepare(&mut contents)?;
            this.start(manifest, &contents.arrays)
        })
    }

    fn timed(&mut self, save: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let began = Instant::now();
        save(self).map(|()| self.last_pause = Some((Instant::now(), began.elapsed())))
    }

    fn start(&mut self, manifest: Manifest, arrays: &Pieces) -> Result<()> {
        let (communicator, folder, keep) = (&self.communicator, self.folder.clone(), self.keep);
        self.background = Some(match &self.levels {
            Some(levels) => Background::start_on_all(
                communicator,
                levels.copy(&folder, (manifest, keep), arrays),
            )?,
            None => {
                let place = self.room.clone();
                let save = |(pieces, room): (Pieces, _)| {
                    move || {
                        let saved = folder.save(manifest, &pieces, Some(keep), None);
                        *locked(&place) = Some(room);
                        saved
                    }
                };
                Background::start_on_all(communicator, self.copy(arrays).map(save))?
            }
        });
        Ok(())
    }

    /// Waits until the latest save is in the folder, and tells how that went. Local.
    pub fn wait(&mut self) -> Result<()> {
        self.wait_for_thread().and(self.levels.as_ref().map_or(Ok(()), |levels| levels.wait()))
    }

    /// The same, but with levels only until the hosts have it.
    pub fn wait_for_thread(&mut self) -> Result<()> {
        self.background.take().map_or(Ok(()), Background::wait)
    }

    /// The checkpoints whose manifests are sound, from the oldest. Collective.
    pub fn list(&mut self) -> Result<Vec<(PathBuf, Manifest)>> {
        self.wait()?;
        self.folder.list()
    }

    /// Fills `targets` from the newest sound checkpoint, or from that of `step`. Returns `None` if
    /// there are no checkpoints and no step is named. After an error they may hold anything. Collective.
    pub fn restore(
        &mut self,
        step: Option<u64>,
        targets: &mut Targets,
    ) -> Result<Option<Restored>> {
        self.wait_for_thread()?;
        let described = targets.iter().map(|(name, target)| match target {
            Target::Piece(piece) => Described::of(name, piece),
            Target::List { element, row, .. } => {
                Described { name, element, shape: row, piece: None }
            }
        });
        self.check_arrays(step, &described.collect::<Vec<_>>())?;
        if let Some(levels) = &self.levels
            && let Some(restored) = levels.restore(&self.folder, step, targets)?
        {
            if restore::is_restart(targets) {
                self.folder.known_step.fetch_max(restored.manifest.step, Relaxed);
            }
            return Ok(Some(restored));
        }
        self.wait()?;
        Arc::get_mut(&mut self.folder)
            .expect("no thread is left to share it")
            .restore(step, targets)
    }

    /// Turns the pieces into ones that hold each element once. They borrow the counts of lists.
    fn prepare(&mut self, contents: &mut Contents) -> Result<(Manifest, Vec<Vec<i64>>)> {
        self.wait_for_thread()?;
        let described = contents.arrays.iter().map(|(name, piece)| Described::of(name, piece));
        self.check_arrays(Some(contents.step), &described.collect::<Vec<_>>())?;
        for (name, piece) in &mut contents.arrays {
            match piece.share {
                Share::Replicated if self.communicator.rank() > 0 => piece.blocks.clear(),
                Share::Part => {
                    bail!(Arg, "{name:?} is only a part of an array, so it cannot be saved")
                }
                _ => {}
            }
        }
        let counts = lists::line_up(&self.communicator, &mut contents.arrays)?;
        Ok((self.agree(save::draft_manifest(contents))?, counts))
    }

    fn check_arrays(&self, step: Option<u64>, arrays: &[Described]) -> Result<()> {
        let mut description = format!("{step:?}");
        for Described { name, element, shape, piece } in arrays {
            let kind = piece.map(|piece| (piece.order as u8, piece.share as u8));
            description +=
                &format!("{name}/{}/{}/{kind:?}/", element.description(), product_text(shape));
        }
        let what = "step, or list of arrays with their shapes and types, for a checkpoint";
        check_same(&self.communicator, description.as_bytes(), what)?;
        manifest::check_names(arrays.iter().map(|array| array.name))?;
        arrays.iter().try_for_each(|array| match array.piece {
            Some(piece) if piece.share == Share::Boxes => {
                cover::check(&self.communicator, piece).map_err(about(array.name))
            }
            _ => Ok(()),
        })
    }

    fn copy(&self, arrays: &Pieces) -> Result<(Pieces, Snapshot)> {
        let needed = arrays.iter().map(|(_, piece)| piece.packed_len()).sum();
        let mut room = match locked(&self.room).take().filter(|room| room.len() >= needed) {
            Some(room) => room,
            None => Snapshot::new(needed)?,
        };
        let mut rest = room.bytes_for(arrays.iter().find_map(|(_, piece)| piece.device()));
        let mut copy = |(name, piece): &(String, Piece)| {
            let place = rest.split_off_mut(..piece.packed_len()).unwrap_or_default();
            // SAFETY: the room goes with the copies, and is not used again until they are saved.
            Ok((name.clone(), unsafe { piece.copied_to(place) }?))
        };
        Ok((arrays.iter().map(&mut copy).collect::<Result<_>>()?, room))
    }
}

/// What the ranks must agree on about an array.
struct Described<'a> {
    name: &'a str,
    element: &'a Element,
    shape: &'a [usize],
    piece: Option<&'a Piece>,
}

impl<'a> Described<'a> {
    fn of(name: &'a str, piece: &'a Piece) -> Self {
        let shape = &piece.shape[usize::from(piece.share == Share::List)..];
        Described { name, element: &piece.element, shape, piece: Some(piece) }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        let saved = self.wait();
        self.levels.iter().for_each(|levels| levels.tidy(saved.is_ok()));
        // The program has heard of a fault in its own calls.
        if let Some(error) = saved.err().filter(|error| !error.is_fault()) {
            self.folder.warn(format_args!("a save in the background failed: {error}"));
        }
    }
}

impl Folder {
    /// Tells the user, once for the job.
    fn warn(&self, text: std::fmt::Arguments) {
        use std::io::Write;
        if self.store.is_some() {
            let _ = std::io::stderr().write_all(format!("transom: warning: {text}\n").as_bytes());
        }
    }

    /// Runs `work` on rank 0, and gives all ranks its error. Collective.
    fn with_store(&self, work: impl FnOnce(&Store) -> Result<()>) -> Result<()> {
        self.communicator.agree(self.store.as_ref().map_or(Ok(()), work))
    }

    /// The store, in work that only rank 0 does.
    fn store(&self) -> &Store {
        self.store.as_ref().expect("rank 0 has the store")
    }
}
