//! Checkpoints of arrays.

use std::fmt;
use std::path::Path;

use ndarray::Dimension;
use transom_array::checkpoint::{self, Contents, Pieces};

use super::{Array, Number};
use crate::{Communicator, Error, Result};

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
    arrays: Result<Pieces>,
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

    /// Begins to describe a checkpoint of the program at `step`.
    pub fn save(&mut self, step: u64) -> Save<'_> {
        Save { checkpoints: self, contents: Ok(Contents { step, ..Contents::default() }) }
    }

    /// Begins to describe a restart.
    pub fn restore(&mut self) -> Restore<'_> {
        Restore { checkpoints: self, arrays: Ok(Pieces::new()) }
    }

    /// Waits for the save in the background, if there is one, and tells how it went.
    ///
    /// The next save or restore does this too, and so do finalizing and dropping, which can only print the error.
    pub fn wait(&mut self) -> Result<()> {
        let _call = transom_comm::Call::enter("Checkpoints::wait");
        self.inner.wait()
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
        let contents = self.contents.and_then(|mut contents| {
            // SAFETY: the array is borrowed until `self` is written, and is only read.
            contents.arrays.push((name.into(), unsafe { array.piece() }?));
            Ok(contents)
        });
        Save { contents, ..self }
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
        self.checkpoints.inner.save(self.contents?)
    }

    /// Collective: returns once the arrays are copied in memory, and saves the copy in a thread.
    ///
    /// [`Checkpoints::wait`] tells how that went. The copy's memory is kept for the next save.
    pub fn write_in_background(self) -> Result<()> {
        let _call = transom_comm::Call::enter("Save::write_in_background");
        self.checkpoints.inner.save_in_background(self.contents?)
    }
}

impl<'a> Restore<'a> {
    /// Adds an array, which must have the shape and type that were saved under `name`.
    pub fn array<T: Number, D: Dimension>(self, name: &str, array: &'a mut Array<T, D>) -> Self {
        let arrays = self.arrays.and_then(|mut arrays| {
            // SAFETY: the array is borrowed mutably until `self` is read.
            arrays.push((name.into(), unsafe { array.piece() }?));
            Ok(arrays)
        });
        Restore { arrays, ..self }
    }

    /// Collective: fills the arrays from the newest sound checkpoint, with a warning on standard
    /// error for each damaged one. If there are no checkpoints it returns `None` and changes nothing.
    ///
    /// It fails if all are damaged, and the arrays may then hold anything. Halos are not restored.
    pub fn read(self) -> Result<Option<Restored>> {
        let _call = transom_comm::Call::enter("Restore::read");
        Ok(self.checkpoints.inner.restore(&self.arrays?)?.map(|inner| Restored { inner }))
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
