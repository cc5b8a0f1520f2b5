//! Writing a checkpoint.

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Error, Helper, Info, Result, or_abort};
use transom_io::Mode;

use super::{Contents, Entry, Folder, Manifest, Pieces, Store, checksum};
use crate::Piece;
use crate::collective::path_from_first_rank;
use crate::npy::{self, Header};

/// From this many bytes on, a piece takes longer to sum than a thread takes to start.
const SUMMED_BESIDE: usize = 1 << 20;

/// The manifest of `contents`, but for the checksums.
pub(super) fn draft_manifest(contents: &Contents) -> Result<Manifest> {
    let entry = |(name, piece): &(String, Piece)| Entry {
        name: name.clone(),
        element: piece.element.packed(),
        shape: piece.shape.clone(),
        bytes: Header::of(piece).file_len(),
        crc32: 0,
    };
    Manifest::new(
        contents.step,
        contents.metadata.clone(),
        contents.arrays.iter().map(entry).collect(),
    )
}

impl Folder {
    pub(super) fn save(&self, mut manifest: Manifest, arrays: &Pieces, keep: usize) -> Result<()> {
        let partial = path_from_first_rank(&self.communicator, || self.store().begin())?;
        let written = manifest.arrays.iter_mut().zip(arrays).try_for_each(|(entry, (_, piece))| {
            entry.crc32 = self.write_array(&partial.join(entry.file_name()), piece)?;
            Ok(())
        });
        if let Err(error) =
            written.and_then(|()| self.with_store(|store| store.commit(&partial, &manifest)))
        {
            // A full disk should get its room back. If this fails too, the next save tries again.
            let _ = self.with_store(|store| store.clear_leftovers());
            return Err(error);
        }
        self.with_store(|store| self.prune(store, keep, manifest.step)).map_err(|error| {
            Error::new(
                error.class(),
                format!("the checkpoint is saved, but an old one remains: {error}"),
            )
        })
    }

    fn prune(&self, store: &Store, keep: usize, step: u64) -> Result<()> {
        let known_step = self.known_step.fetch_max(step, Relaxed).max(step);
        if let Some(later) = store.prune(keep, known_step)? {
            let root = self.root.display();
            self.warned_of_later.call_once(|| {
                self.warn(format_args!(
                    "step {step} is saved, but {root} also holds step {later}, which this job has \
                     not restored; it stays, though a restart takes the one that was saved last"
                ))
            });
        }
        Ok(())
    }

    /// Writes a durable file, and returns its checksum.
    fn write_array(&self, path: &Path, piece: &Piece) -> Result<u32> {
        let (communicator, header) = (&self.communicator, Header::of(piece));
        // Enough to keep the disk busy; more takes longer to map and free. See `transom bench checkpoint`.
        let hints = Info::from_iter([("direct_write", "true"), ("cb_buffer_size", "4M")]);
        let mode = Mode::WRITE_ONLY | Mode::CREATE | Mode::EXCLUSIVE;
        let share = checksum_beside(&header, piece, || {
            npy::with_file(communicator, path, mode, &hints, |file| {
                npy::write_contents(communicator, file, &header, piece)?;
                file.sync()
            })
        })?;
        checksum::combine(communicator, &header, communicator.agree(share)?)
    }
}

/// Gives this rank's term of the checksum if `write` succeeds. That of a large piece is taken
/// while the disk works, and its pauses give the core to the writer, without which the disk would
/// stand still.
fn checksum_beside(
    header: &Header,
    piece: &Piece,
    write: impl FnOnce() -> Result<()>,
) -> Result<Result<u32>> {
    let is_writing = Arc::new(AtomicBool::new(true));
    let start = || {
        let (header, piece, is_writing) = (header.clone(), piece.clone(), is_writing.clone());
        let pause = move || {
            if is_writing.load(Relaxed) {
                std::thread::yield_now();
            }
        };
        Helper::Checksum.spawn(move || checksum::share_of(&header, &piece, &pause)).ok()
    };
    let thread = (piece.packed_len() >= SUMMED_BESIDE).then(start).flatten();
    // The thread reads the piece, so nothing may unwind past its join.
    let written = or_abort("a save", write);
    is_writing.store(false, Relaxed);
    let summed = thread.map(|thread| thread.join().unwrap_or_else(|it| resume_unwind(it)));
    written.map(|()| summed.unwrap_or_else(|| checksum::share_of(header, piece, &|| {})))
}
