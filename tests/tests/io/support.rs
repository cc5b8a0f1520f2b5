//! What the file tests share.

use std::io::Write;
use std::path::{Path, PathBuf};

use transom_comm::{Communicator, Info, Result};
use transom_datatype::{Buffer, Datatype, Primitive};
use transom_io::{Access, Direction, File, Mode, Position};
use transom_launch::{Ranks, once};

pub const BACK_ENDS: [&str; 3] = ["auto", "uring", "sync"];
pub const BYTE: Datatype = Datatype::of(Primitive::Byte);
pub const CREATE: Mode = Mode::CREATE.union(Mode::READ_WRITE);

/// A temporary folder that has the same name in the launcher and in its ranks.
pub struct Folder {
    pub path: PathBuf,
    _owner: Option<tempfile::TempDir>,
}

impl Folder {
    pub fn new() -> Folder {
        let mut owner = None;
        let make = || owner.insert(tempfile::tempdir().unwrap()).path().display().to_string();
        Folder { path: once(make).into(), _owner: owner }
    }
}

/// Runs `body` as a rank, with the world communicator. Rank 0 uses bounce buffers on any processor.
pub fn in_job(body: impl FnOnce(&Communicator)) {
    transom_comm::init().unwrap();
    if transom_comm::host().rank() == 0 {
        transom_datatype::assume_slow_strings();
    }
    body(&transom_comm::world());
    transom_comm::finalize().unwrap();
}

/// Says that the machine keeps the calling test from checking something. The test harness would
/// hide what `eprintln` prints.
pub fn note_skip(what: &str) {
    once(|| {
        let test = std::thread::current();
        let line = format!("SKIPPED in {}: {what}\n", test.name().unwrap_or_default());
        std::io::stderr().write_all(line.as_bytes()).map(|()| String::new()).unwrap()
    });
}

/// Whether the kernel allows io_uring, which a container may refuse.
pub fn has_ring() -> bool {
    io_uring::IoUring::new(1).inspect_err(|cause| note_skip(&format!("io_uring: {cause}"))).is_ok()
}

/// The back ends that this machine allows.
pub fn back_ends() -> impl Iterator<Item = &'static str> {
    let has_ring = has_ring();
    BACK_ENDS.into_iter().filter(move |&back_end| has_ring || back_end != "uring")
}

/// Runs `body` in a job on each back end, with the path of a file that does not exist yet.
pub fn on_every_back_end(ranks: usize, body: impl Fn(&Communicator, &Path)) {
    let folder = Folder::new();
    for back_end in back_ends() {
        let path = folder.path.join(back_end);
        Ranks::new(ranks).env("TRANSOM_IO", back_end).run(|| in_job(|world| body(world, &path)));
    }
}

pub fn open(world: &Communicator, path: &Path, mode: Mode, hints: &[(&str, &str)]) -> File {
    File::open(world, path, mode, &hints.iter().copied().collect()).unwrap()
}

pub fn set_view(file: &File, displacement: usize, filetype: Datatype) {
    file.set_view(Some(displacement as u64), BYTE, filetype, "native", &Info::new()).unwrap();
}

/// Gives each rank `len` bytes in turn, with a gap of `gap` after each round.
pub fn interleave(file: &File, world: &Communicator, len: usize, gap: usize) {
    let tile = BYTE.contiguous(len).unwrap().resized(0, (world.size() * len + gap) as isize);
    set_view(file, world.rank() * len, tile.unwrap());
}

/// The caller keeps `values` alive for as long as the buffer is used.
pub fn buffer<T>(values: &mut [T], datatype: Datatype) -> Buffer {
    let count = size_of_val(values) / datatype.extent() as usize;
    // SAFETY: see above.
    unsafe { Buffer::new(values.as_mut_ptr() as usize, count, datatype) }
}

pub fn alone(direction: Direction, position: Position) -> Access {
    Access { direction, position, is_collective: false }
}

pub fn together(direction: Direction, position: Position) -> Access {
    Access { direction, position, is_collective: true }
}

pub fn transfer(file: &File, access: Access, bytes: &mut [u8]) -> Result<usize> {
    file.transfer(access, buffer(bytes, BYTE))
}

/// The byte that belongs at `offset` of a file in some round of a test. It is never zero.
pub fn pattern(offset: usize, round: usize) -> u8 {
    1 + ((offset + 7919 * round).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8 % 255
}

/// What this rank writes through [`interleave`], so that the file gets the [`pattern`].
pub fn interleaved(world: &Communicator, len: usize, gap: usize, pieces: usize) -> Vec<u8> {
    let offset = |at: usize| at / len * (world.size() * len + gap) + world.rank() * len + at % len;
    (0..pieces * len).map(|at| pattern(offset(at), 0)).collect()
}

#[track_caller]
pub fn assert_same_bytes(found: &[u8], expected: &[u8], what: &str) {
    let first = found.iter().zip(expected).position(|(found, expected)| found != expected);
    assert_eq!((first, found.len()), (None, expected.len()), "first difference and length: {what}");
}
