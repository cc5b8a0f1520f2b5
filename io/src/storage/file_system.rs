//! What differs between file systems. `docs/file-systems.md` gives the source of each entry.

use std::os::fd::AsFd;

use nix::sys::statfs::{Statfs, fstatfs};

use super::faults::{SystemCall, retrying};

/// What makes one host's writes visible on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// There is one cache. Only then is it safe to write through a mapping.
    Local,
    /// The file system keeps the hosts' caches alike, with locks.
    Locks,
    /// Only `O_DIRECT`, which needs no alignment here and below. The page cache would write back
    /// whole pages, with stale copies of other hosts' bytes.
    Direct,
    /// Besides that, closing a descriptor, which empties a buffer of the client's own.
    Close,
    /// Besides that, a sync, since a program with a cache of its own may lie behind the kernel.
    Sync,
}

/// Where the unit comes from that writes should be aligned to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alignment {
    /// `st_blksize`, and it matters little.
    Loose,
    /// `st_blksize`, which is also the unit of locks.
    Blocks,
    BeeGfsChunks,
    LustreStripes,
}

/// A kind of file system.
#[derive(Debug)]
pub struct FileSystem {
    pub(crate) name: &'static str,
    magics: &'static [u32],
    pub(crate) visibility: Visibility,
    pub(crate) alignment: Alignment,
    /// Whether a mapping takes short writes faster than system calls do.
    pub(crate) maps: bool,
    /// Whether reserving a large write's blocks beats allocating them page by page.
    pub(crate) reserves: bool,
}

const fn entry(
    name: &'static str,
    magics: &'static [u32],
    visibility: Visibility,
    alignment: Alignment,
) -> FileSystem {
    FileSystem { name, magics, visibility, alignment, maps: false, reserves: false }
}

const fn local(magics: &'static [u32], maps: bool, reserves: bool) -> FileSystem {
    FileSystem { maps, reserves, ..entry("local", magics, Visibility::Local, Alignment::Loose) }
}

/// The first entry is for any that has none, and assumes the worst.
static TABLE: [FileSystem; 11] = [
    entry("other", &[], Visibility::Sync, Alignment::Loose),
    // ext4 and XFS; Btrfs, tmpfs and overlayfs; ZFS, F2FS, bcachefs and ramfs.
    local(&[0xef53, 0x5846_5342], true, true),
    local(&[0x9123_683e, 0x0102_1994, 0x794c_7630], true, false),
    local(&[0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e, 0x8584_58f6], false, false),
    entry("lustre", &[0x0bd0_0bd0], Visibility::Locks, Alignment::LustreStripes),
    entry("gpfs", &[0x4750_4653], Visibility::Locks, Alignment::Blocks),
    entry("ceph", &[0x00c3_6400], Visibility::Locks, Alignment::Blocks),
    entry("shared disk", &[0x0116_1970, 0x7461_636f], Visibility::Locks, Alignment::Loose),
    entry("beegfs", &[0x1983_0326], Visibility::Close, Alignment::BeeGfsChunks),
    entry("nfs", &[0x6969], Visibility::Direct, Alignment::Loose),
    entry("fuse", &[0x6573_5546], Visibility::Sync, Alignment::Loose),
];

impl FileSystem {
    /// The one that holds `file`.
    pub fn of(file: impl AsFd) -> nix::Result<&'static FileSystem> {
        retrying(SystemCall::Stat, || fstatfs(&file)).map(FileSystem::described_by)
    }

    pub(super) fn described_by(found: Statfs) -> &'static FileSystem {
        let magic = found.filesystem_type().0 as u32;
        TABLE.iter().find(|entry| entry.magics.contains(&magic)).unwrap_or(&TABLE[0])
    }

    /// Its name for other ranks.
    pub(crate) fn number(&self) -> u32 {
        TABLE.element_offset(self).unwrap_or(0) as u32
    }

    pub(crate) fn numbered(number: u32) -> &'static FileSystem {
        TABLE.get(number as usize).unwrap_or(&TABLE[0])
    }

    /// Whether it is this host's own.
    pub fn is_local(&self) -> bool {
        self.visibility == Visibility::Local
    }

    /// Whether a host's cache can be stale.
    pub(crate) fn is_weak(&self) -> bool {
        !matches!(self.visibility, Visibility::Local | Visibility::Locks)
    }

    /// Whether `flock` surely keeps out every other process. Each shared file system has a way to
    /// be mounted on which it fails, or holds only within a host.
    pub fn has_flock(&self) -> bool {
        self.is_local()
    }
}
