//! Checkpoints of arrays.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ndarray::{ArrayViewMut, AsArray, Dimension, aview0, aview1};
use transom_array::checkpoint::{self, Contents, Manifest, Pieces, Room, Target, add_block};
use transom_array::{Piece, Share};

use super::{Array, Number, pieces};
use crate::{Communicator, Element, Error, Result};

/// A folder of checkpoints, which this job alone may use until it drops the value.
///
/// Saving is all or nothing and durable: after a kill or a power cut at any moment, a restart
/// finds the new checkpoint or the one before. A restart may have any number of ranks and any
/// decomposition. Errors reach all ranks alike.
///
/// ```
/// use transom::array::{Array, Checkpoints, Decomposition};
///
/// # let scratch = tempfile::tempdir().unwrap();
/// # let folder = scratch.path();
/// transom::launch(2, |world| {
///     let mut field = Array::<f64, _>::new(world, &Decomposition::new([40, 30]))?;
///     let mut checkpoints = Checkpoints::open(world, folder)?;
///     let restored = checkpoints.restore().array("field", &mut field).read()?;
///     for step in restored.map_or(0, |found| found.step()) + 1..=3 {
///         field.local_mut().mapv_inplace(|value| value + 1.0);
///         checkpoints.save(step).array("field", &field).write()?;
///     }
///     Ok(())
/// })?;
/// # Ok::<(), transom::Error>(())
/// ```
pub struct Checkpoints {
    inner: checkpoint::Checkpoints,
}

/// A checkpoint to be saved. All ranks give the same step and the same arrays in the same order.
///
/// An array cannot change between being added and being written.
#[must_use = "nothing is saved until it is written"]
pub struct Save<'a> {
    checkpoints: &'a mut Checkpoints,
    contents: Result<Contents>,
}

/// The arrays to be filled from a checkpoint, which may hold others too.
#[must_use = "nothing is restored until it is read"]
pub struct Restore<'a> {
    checkpoints: &'a mut Checkpoints,
    step: Option<u64>,
    wanted: Result<Wanted<'a>>,
}

#[derive(Default)]
struct Wanted<'a> {
    pieces: Pieces,
    lists: Vec<(String, crate::element::Saved, &'a mut dyn Room)>,
}

/// A checkpoint in the folder, as its manifest describes it. Its arrays have not been checked.
#[derive(Clone, Debug)]
pub struct Saved {
    folder: PathBuf,
    manifest: Manifest,
}

/// The checkpoint that a job has restarted from.
#[derive(Clone, Debug)]
pub struct Restored {
    inner: checkpoint::Restored,
}

impl Checkpoints {
    /// Collective: creates the folder if need be, and locks it against other jobs.
    pub fn open(communicator: &Communicator, folder: impl AsRef<Path>) -> Result<Checkpoints> {
        let _call = transom_comm::Call::enter("Checkpoints::open");
        Ok(Checkpoints {
            inner: checkpoint::Checkpoints::open(communicator.raw(), folder.as_ref())?,
        })
    }

    /// Sets how many checkpoints remain after each save: at least 1, and 2 by default.
    ///
    /// One of a later step than this job has restored or saved is never removed.
    pub fn keep(mut self, count: usize) -> Result<Checkpoints> {
        self.inner.set_keep(count).map(|()| self)
    }

    /// Collective: has each save go to its host's memory and to a partner host first, and on to the
    /// folder as often as that keeps up. A restore takes the newest checkpoint of any level.
    pub fn in_levels(mut self) -> Result<Checkpoints> {
        let _call = transom_comm::Call::enter("Checkpoints::in_levels");
        self.inner.use_levels().map(|()| self)
    }

    /// Collective: whether it is time to save, by the pause of the last save and the job's mean time
    /// between failures. Before the first save it always is.
    pub fn is_due(&self, between_failures: Duration) -> Result<bool> {
        let _call = transom_comm::Call::enter("Checkpoints::is_due");
        self.inner.is_due(between_failures)
    }

    /// Begins to describe a checkpoint of the program at `step`.
    pub fn save(&mut self, step: u64) -> Save<'_> {
        Save { checkpoints: self, contents: Ok(Contents { step, ..Contents::default() }) }
    }

    /// Begins to describe a restart.
    pub fn restore(&mut self) -> Restore<'_> {
        Restore { checkpoints: self, step: None, wanted: Ok(Wanted::default()) }
    }

    /// Collective: the checkpoints, from the oldest, but for those whose manifest is damaged.
    pub fn list(&mut self) -> Result<Vec<Saved>> {
        let _call = transom_comm::Call::enter("Checkpoints::list");
        Ok(self
            .inner
            .list()?
            .into_iter()
            .map(|(folder, manifest)| Saved { folder, manifest })
            .collect())
    }

    /// Waits for the save in the background, if there is one, and tells how it went.
    ///
    /// The next save or restore does this too, and so do finalizing and dropping, which can only print the error.
    pub fn wait(&mut self) -> Result<()> {
        let _call = transom_comm::Call::enter("Checkpoints::wait");
        self.inner.wait()
    }

    /// Like [`wait`](Self::wait), but with levels only until the hosts have the save.
    pub fn wait_for_hosts(&mut self) -> Result<()> {
        let _call = transom_comm::Call::enter("Checkpoints::wait_for_hosts");
        self.inner.wait_for_thread()
    }
}

impl fmt::Debug for Checkpoints {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Checkpoints").field(&self.inner.folder()).finish()
    }
}

impl<'a> Save<'a> {
    /// Adds an array, to be saved as `NAME.npy`. A name has letters, digits, `_`, `-` and `.`.
    pub fn array<T: Number, D: Dimension>(self, name: &str, array: &'a Array<T, D>) -> Self {
        // SAFETY: the array is borrowed until `self` is written, and is only read.
        self.with(name, Ok(unsafe { array.piece() }))
    }

    /// Adds a block of the program's own, which lies at `start` in an array of `shape`. It may be any view.
    ///
    /// A rank gives the name again for each further block, and an empty one if it has none.
    /// The blocks of all ranks must hold each element once.
    pub fn block<T: Element, D: Dimension>(
        self,
        name: &str,
        shape: &[usize],
        start: &[usize],
        block: impl AsArray<'a, T, D>,
    ) -> Self {
        // SAFETY: as in `array`.
        self.with(name, unsafe {
            pieces::of_box(block.into().raw_view(), shape, start, Share::Boxes)
        })
    }

    /// Adds data that every rank holds. Rank 0's is saved.
    pub fn replicated<T: Element, D: Dimension>(
        self,
        name: &str,
        data: impl AsArray<'a, T, D>,
    ) -> Self {
        // SAFETY: as in `array`.
        self.with(name, unsafe { pieces::of_whole(data.into().raw_view(), Share::Replicated) })
    }

    /// The same for one number or struct.
    pub fn value<T: Element>(self, name: &str, value: &'a T) -> Self {
        self.replicated(name, aview0(value))
    }

    /// Adds this rank's part of a list, such as its particles. Ranks may have any number of them.
    pub fn records<T: Element>(self, name: &str, records: &'a [T]) -> Self {
        // SAFETY: as in `array`.
        self.with(name, unsafe { pieces::of_whole(aview1(records).raw_view(), Share::List) })
    }

    fn with(self, name: &str, piece: Result<Piece>) -> Self {
        let add = |mut contents: Contents| {
            add_block(&mut contents.arrays, name, piece?).map(|()| contents)
        };
        Save { contents: self.contents.and_then(add), ..self }
    }

    /// Adds a note, such as the simulated time. Rank 0's notes are saved, up to 1 MiB in all.
    pub fn metadata(mut self, key: &str, value: impl ToString) -> Self {
        if let Ok(contents) = &mut self.contents {
            contents.metadata.insert(key.into(), value.to_string());
        }
        self
    }

    /// Collective: returns once the checkpoint is durable and the oldest are removed.
    pub fn write(self) -> Result<()> {
        let _call = transom_comm::Call::enter("Save::write");
        let checkpoints = &mut self.checkpoints.inner;
        checkpoints.save(checkpoints.agree(self.contents)?)
    }

    /// Collective: returns once the arrays are copied in memory, and saves the copy in a thread.
    ///
    /// [`Checkpoints::wait`] tells how that went. The copy's memory is kept for the next save.
    pub fn write_in_background(self) -> Result<()> {
        let _call = transom_comm::Call::enter("Save::write_in_background");
        let checkpoints = &mut self.checkpoints.inner;
        checkpoints.save_in_background(checkpoints.agree(self.contents)?)
    }
}

impl<'a> Restore<'a> {
    /// Adds an array, which must have the shape and type that were saved under `name`.
    pub fn array<T: Number, D: Dimension>(self, name: &str, array: &'a mut Array<T, D>) -> Self {
        // SAFETY: the array is borrowed mutably until `self` is read.
        self.with(name, Ok(unsafe { array.piece() }))
    }

    /// Adds a block, as [`Save::block`] does. The blocks need not be those that were saved.
    pub fn block<T: Element, D: Dimension>(
        self,
        name: &str,
        shape: &[usize],
        start: &[usize],
        block: impl Into<ArrayViewMut<'a, T, D>>,
    ) -> Self {
        // SAFETY: as in `array`.
        self.with(name, unsafe { pieces::of_box(writable(block), shape, start, Share::Boxes) })
    }

    /// Adds any one box of an array of `shape`, whatever the other ranks read of it.
    ///
    /// The whole file is still checked. Reading only parts does not count as a restart.
    pub fn part<T: Element, D: Dimension>(
        self,
        name: &str,
        shape: &[usize],
        start: &[usize],
        part: impl Into<ArrayViewMut<'a, T, D>>,
    ) -> Self {
        // SAFETY: as in `array`.
        self.with(name, unsafe { pieces::of_box(writable(part), shape, start, Share::Part) })
    }

    /// Adds data that every rank gets whole.
    pub fn replicated<T: Element, D: Dimension>(
        self,
        name: &str,
        data: impl Into<ArrayViewMut<'a, T, D>>,
    ) -> Self {
        // SAFETY: as in `array`.
        self.with(name, unsafe { pieces::of_whole(writable(data), Share::Replicated) })
    }

    /// The same for one number or struct.
    pub fn value<T: Element>(self, name: &str, value: &'a mut T) -> Self {
        self.replicated(
            name,
            ndarray::aview_mut1(std::slice::from_mut(value)).index_axis_move(ndarray::Axis(0), 0),
        )
    }

    /// Adds a list. On as many ranks as saved it, each gets its own records back; otherwise even shares.
    pub fn records<T: Element>(self, name: &str, records: &'a mut Vec<T>) -> Self {
        let wanted = self.wanted.and_then(|mut wanted| {
            wanted.lists.push((name.into(), T::saved()?, pieces::room_in(records)));
            Ok(wanted)
        });
        Restore { wanted, ..self }
    }

    /// Chooses the checkpoint of `step` in place of the newest. It is an error if none is sound.
    pub fn step(self, step: u64) -> Self {
        Restore { step: Some(step), ..self }
    }

    fn with(self, name: &str, piece: Result<Piece>) -> Self {
        let add =
            |mut wanted: Wanted<'a>| add_block(&mut wanted.pieces, name, piece?).map(|()| wanted);
        Restore { wanted: self.wanted.and_then(add), ..self }
    }

    /// Collective: fills the arrays from the newest sound checkpoint, with a warning on standard
    /// error for each damaged one. If there are no checkpoints it returns `None` and changes nothing.
    ///
    /// It fails if all are damaged, and the arrays may then hold anything. Halos are not restored.
    pub fn read(self) -> Result<Option<Restored>> {
        let _call = transom_comm::Call::enter("Restore::read");
        let checkpoints = &mut self.checkpoints.inner;
        let Wanted { pieces, lists } = checkpoints.agree(self.wanted)?;
        let pieces = pieces.into_iter().map(|(name, piece)| (name, Target::Piece(piece)));
        let lists = (lists.into_iter()).map(|(name, item, room)| {
            (name, Target::List { element: item.element, row: item.shape, room })
        });
        Ok(checkpoints
            .restore(self.step, &mut pieces.chain(lists).collect())?
            .map(|inner| Restored { inner }))
    }
}

/// A raw view that keeps the right to write.
fn writable<'a, T: 'a, D: Dimension>(
    view: impl Into<ArrayViewMut<'a, T, D>>,
) -> ndarray::RawArrayView<T, D> {
    view.into().raw_view_mut().raw_view()
}

impl Saved {
    /// The step that it was saved at.
    pub fn step(&self) -> u64 {
        self.manifest.step
    }

    /// The note that was saved under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.manifest.metadata.get(key).map(String::as_str)
    }

    /// Its own folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The names of its arrays.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.manifest.arrays.iter().map(|entry| entry.name.as_str())
    }

    /// The lengths of the array of that name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.manifest.entry(name).ok()?.shape)
    }
}

impl Restored {
    /// The step that it was saved at.
    pub fn step(&self) -> u64 {
        self.inner.manifest.step
    }

    /// The note that was saved under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.inner.manifest.metadata.get(key).map(String::as_str)
    }

    /// Its own folder.
    pub fn folder(&self) -> &Path {
        &self.inner.folder
    }

    /// What was wrong with each newer checkpoint, from the newest.
    pub fn skipped(&self) -> &[Error] {
        &self.inner.skipped
    }
}
