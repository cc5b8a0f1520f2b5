//! Lists and checks checkpoints in one process, without a job and without the folder's lock.

use std::path::{Path, PathBuf};

use transom_comm::{Result, bail};

use super::restore::{Refusal, Restoring, Search, parse_manifest, unless_missing};
use super::store::{self, MANIFEST};
use super::{Entry, Manifest, Restored, checksum};
use crate::npy::Header;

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
    let folders = folders_in(root)?;
    let listed = folders
        .into_iter()
        .map(|folder| Listed { manifest: Manifest::read(&folder.join(MANIFEST)), folder });
    Ok(listed.filter(|listed| listed.manifest.is_ok() || !listed.is_gone()).collect())
}

fn folders_in(root: &Path) -> Result<Vec<PathBuf>> {
    if root.join(MANIFEST).exists() {
        return Ok(vec![root.to_owned()]);
    }
    Ok(store::checkpoints_in(root)?
        .into_iter()
        .map(|number| store::folder_of(root, number))
        .collect())
}

/// The newest sound checkpoint of those that [`list`] gives, or the newest one of `step`.
pub fn find(root: &Path, step: Option<u64>) -> Result<Restored> {
    let mut search = Search::new(root, step);
    for folder in folders_in(root)?.into_iter().rev() {
        let path = folder.join(MANIFEST);
        let manifest = parse_manifest(&path, Manifest::read_bytes(&path));
        match search.try_one(&folder, manifest, |manifest| verify(&folder, manifest)) {
            Ok(Some(found)) => return Ok(found),
            Ok(None) | Err(Refusal::Damaged(_)) => {}
            Err(Refusal::Other(error)) => return Err(error),
        }
    }
    search.give_up()?;
    bail!(NoSuchFile, "there are no checkpoints in {}", root.display())
}

fn verify(folder: &Path, manifest: &Manifest) -> Restoring<()> {
    manifest.arrays.iter().try_for_each(|entry| {
        let path = folder.join(entry.file_name());
        let (start, len) = Header::read_start(&path).map_err(unless_missing)?;
        let header = check_header(&path, entry, &start, len).map_err(Refusal::Damaged)?;
        let found = checksum::of_file_alone(&header, &path).map_err(unless_missing)?;
        check_sum(&path, entry, found).map_err(Refusal::Damaged)
    })
}

impl Listed {
    /// Reads all its files, and fails with the first that is damaged.
    pub fn verify(&self) -> Result<()> {
        verify(&self.folder, &self.manifest.clone()?)
            .map_err(|(Refusal::Damaged(it) | Refusal::Other(it))| it)
    }

    /// The header of the file of `entry`, if that has the right length. It reads no elements.
    pub fn header(&self, entry: &Entry) -> Result<Header> {
        let path = self.folder.join(entry.file_name());
        let (start, len) = Header::read_start(&path)?;
        check_header(&path, entry, &start, len)
    }

    /// Whether a running job has pruned it since it was listed.
    pub fn is_gone(&self) -> bool {
        !store::is_checkpoint(&self.folder)
    }
}

/// The header of the file of `entry`, if it and the file's length are what the manifest says.
pub(super) fn check_header(path: &Path, entry: &Entry, start: &[u8], len: u64) -> Result<Header> {
    let header = Header::of_file(path, start, len)?;
    if (&header.element, header.is_foreign, &header.shape) != (&entry.element, false, &entry.shape)
    {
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
