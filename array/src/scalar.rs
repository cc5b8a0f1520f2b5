//! The numbers that an array can hold, in NumPy's terms.

use std::fmt;

use transom_comm::Result;
use transom_datatype::{Datatype, Format, Primitive};

/// What a number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Zero or one.
    Bool,
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// An IEEE 754 number; of 16 bytes, this platform's `long double`.
    Float,
    /// Two floats.
    Complex,
}

/// Each kind's letter in a type string, its name, and the sizes that it comes in.
const KINDS: [(Kind, char, &str, &[usize]); 5] = [
    (Kind::Bool, 'b', "bool", &[1]),
    (Kind::Signed, 'i', "int", &[1, 2, 4, 8]),
    (Kind::Unsigned, 'u', "uint", &[1, 2, 4, 8]),
    (Kind::Float, 'f', "float", &[2, 4, 8, 16]),
    (Kind::Complex, 'c', "complex", &[8, 16]),
];

const NATIVE_ORDER: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// A numeric type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    /// What it means.
    pub kind: Kind,
    /// Its size.
    pub bytes: usize,
}

impl Scalar {
    /// The NumPy type that has the same bytes as `primitive`, if there is one.
    pub fn of(primitive: Primitive) -> Option<Scalar> {
        let bytes = primitive.size();
        let kind = match primitive.format() {
            Format::Logical if bytes == 1 => Kind::Bool,
            Format::Signed | Format::Logical => Kind::Signed,
            Format::Unsigned | Format::Bytes | Format::Text => Kind::Unsigned,
            // NumPy's 16 bytes are `long double`, which on x86-64 is not Fortran's REAL*16.
            Format::Real if bytes == 16 && cfg!(target_arch = "x86_64") => return None,
            Format::Real | Format::Extended => Kind::Float,
            Format::Complex => Kind::Complex,
            Format::ExtendedComplex | Format::Opaque => return None,
        };
        KINDS[kind as usize].3.contains(&bytes).then_some(Scalar { kind, bytes })
    }

    /// Reads a type string such as `>i2`, and tells whether its byte order is foreign.
    pub(crate) fn parse(text: &str) -> Option<(Scalar, bool)> {
        let rest = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
        let (kind, letter, _, sizes) = KINDS.iter().find(|row| rest.starts_with(row.1))?;
        let bytes = rest.strip_prefix(*letter)?.parse().ok().filter(|size| sizes.contains(size))?;
        let is_foreign = text.starts_with(['<', '>']) && !text.starts_with(NATIVE_ORDER);
        Some((Scalar { kind: *kind, bytes }, is_foreign && bytes > 1))
    }

    /// Its type string, in this machine's byte order.
    pub fn type_string(self) -> String {
        let order = if self.bytes == 1 { '|' } else { NATIVE_ORDER };
        format!("{order}{}{}", KINDS[self.kind as usize].1, self.bytes)
    }

    /// Its bytes, which is all that moving it needs.
    pub(crate) fn datatype(self) -> Result<Datatype> {
        Ok(Datatype::of(Primitive::Byte).contiguous(self.bytes)?)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Bool => write!(out, "bool"),
            kind => write!(out, "{}{}", KINDS[kind as usize].2, self.bytes * 8),
        }
    }
}
