//! A host's own folder of copies.
//!
//! Each array of each rank is a file of packed blocks, which is mapped and used again. An index,
//! written last, says which of them make up a rank's part of a checkpoint. Nothing is synced: the
//! checksums tell what a crash of the host has spoilt.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use memmap2::{Mmap, MmapMut, MmapOptions};
use nix::sys::resource::{Resource, getrlimit};
use serde::{Deserialize, Serialize};
use transom_comm::{Error, Rank, Result, bail, settings};
use transom_datatype::Order;
use transom_transport::digest::digest;
use transom_transport::locked;

use super::super::manifest::{is_sealed, sealed};
use super::super::{Entry, Manifest};
use crate::disk::{failed_to, open_regular};
use crate::{Block, Span};

const DEFAULT_PLACE: &str = "/dev/shm";

/// One rank's part of a checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Index {
    /// The [identity](super::super::store::Store::identity) of the shared folder.
    pub origin: u64,
    /// A random number, the same for all that is saved between opening and closing.
    pub run: u64,
    /// The number that the checkpoint has in the shared folder, if it gets there.
    pub number: u64,
    pub rank: Rank,
    pub ranks: usize,
    pub is_partners: bool,
    /// It has no checksums, and only rank 0's has the notes.
    pub manifest: Manifest,
    /// One for each of its arrays.
    pub parts: Vec<Part>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Part {
    pub file: String,
    /// The number of the checkpoint since which it has not changed.
    pub since: u64,
    pub len: usize,
    pub crc32: u32,
    pub is_fortran: bool,
    pub blocks: Vec<Vec<Span>>,
}

impl Index {
    pub fn file_name(&self) -> String {
        let Index { run, number, rank, .. } = self;
        let whose = if self.is_partners { "partner-of" } else { "rank" };
        format!("{run:016x}.checkpoint-{number:06}.{whose}-{rank}.json")
    }

    fn read(path: &Path) -> Result<Index> {
        let bytes = fs::read(path).map_err(failed_to("read", path))?;
        let index = serde_json::from_slice::<Index>(&bytes).ok().filter(|_| is_sealed(&bytes));
        match index.filter(|it| it.rank < it.ranks && it.parts.len() == it.manifest.arrays.len()) {
            Some(index) => Ok(index),
            None => bail!(Io, "{}: its checksum is wrong", path.display()),
        }
    }
}

impl Part {
    pub fn order(&self) -> Order {
        if self.is_fortran { Order::Fortran } else { Order::C }
    }

    /// Its blocks, if the file is at `address`.
    pub fn blocks_at(&self, address: usize, entry: &Entry) -> Result<Vec<Block>> {
        let (bytes, mut offset) = (entry.element.bytes(), 0);
        let block = |spans: &Vec<Span>| {
            let lens: Vec<usize> = spans.iter().map(|span| span.len).collect();
            let strides = Block::strides(&lens, bytes, self.order())?;
            let block = Block { spans: spans.clone(), address: address + offset, strides };
            offset += block.len() * bytes;
            if offset > self.len {
                bail!(Io, "the blocks of {} do not fit in it", self.file);
            }
            block.check(&entry.shape).map(|()| block)
        };
        self.blocks.iter().map(block).collect()
    }
}

pub(super) struct Local {
    pub folder: PathBuf,
    /// Begins the names of this run's files.
    run: String,
    rank: Rank,
    made: AtomicU64,
    /// Files that no index names any longer. Fresh pages would cost more than the copy.
    spares: Mutex<Vec<(String, MmapMut)>>,
}

/// A mapped file, which becomes a spare when it is dropped.
pub(super) struct Slot {
    pub file: String,
    map: Option<MmapMut>,
    len: usize,
    local: Arc<Local>,
}

impl Local {
    /// Makes this user's folder for the checkpoints of `root`, unless it is there.
    pub fn open(root: &Path, run: u64, rank: Rank) -> Result<Local> {
        let place = settings::LOCAL_CHECKPOINTS.text().unwrap_or(DEFAULT_PLACE.into());
        let (user, key) = (nix::unistd::geteuid(), digest(root.as_os_str().as_encoded_bytes()));
        let folder = std::path::absolute(place.trim())?.join(format!("transom-{user}-{key:016x}"));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let found = made
            .and_then(|()| fs::symlink_metadata(&folder))
            .map_err(failed_to("create", &folder))?;
        if !found.is_dir() || found.uid() != user.as_raw() || found.mode() & 0o077 != 0 {
            bail!(Access, "{} is not a folder that this user alone can enter", folder.display());
        }
        Ok(Local {
            folder,
            run: format!("{run:016x}."),
            rank,
            made: 0.into(),
            spares: Mutex::default(),
        })
    }

    pub fn slot(self: &Arc<Self>, len: usize) -> Result<Slot> {
        let mut spares = locked(&self.spares);
        spares.sort_by_key(|(_, map)| map.len());
        let fitting = spares.partition_point(|(_, map)| map.len() < len);
        let (file, map) = match spares.get(fitting).filter(|(_, map)| map.len() / 2 <= len) {
            Some(_) => spares.remove(fitting),
            // A list that has grown will probably grow again.
            None if fitting > 0 && spares[fitting - 1].1.len() > len / 2 => {
                self.remove(&spares.remove(fitting - 1).0);
                self.create(len + len / 8)?
            }
            None => self.create(len)?,
        };
        Ok(Slot { file, map: Some(map), len, local: self.clone() })
    }

    fn create(&self, len: usize) -> Result<(String, MmapMut)> {
        let name = format!("{}data-{}-{}", self.run, self.rank, self.made.fetch_add(1, Relaxed));
        let (path, len) = (self.folder.join(&name), len.max(1));
        let create = || {
            let file =
                File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
            // The kernel would answer with a signal.
            if getrlimit(Resource::RLIMIT_FSIZE)?.0 < len as u64 {
                return Err(ErrorKind::FileTooLarge.into());
            }
            // Otherwise a full file system would be a bus error.
            nix::fcntl::posix_fallocate(&file, 0, len as i64)?;
            // SAFETY: the folder is private, and only this process writes the file.
            unsafe { MmapOptions::new().populate().map_mut(&file) }
        };
        let map = create().map_err(failed_to("create", &path)).map_err(|error| {
            self.remove(&name);
            let variable = settings::LOCAL_CHECKPOINTS.variable;
            Error::new(error.class(), format!("{error}; {variable} says where such copies go"))
        })?;
        Ok((name, map))
    }

    pub fn map(&self, part: &Part) -> Result<Mmap> {
        let path = self.folder.join(&part.file);
        let (file, len) = open_regular(&path)?;
        if len < part.len as u64 {
            bail!(Io, "{} has {len} bytes, but was saved with {}", path.display(), part.len);
        }
        // SAFETY: the folder is private, and a file is written only while no index names it.
        unsafe { MmapOptions::new().len(part.len).map(&file) }.map_err(failed_to("map", &path))
    }

    pub fn write(&self, index: &Index) -> Result<()> {
        let path = self.folder.join(index.file_name());
        let draft = path.with_extension("partial");
        let written = fs::write(&draft, sealed(index)).and_then(|()| fs::rename(&draft, &path));
        written.map_err(failed_to("write", &path))
    }

    /// What stays by mistake is removed with the folder.
    pub fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.folder.join(name));
    }

    fn names(&self) -> Result<Vec<String>> {
        match fs::read_dir(&self.folder) {
            Ok(entries) => {
                Ok(entries.flatten().flat_map(|it| it.file_name().into_string()).collect())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(failed_to("list", &self.folder)(error)),
        }
    }

    /// Each index, or what is wrong with it.
    pub fn indices(&self) -> Result<Vec<std::result::Result<Index, String>>> {
        let names = self.names()?.into_iter().filter(|name| name.ends_with(".json"));
        Ok(names
            .map(|name| Index::read(&self.folder.join(name)).map_err(|it| it.to_string()))
            .collect())
    }

    /// The indices go first, so that none names a missing file.
    pub fn remove_other_runs(&self) {
        let mut names = self.names().unwrap_or_default();
        names.sort_by_key(|name| !name.ends_with(".json"));
        names.iter().filter(|name| !name.starts_with(&self.run)).for_each(|name| self.remove(name));
    }

    pub fn remove_all(&self) {
        let names = self.names().unwrap_or_default();
        names.iter().filter(|name| name.ends_with(".json")).for_each(|name| self.remove(name));
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl Slot {
    pub fn bytes(&self) -> &[u8] {
        &self.map.as_deref().unwrap_or_default()[..self.len]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map.as_deref_mut().unwrap_or_default()[..self.len]
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let file = std::mem::take(&mut self.file);
        locked(&self.local.spares).extend(self.map.take().map(|map| (file, map)));
    }
}
