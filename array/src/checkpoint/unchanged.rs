//! Arrays that have not changed, whose files a new checkpoint takes over as hard links.
//!
//! It takes the file of the checkpoint before last. So two checkpoints in a row share no file, and
//! damage to one leaves the other to fall back on.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use transom_comm::{Communicator, Result};
use twox_hash::XxHash3_128;
use zerocopy::IntoBytes;

use crate::Piece;
use crate::npy::Header;

/// Nearly every change shows in so many places of so many bytes.
const SAMPLES: usize = 64;
const SAMPLE_BYTES: usize = 64;

/// An array's file, and this rank's part in it.
#[derive(Clone)]
pub(super) struct Written {
    pub path: PathBuf,
    pub crc32: u32,
    pub sample: u128,
    pub fingerprint: u128,
    /// As rank 0 has seen them.
    pub len_and_time: Option<(u64, SystemTime)>,
}

/// The arrays of the last two saves, the latest first.
#[derive(Default)]
pub(super) struct History([BTreeMap<String, Written>; 2]);

impl History {
    pub fn add(&mut self, arrays: BTreeMap<String, Written>) {
        self.0[1] = std::mem::replace(&mut self.0[0], arrays);
    }

    pub fn candidate(&self, name: &str, keep: Option<usize>) -> Option<Written> {
        self.0[usize::from(keep != Some(1))].get(name).cloned()
    }
}

/// A hash of what `piece` is a part of, to which its elements can be added.
pub(super) fn hasher_for(header: &Header, piece: &Piece) -> XxHash3_128 {
    let mut hasher = XxHash3_128::new();
    hasher.write(&header.bytes);
    piece.blocks.iter().for_each(|block| hasher.write(block.spans.as_bytes()));
    hasher
}

pub(super) fn sample_of(header: &Header, piece: &Piece) -> u128 {
    let (mut hasher, mut bytes) = (hasher_for(header, piece), [0; SAMPLE_BYTES]);
    for mapping in piece.mappings(header.element.bytes(), header.order).flatten() {
        let len = mapping.memory.len();
        for first in (0..len).step_by((len / SAMPLES).max(SAMPLE_BYTES)) {
            let bytes = &mut bytes[..SAMPLE_BYTES.min(len - first)];
            mapping.memory.pack(first, bytes);
            hasher.write(bytes);
        }
    }
    hasher.finish_128()
}

pub(super) fn len_and_time(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::symlink_metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Gives the `old` file the name `path` too, if every rank has one and nobody has touched it. Collective.
pub(super) fn link(
    communicator: &Communicator,
    old: Option<&Written>,
    path: &Path,
) -> Result<bool> {
    let all_have_one = !communicator.all_gather_value(u8::from(old.is_some()))?.contains(&0);
    let Some(old) = old.filter(|_| all_have_one) else { return Ok(false) };
    let is_linked = old.len_and_time.is_some_and(|it| len_and_time(&old.path) == Some(it))
        && fs::hard_link(&old.path, path).is_ok();
    Ok(communicator.broadcast_value(u8::from(is_linked), 0)? == 1)
}
