//! Lists and checks checkpoints in one process, without a job and without the folder's lock.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use transom_comm::{Result, bail};

use super::store::{self, MANIFEST};
use super::{Entry, Manifest};
use crate::disk::{failed_to, open_regular};
use crate::npy::Header;

const READ_BYTES: usize = 256 << 10;

/// A checkpoint on disk.
#[derive(Clone, Debug)]
pub struct Listed {
    /// Its folder.
    pub folder: PathBuf,
    /// What it holds, or why that cannot be read.
    pub manifest: Result<Manifest>,
}

/// The checkpoints in `root`, from the oldest; or `root` alone if it is itself a checkpoint.
pub fn list(root: &Path) -> Result<Vec<Listed>> {
    let folders = match root.join(MANIFEST).exists() {
        true => vec![root.to_owned()],
        false => store::checkpoints_in(root)?
            .into_iter()
            .map(|number| store::folder_of(root, number))
            .collect(),
    };
    let listed = folders
        .into_iter()
        .map(|folder| Listed { manifest: Manifest::read(&folder.join(MANIFEST)), folder });
    Ok(listed.filter(|listed| listed.manifest.is_ok() || !listed.is_gone()).collect())
}

impl Listed {
    /// Reads all its files, and fails with the first that is damaged.
    pub fn verify(&self) -> Result<()> {
        self.manifest.clone()?.arrays.iter().try_for_each(|entry| {
            let path = self.folder.join(entry.file_name());
            let (start, len) = Header::read_start(&path)?;
            check_header(&path, entry, &start, len)?;
            check_sum(&path, entry, checksum_of(&path)?)
        })
    }

    /// Whether a running job has pruned it since it was listed.
    pub fn is_gone(&self) -> bool {
        !store::is_checkpoint(&self.folder)
    }
}

/// The header of the file of `entry`, if it and the file's length are what the manifest says.
pub(super) fn check_header(path: &Path, entry: &Entry, start: &[u8], len: u64) -> Result<Header> {
    let header = Header::of_file(path, start, len)?;
    if (header.scalar, header.is_foreign, &header.shape) != (entry.scalar, false, &entry.shape) {
        bail!(Io, "{} does not have the type and shape that the manifest gives", path.display());
    }
    if len != entry.bytes || len != header.file_len() {
        bail!(
            Io,
            "{} has {len} bytes, which its header and the manifest do not both give",
            path.display()
        );
    }
    Ok(header)
}

pub(super) fn check_sum(path: &Path, entry: &Entry, found: u32) -> Result<()> {
    if found != entry.crc32 {
        bail!(
            Io,
            "{} has the checksum {found}, but was saved with {}",
            path.display(),
            entry.crc32
        );
    }
    Ok(())
}

fn checksum_of(path: &Path) -> Result<u32> {
    let mut reader = BufReader::with_capacity(READ_BYTES, open_regular(path)?.0);
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let bytes = reader.fill_buf().map_err(failed_to("read", path))?;
        if bytes.is_empty() {
            return Ok(hasher.finalize());
        }
        hasher.update(bytes);
        let len = bytes.len();
        reader.consume(len);
    }
}
