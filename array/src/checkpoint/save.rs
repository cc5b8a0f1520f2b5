//! Writing a checkpoint.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Error, Info, Result};
use transom_io::Mode;

use super::{Contents, Entry, Folder, Manifest, Pieces, checksum};
use crate::Piece;
use crate::collective::path_from_first_rank;
use crate::npy::{self, Header};

/// From this many bytes on, a piece takes longer to sum than a thread takes to start.
const SUMMED_BESIDE: usize = 1 << 20;

/// The manifest of `contents`, but for the checksums.
pub(super) fn draft_manifest(contents: &Contents) -> Result<Manifest> {
    let entry = |(name, piece): &(String, Piece)| Entry {
        name: name.clone(),
        scalar: piece.scalar,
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
        self.with_store(|store| store.prune(keep)).map_err(|error| {
            Error::new(
                error.class(),
                format!("the checkpoint is saved, but an old one remains: {error}"),
            )
        })
    }

    /// Writes a durable file, and returns its checksum.
    fn write_array(&self, path: &Path, piece: &Piece) -> Result<u32> {
        let (communicator, header) = (&self.communicator, Header::of(piece));
        // Enough to keep the disk busy; more takes longer to map and free. See `transom bench checkpoint`.
        let hints = Info::from_iter([("direct_write", "true"), ("cb_buffer_size", "4M")]);
        let mode = Mode::WRITE_ONLY | Mode::CREATE | Mode::EXCLUSIVE;
        let share = beside(
            piece.len() * piece.scalar.bytes >= SUMMED_BESIDE,
            |pause| checksum::share_of(&header, piece, pause),
            || {
                npy::with_file(communicator, path, mode, &hints, |file| {
                    npy::write_contents(communicator, file, &header, piece)?;
                    file.sync()
                })
            },
        )?;
        checksum::combine(communicator, &header, communicator.agree(share)?)
    }
}

/// Gives what `compute` does if `write` succeeds. With `in_thread`, it works while the disk does,
/// and each of its pauses gives the core to the writer, without which the disk would stand still.
fn beside<T: Send>(
    in_thread: bool,
    compute: impl Fn(&dyn Fn()) -> T + Sync,
    write: impl FnOnce() -> Result<()>,
) -> Result<T> {
    let is_writing = AtomicBool::new(true);
    let compute = || {
        compute(&|| {
            if is_writing.load(Relaxed) {
                std::thread::yield_now();
            }
        })
    };
    std::thread::scope(|scope| {
        let spawn = || std::thread::Builder::new().spawn_scoped(scope, compute).ok();
        let thread = in_thread.then(spawn).flatten();
        let written = write();
        is_writing.store(false, Relaxed);
        written?;
        Ok(match thread {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => compute(),
        })
    })
}
