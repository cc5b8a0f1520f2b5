//! The CRC-32 of a file that many ranks hold in pieces.
//!
//! A CRC is linear: that of a file is the exclusive or of those of its pieces, each taken as the
//! whole file with zeros in place of the others. A run of `n` zeros multiplies the register by
//! x^(8n), so it is skipped in one step. The result is zlib's CRC of the file, however it is split.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use transom_comm::{Communicator, Result};

use crate::Piece;
use crate::disk::{failed_to, open_regular};
use crate::npy::Header;
use crate::piece::Mapping;

/// The generator, with the coefficient of x^0 in the top bit, as the register has it.
const POLYNOMIAL: u32 = 0xedb8_8320;
const ONE: u32 = 1 << 31;
/// Elements are packed in chunks that stay in the second-level cache.
const CHUNK_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 256 << 10;

/// The CRC-32 of the file that has `header` and the elements of all ranks' pieces. Collective.
pub(super) fn of_array(communicator: &Communicator, header: &Header, piece: &Piece) -> Result<u32> {
    let share = communicator.agree(share_of(header, piece, |_| {}))?;
    combine(communicator, header, share)
}

/// The CRC-32 of the file itself, of which each rank reads a stretch. Collective.
pub(super) fn of_file(communicator: &Communicator, header: &Header, path: &Path) -> Result<u32> {
    let (start, end) = (header.bytes.len(), header.file_len() as usize);
    let each = (end - start).div_ceil(communicator.size()).next_multiple_of(CHUNK_BYTES);
    let bound = |rank: usize| end.min(start + rank * each);
    let own = bound(communicator.rank())..bound(communicator.rank() + 1);
    let share =
        of_range(path, own.clone(), 0).map(|register| multiply(register, zeros(end - own.end)));
    combine(communicator, header, communicator.agree(share)?)
}

/// The same in one process.
pub(super) fn of_file_alone(header: &Header, path: &Path) -> Result<u32> {
    Ok(!of_range(path, 0..header.file_len() as usize, !0)?)
}

fn of_range(path: &Path, range: Range<usize>, mut register: u32) -> Result<u32> {
    let (file, mut chunk) = (open_regular(path)?.0, vec![0; READ_BYTES.min(range.len())]);
    for first in range.clone().step_by(READ_BYTES) {
        let chunk = &mut chunk[..READ_BYTES.min(range.end - first)];
        file.read_exact_at(chunk, first as u64).map_err(failed_to("read", path))?;
        register = update(register, chunk);
    }
    Ok(register)
}

/// Puts together what [`share_of`] gave on each rank. Collective.
pub(super) fn combine(communicator: &Communicator, header: &Header, share: u32) -> Result<u32> {
    let data_len = header.file_len() as usize - header.bytes.len();
    let start = multiply(update(!0, &header.bytes), zeros(data_len));
    Ok(!communicator.all_gather_value(share)?.into_iter().fold(start, |sum, share| sum ^ share))
}

/// This rank's term of the sum, after it has shown `visit` the bytes, a few microseconds' worth at a time. Local.
pub(super) fn share_of(
    header: &Header,
    piece: &Piece,
    mut visit: impl FnMut(&[u8]),
) -> Result<u32> {
    let data_len = header.file_len() as usize - header.bytes.len();
    let mut chunk = vec![0; CHUNK_BYTES];
    // A block has only a few different gaps, about two for each axis.
    let mut skips: HashMap<usize, Skip, rustc_hash::FxBuildHasher> = HashMap::default();
    let mut share = 0;
    for mapping in piece.mappings(header.element.bytes(), header.order) {
        let Mapping { memory, places } = mapping?;
        let (mut register, mut position) = (0, 0);
        for first in (0..memory.len()).step_by(CHUNK_BYTES) {
            let chunk = &mut chunk[..CHUNK_BYTES.min(memory.len() - first)];
            memory.pack(first, chunk);
            visit(chunk);
            let mut rest = &*chunk;
            for (offset, len) in places.layout().runs(first..first + chunk.len()) {
                let gap = offset as usize - position;
                if gap > 0 && register != 0 {
                    register = skips.entry(gap).or_insert_with(|| Skip::over(gap)).apply(register);
                }
                register = update(register, &rest[..len]);
                (rest, position) = (&rest[len..], offset as usize + len);
            }
        }
        share ^= multiply(register, zeros(data_len - position));
    }
    Ok(share)
}

/// The register after `bytes`, without the inversions that begin and end a whole CRC.
fn update(register: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(!register);
    hasher.update(bytes);
    !hasher.finalize()
}

/// What a run of zeros does to each byte of the register.
struct Skip(Box<[[u32; 256]; 4]>);

impl Skip {
    fn over(len: usize) -> Skip {
        let factor = zeros(len);
        let table =
            |byte| std::array::from_fn(|value| multiply((value as u32) << (8 * byte), factor));
        Skip(Box::new(std::array::from_fn(table)))
    }

    fn apply(&self, register: u32) -> u32 {
        let terms = self.0.iter().zip(register.to_le_bytes());
        terms.fold(0, |sum, (table, byte)| sum ^ table[usize::from(byte)])
    }
}

/// x^(8 × `len`), by squaring.
fn zeros(len: usize) -> u32 {
    let (mut power, mut square) = (ONE, ONE >> 8);
    for bit in 0..usize::BITS - len.leading_zeros() {
        if len >> bit & 1 == 1 {
            power = multiply(power, square);
        }
        square = multiply(square, square);
    }
    power
}

fn multiply(left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    for degree in 0..32 {
        if left & ONE >> degree != 0 {
            product ^= right;
        }
        right = (right >> 1) ^ ((right & 1) * POLYNOMIAL);
    }
    product
}
