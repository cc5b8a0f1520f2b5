//! Type signatures (section 3.3.1), boiled down to the 32 bits that a message's header has spare.

use std::fmt;

use transom_datatype::{Buffer, Datatype, Format, Primitive};
use transom_transport::digest::digest;

/// The low byte is one more than the first scalar's number.
const FIRST: u32 = 0xff;
const IS_MIXED: u32 = 0x100;

/// The scalars of some data, in order. Types that differ only in name, such as `MPI_INT` and
/// `MPI_INT32_T`, count as one. Zero stands for raw bytes, which match anything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signature(pub(crate) u32);

impl Signature {
    /// That of a whole buffer.
    pub fn of(buffer: &Buffer) -> Signature {
        Signature::of_start(buffer.datatype(), buffer.len())
    }

    /// That of the first `bytes` of any number of items.
    pub fn of_start(datatype: &Datatype, mut bytes: usize) -> Signature {
        let (mut hash, mut first, mut is_mixed) = (0, None, false);
        let (mut previous, mut passed) = (None, 0);
        for (scalar, count) in datatype.signature(0).filter(|(scalar, _)| scalar.size() > 0) {
            let format = match scalar {
                _ if bytes == 0 => break,
                Primitive::Byte | Primitive::Packed => return Signature(0),
                Primitive::Char => Format::Text,
                _ => scalar.format(),
            };
            let kind = (format as u8, scalar.size());
            if previous.replace(kind) != Some(kind) {
                hash = digest((hash, (passed, kind)));
                is_mixed = first.is_some();
                first.get_or_insert(scalar);
            }
            let len = count.saturating_mul(scalar.size()).min(bytes);
            (passed, bytes) = (passed + len, bytes - len);
        }
        let Some(first) = first else { return Signature(0) };
        let hash = (hash as u32) & !(FIRST | IS_MIXED);
        Signature(hash | if is_mixed { IS_MIXED } else { 0 } | (first as u32 + 1))
    }

    /// Whether data of equal length with these two signatures do not match.
    pub fn contradicts(self, other: Signature) -> bool {
        self.0 != 0 && other.0 != 0 && (self.0 ^ other.0) & !FIRST != 0
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Primitive::ALL.get(((self.0 & FIRST) as usize).wrapping_sub(1)) {
            None => formatter.write_str("bytes"),
            Some(first) if self.0 & IS_MIXED == 0 => first.fmt(formatter),
            Some(first) => write!(formatter, "a mix of types that begins with {first}"),
        }
    }
}
