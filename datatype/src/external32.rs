//! The external32 representation (section 14.5.2): big-endian, unaligned, of fixed sizes.
//!
//! Conversion goes by whole scalars and can stop and resume at any of them.

use rustc_apfloat::FloatConvert;

use crate::error::Result;
use crate::primitive::Format;
use crate::reduce::numbers::{Binary128, Extended};
use crate::{Buffer, Datatype, Primitive, TypeError};

const CHUNK_BYTES: usize = 4096;
/// Enough to repay a GPU's copy, and little enough to stay in the cache.
const STAGED_BYTES: usize = 256 << 10;

/// How far a conversion got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Converted {
    /// Packed bytes of the buffer.
    pub native: usize,
    /// Bytes of external32.
    pub external: usize,
}

/// `datatype` as it lies in an external32 file.
pub fn file_type(datatype: &Datatype) -> Result<Datatype> {
    datatype.in_representation(|scalar| Ok(scalar.external_size()))
}

/// Converts as many scalars as fit in `into`, from packed offset `from` of `buffer` on.
///
/// Fails on a `long` or a `wchar_t` whose value is too large for its external size.
pub fn encode(buffer: &Buffer, from: usize, into: &mut [u8]) -> Result<Converted> {
    // No scalar takes more than twice the room in memory.
    let end = buffer.len().min(from.saturating_add(into.len().saturating_mul(2)));
    let (mut staged, mut taken, mut next) = (Vec::new(), 0, from);
    by_stretch(buffer, from, into.len(), |scalar, count, at| {
        let len = count * scalar.size();
        if taken + len > staged.len() {
            staged.resize(STAGED_BYTES.min(end - next), 0);
            buffer.pack(next, &mut staged);
            taken = 0;
        }
        let native = &staged[taken..][..len];
        (taken, next) = (taken + len, next + len);
        encode_scalars(scalar, native, &mut into[at..at + count * scalar.external_size()])
    })
}

/// [`encode`], from the start of `buffer` into the plain bytes of `external`.
///
/// # Panics
/// If `external` is too short.
pub fn encode_into(buffer: &Buffer, external: &Buffer) -> Result<()> {
    let (mut chunk, mut from, mut at) = ([0; CHUNK_BYTES], 0, 0);
    while from < buffer.len() {
        let converted = encode(buffer, from, &mut chunk)?;
        external.unpack(at, &chunk[..converted.external]);
        (from, at) = (from + converted.native, at + converted.external);
    }
    Ok(())
}

/// The reverse of [`encode_into`].
///
/// # Panics
/// If `external` is too short.
pub fn decode_from(buffer: &Buffer, external: &Buffer) {
    assert!(external.len() >= buffer.count() * buffer.datatype().external_size());
    let (mut chunk, mut at, mut from) = ([0; CHUNK_BYTES], 0, 0);
    while at < buffer.len() {
        let chunk = &mut chunk[..CHUNK_BYTES.min(external.len() - from)];
        external.pack(from, chunk);
        let converted = decode(buffer, at, chunk);
        (at, from) = (at + converted.native, from + converted.external);
    }
}

/// Stores the whole scalars in `bytes` from packed offset `at` of `buffer` on, as many as fit.
pub fn decode(buffer: &Buffer, mut at: usize, bytes: &[u8]) -> Converted {
    let mut native = Vec::new();
    let Ok(converted) = by_stretch(buffer, at, bytes.len(), |scalar, count, from| {
        if native.len() >= STAGED_BYTES {
            buffer.unpack(at, &native);
            at += native.len();
            native.clear();
        }
        let known = native.len();
        native.resize(known + count * scalar.size(), 0);
        let external = &bytes[from..from + count * scalar.external_size()];
        decode_scalars(scalar, external, &mut native[known..]);
        Ok::<_, std::convert::Infallible>(())
    });
    buffer.unpack(at, &native);
    converted
}

/// Calls `convert` with a scalar, a count that fits a chunk, and their external offset.
fn by_stretch<E>(
    buffer: &Buffer,
    position: usize,
    external_len: usize,
    mut convert: impl FnMut(Primitive, usize, usize) -> Result<(), E>,
) -> Result<Converted, E> {
    let native_len = buffer.len().saturating_sub(position);
    let mut done = Converted::default();
    for (scalar, mut left) in buffer.datatype().signature(position) {
        while left > 0 {
            let count = left
                .min((native_len - done.native).min(CHUNK_BYTES) / scalar.size())
                .min((external_len - done.external) / scalar.external_size());
            if count == 0 {
                return Ok(done);
            }
            convert(scalar, count, done.external)?;
            done.native += count * scalar.size();
            done.external += count * scalar.external_size();
            left -= count;
        }
    }
    Ok(done)
}

fn reverse_words<const N: usize>(from: &[u8], to: &mut [u8]) {
    for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut::<N>().0) {
        *to = *from;
        to.reverse();
    }
}

/// Both supported processors are little-endian.
fn swap_bytes(scalar: Primitive, from: &[u8], to: &mut [u8]) {
    // The parts of a complex number are swapped one by one.
    match scalar.alignment() {
        1 => to.copy_from_slice(from),
        2 => reverse_words::<2>(from, to),
        4 => reverse_words::<4>(from, to),
        8 => reverse_words::<8>(from, to),
        _ => reverse_words::<16>(from, to),
    }
}

fn is_extended(scalar: Primitive) -> bool {
    matches!(scalar.format(), Format::Extended | Format::ExtendedComplex)
}

/// The integer whose bytes these are, most significant first.
fn integer<'a>(scalar: Primitive, bytes: impl Iterator<Item = &'a u8>) -> i128 {
    let mut bytes = bytes.peekable();
    let is_negative =
        scalar.format() == Format::Signed && bytes.peek().is_some_and(|&&top| top >= 0x80);
    bytes.fold(-i128::from(is_negative), |value, &byte| value << 8 | i128::from(byte))
}

fn encode_scalars(scalar: Primitive, native: &[u8], external: &mut [u8]) -> Result<()> {
    let size = scalar.external_size();
    if is_extended(scalar) {
        for (from, to) in native.as_chunks().0.iter().zip(external.as_chunks_mut().0) {
            let value = Extended::from_bits(u128::from_le_bytes(*from)).value();
            *to = Binary128::new(value.convert(&mut false).value).0.to_be_bytes();
        }
    } else if size == scalar.size() {
        swap_bytes(scalar, native, external);
    } else {
        for (from, to) in native.chunks(scalar.size()).zip(external.chunks_mut(size)) {
            let value = integer(scalar, from.iter().rev());
            to.copy_from_slice(&value.to_be_bytes()[16 - size..]);
            if integer(scalar, to.iter()) != value {
                return Err(TypeError::Unrepresentable { primitive: scalar, value, size });
            }
        }
    }
    Ok(())
}

fn decode_scalars(scalar: Primitive, external: &[u8], native: &mut [u8]) {
    let size = scalar.size();
    if is_extended(scalar) {
        for (from, to) in external.as_chunks().0.iter().zip(native.as_chunks_mut().0) {
            let value = Binary128::from_bits(u128::from_be_bytes(*from)).value();
            *to = Extended::new(value.convert(&mut false).value).0.to_le_bytes();
        }
    } else if size == scalar.external_size() {
        swap_bytes(scalar, external, native);
    } else {
        for (from, to) in external.chunks(scalar.external_size()).zip(native.chunks_mut(size)) {
            to.copy_from_slice(&integer(scalar, from.iter()).to_le_bytes()[..size]);
        }
    }
}
