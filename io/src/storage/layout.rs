//! How a file is spread over a file system's storage targets, through the kernel's interface alone.
//!
//! The structures are those of Lustre's `lustre_user.h` and BeeGFS's `beegfs_client.h`.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::file_system::{Alignment, FileSystem};

/// Stripes of `unit` bytes go to `count` targets in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Striping {
    /// The offset from which it applies.
    start: u64,
    pub unit: u32,
    /// Zero if it is unknown, or if no lock covers a target.
    pub count: u16,
    pub first_target: u16,
}

/// As a count, all targets. As a first target, any or an unknown one.
pub(crate) const ANY: u16 = u16::MAX;

impl Striping {
    /// Leaves everything to the file system.
    pub const DEFAULT: Striping = Striping::of_unit(0);

    pub const fn of_unit(unit: u32) -> Striping {
        Striping { start: 0, unit, count: 0, first_target: ANY }
    }
}

/// What all ranks take a file's place to be.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Layout {
    file_system: u32,
    len: u32,
    /// In ascending order. Lustre can change the striping as a file grows.
    components: [Striping; 8],
}

impl Layout {
    /// What cannot be read is taken to be blocks of `io_unit` bytes.
    pub fn of(file: BorrowedFd, file_system: &FileSystem, io_unit: u32) -> Layout {
        let found = match file_system.alignment {
            Alignment::Loose | Alignment::Blocks => None,
            Alignment::BeeGfsChunks => beegfs_chunk(file).map(|unit| vec![Striping::of_unit(unit)]),
            Alignment::LustreStripes => lustre_attribute(file).and_then(|it| parse_lustre(&it)),
        };
        let mut layout = Layout { file_system: file_system.number(), ..Layout::new_zeroed() };
        layout.components[0] = Striping::of_unit(io_unit);
        for (component, found) in layout.components.iter_mut().zip(found.into_iter().flatten()) {
            *component = found;
            layout.len += 1;
        }
        layout
    }

    pub fn file_system(&self) -> &'static FileSystem {
        FileSystem::numbered(self.file_system)
    }

    pub fn striping_at(&self, offset: u64) -> Striping {
        let mut known = self.components[..self.len as usize].iter();
        *known.rfind(|it| it.start <= offset).unwrap_or(&self.components[0])
    }
}

const PLAIN: u32 = 0x0bd1_0bd0;
/// As `PLAIN`, with the name of a pool before the targets.
const POOLED: u32 = 0x0bd3_0bd0;
const COMPOSITE: u32 = 0x0bd6_0bd0;
const MOST_STRIPES: u16 = 2000;
const LEAST_STRIPE: u32 = 64 << 10;

/// `lov_user_md_v1`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: u32,
    pattern: u32,
    object: [u32; 4],
    unit: u32,
    count: u16,
    /// When read, this is a generation number.
    first_target: u16,
}

/// Lays out a file that was created with [`DELAY_CREATE`].
pub(super) fn set_lustre(file: BorrowedFd, wanted: Striping) -> nix::Result<()> {
    const SET_STRIPE: libc::Ioctl = libc::_IOW::<libc::c_long>(b'f' as u32, 154);
    let Striping { unit, count, first_target, .. } = wanted;
    let count = if count == ANY { ANY } else { count.min(MOST_STRIPES) };
    let unit = unit.next_multiple_of(LEAST_STRIPE);
    let header = Header { magic: PLAIN, pattern: 0, object: [0; 4], unit, count, first_target };
    let mut room = vec![0; LONGEST_ATTRIBUTE];
    room[..size_of::<Header>()].copy_from_slice(header.as_bytes());
    // SAFETY: Lustre writes the layout back, and there is room for the longest.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), SET_STRIPE, room.as_mut_ptr()) })?;
    Ok(())
}

/// `O_LOV_DELAY_CREATE`: Lustre gives the new file no layout yet.
pub(super) const DELAY_CREATE: libc::c_int = libc::O_NOCTTY | libc::O_ASYNC;
/// `XATTR_SIZE_MAX`.
const LONGEST_ATTRIBUTE: usize = 64 << 10;

/// Unlike the `ioctl`, the attribute is bounded by our length and has every component.
fn lustre_attribute(file: BorrowedFd) -> Option<Vec<u8>> {
    let (mut bytes, name) = (vec![0; LONGEST_ATTRIBUTE], c"lustre.lov".as_ptr());
    // SAFETY: the name ends in a zero, and the length is the vector's.
    let len =
        unsafe { libc::fgetxattr(file.as_raw_fd(), name, bytes.as_mut_ptr().cast(), bytes.len()) };
    bytes.truncate(usize::try_from(len).ok()?);
    Some(bytes)
}

fn field<T: FromBytes>(bytes: &[u8], at: usize) -> Option<T> {
    T::read_from_prefix(bytes.get(at..)?).ok().map(|(value, _)| value)
}

/// Of a mirrored file, the first mirror's components.
fn parse_lustre(bytes: &[u8]) -> Option<Vec<Striping>> {
    /// Stands for room that a component may grow into.
    const EXTENSION: u32 = 0x40;
    if field::<u32>(bytes, 0)? != COMPOSITE {
        return Some(vec![parse_component(bytes, 0)?]);
    }
    let mut components = Vec::<Striping>::new();
    // `lov_comp_md_v1`, then a `lov_comp_md_entry_v1` for each.
    for entry in (32..).step_by(48).take(field::<u16>(bytes, 14)?.into()) {
        let (flags, start) = (field::<u32>(bytes, entry + 4)?, field::<u64>(bytes, entry + 8)?);
        let [at, len] = field::<[u32; 2]>(bytes, entry + 24)?.map(|it| it as usize);
        if flags & EXTENSION == 0 && components.last().is_none_or(|last| last.start < start) {
            components.push(parse_component(bytes.get(at..at + len)?, start)?);
        }
    }
    Some(components)
}

fn parse_component(bytes: &[u8], start: u64) -> Option<Striping> {
    let Header { magic, unit, count, .. } = field(bytes, 0)?;
    let targets = size_of::<Header>() + if magic == POOLED { 16 } else { 0 };
    // Until it is written to, a component has no targets, and its count may stand for all.
    let first_target = field::<u32>(bytes, targets + 20).map_or(ANY, |index| index as u16);
    let count = if count > MOST_STRIPES { 0 } else { count };
    (matches!(magic, PLAIN | POOLED) && unit > 0).then_some(Striping {
        start,
        unit,
        count,
        first_target,
    })
}

fn beegfs_chunk(file: BorrowedFd) -> Option<u32> {
    const GET_STRIPE_INFO: libc::Ioctl = libc::_IOR::<[u32; 3]>(b'f' as u32, 25);
    // The pattern, the size of a chunk, and the number of targets.
    let mut info = [0_u32; 3];
    // SAFETY: the request's code holds the size of `info`.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), GET_STRIPE_INFO, info.as_mut_ptr()) };
    (status == 0 && info[1] > 0).then_some(info[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn component(magic: u32, unit: u32, count: u16, targets: &[u32]) -> Vec<u8> {
        let header = Header { magic, pattern: 1, object: [9; 4], unit, count, first_target: 77 };
        let pool = if magic == POOLED { &b"flash\0\0\0\0\0\0\0\0\0\0\0"[..] } else { &[] };
        let targets = Vec::from_iter(targets.iter().map(|&index| [5, 5, 5, 5, 5, index]));
        [header.as_bytes(), pool, targets.as_bytes()].concat()
    }

    fn composite(entries: &[(u32, u64, Vec<u8>)]) -> Vec<u8> {
        let mut bytes = [COMPOSITE, 0, 0, (entries.len() as u32) << 16, 0, 0, 0, 0].to_vec();
        let mut at = 32 + 48 * entries.len() as u32;
        for (flags, start, blob) in entries {
            let (low, high, len) = (*start as u32, (start >> 32) as u32, blob.len() as u32);
            bytes.extend([1, *flags, low, high, !0, !0, at, len, 0, 0, 0, 0]);
            at += len;
        }
        let blobs = entries.iter().flat_map(|entry| &entry.2);
        bytes.as_bytes().iter().chain(blobs).copied().collect()
    }

    #[test]
    fn reads_pools_components_and_mirrors_and_survives_any_cut() {
        let bytes = composite(&[
            (0x10, 0, component(POOLED, 1 << 20, 2, &[6, 3])),
            (0x40, 1 << 30, component(PLAIN, 1 << 17, 2, &[])),
            (0, 1 << 33, component(PLAIN, 4 << 20, ANY, &[])),
            (0x10, 0, component(PLAIN, 1 << 16, 1, &[0])),
        ]);
        let expected = [
            Striping { start: 0, unit: 1 << 20, count: 2, first_target: 6 },
            Striping { start: 1 << 33, unit: 4 << 20, count: 0, first_target: ANY },
        ];
        assert_eq!(parse_lustre(&bytes).unwrap(), expected);
        for len in 0..bytes.len() {
            assert!(parse_lustre(&bytes[..len]).is_none_or(|found| found == expected));
        }
        assert_eq!(parse_lustre(&component(0x0bd7_0bd0, 1 << 20, 1, &[0])), None);
    }
}
