//! Writing a checkpoint.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Error, Helper, Info, Result, host, or_abort};
use transom_io::Mode;
use transom_transport::locked;

use super::unchanged::{self, Written};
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
    /// Without a number to `keep`, none is removed. See [`Store::begin`] for the other.
    pub(super) fn save(
        &self,
        mut manifest: Manifest,
        arrays: &Pieces,
        keep: Option<usize>,
        local_number: Option<u64>,
    ) -> Result<()> {
        let partial =
            path_from_first_rank(&self.communicator, || self.store().begin(local_number))?;
        let mut files = BTreeMap::new();
        let written =
            manifest.arrays.iter_mut().zip(arrays).try_for_each(|(entry, (name, piece))| {
                let old = locked(&self.history).candidate(name, keep);
                let file = self.write_array(&partial.join(entry.file_name()), piece, old)?;
                entry.crc32 = file.crc32;
                files.insert(
                    name.clone(),
                    Written { path: partial.with_extension("").join(entry.file_name()), ..file },
                );
                Ok(())
            });
        if let Err(error) =
            written.and_then(|()| self.with_store(|store| store.commit(&partial, &manifest)))
        {
            // A full disk should get its room back. If this fails too, the next save tries again.
            let _ = self.with_store(|store| store.clear_leftovers());
            return Err(error);
        }
        locked(&self.history).add(files);
        host().note_checkpoint();
        let Some(keep) = keep else { return Ok(()) };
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

    /// Makes a durable file, which is the `old` one if that has the same contents.
    fn write_array(&self, path: &Path, piece: &Piece, old: Option<Written>) -> Result<Written> {
        let (communicator, header) = (&self.communicator, Header::of(piece));
        let sample = unchanged::sample_of(&header, piece);
        let old = old.filter(|old| old.sample == sample);
        let early = old.as_ref().and_then(|_| sums_of(&header, piece, || {}).ok());
        let old =
            old.filter(|old| early.is_some_and(|(_, fingerprint)| fingerprint == old.fingerprint));
        if let (true, Some(old)) = (unchanged::link(communicator, old.as_ref(), path)?, old) {
            return Ok(old);
        }
        // Enough to keep the disk busy; more takes longer to map and free. See `transom bench checkpoint`.
        let hints = Info::from_iter([("direct_write", "true"), ("cb_buffer_size", "4M")]);
        let mode = Mode::WRITE_ONLY | Mode::CREATE | Mode::EXCLUSIVE;
        let write = || {
            npy::with_file(communicator, path, mode, &hints, |file| {
                npy::write_contents(communicator, file, &header, piece)?;
                file.sync()
            })
        };
        let sums = match early {
            Some(sums) => write().map(|()| Ok(sums)),
            None => sums_beside(&header, piece, write),
        };
        let (share, fingerprint) = communicator.agree(sums?)?;
        let crc32 = checksum::combine(communicator, &header, share)?;
        let len_and_time = self.store.as_ref().and_then(|_| unchanged::len_and_time(path));
        Ok(Written { path: path.into(), crc32, sample, fingerprint, len_and_time })
    }
}

/// This rank's term of the checksum, and the fingerprint of its piece.
fn sums_of(header: &Header, piece: &Piece, pause: impl Fn()) -> Result<(u32, u128)> {
    let mut hasher = unchanged::hasher_for(header, piece);
    let share = checksum::share_of(header, piece, |bytes| {
        hasher.write(bytes);
        pause();
    })?;
    Ok((share, hasher.finish_128()))
}

/// Gives those if `write` succeeds. A large piece is summed
/// while the disk works, and the pauses give the core to the writer, without which the disk would
/// stand still.
fn sums_beside(
    header: &Header,
    piece: &Piece,
    write: impl FnOnce() -> Result<()>,
) -> Result<Result<(u32, u128)>> {
    let is_writing = Arc::new(AtomicBool::new(true));
    let start = || {
        let (header, piece, is_writing) = (header.clone(), piece.clone(), is_writing.clone());
        let pause = move || {
            if is_writing.load(Relaxed) {
                std::thread::yield_now();
            }
        };
        Helper::Checksum.spawn(move || sums_of(&header, &piece, pause)).ok()
    };
    let thread = (piece.packed_len() >= SUMMED_BESIDE).then(start).flatten();
    // The thread reads the piece, so nothing may unwind past its join.
    let written = or_abort("a save", write);
    is_writing.store(false, Relaxed);
    let summed = thread.map(|thread| thread.join().unwrap_or_else(|it| resume_unwind(it)));
    written.map(|()| summed.unwrap_or_else(|| sums_of(header, piece, || {})))
}
