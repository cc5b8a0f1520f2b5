//! The predefined datatypes, as C and gfortran lay them out on x86-64 and AArch64 Linux.

use std::fmt;

/// How the bytes of a scalar are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Format {
    Opaque,
    Bytes,
    Text,
    Logical,
    Signed,
    Unsigned,
    /// IEEE binary floating point.
    Real,
    Complex,
    /// The x87's 80 bits, padded to 16 bytes.
    Extended,
    ExtendedComplex,
}

const X86: bool = cfg!(target_arch = "x86_64");
// The standard keeps `char` out of reductions, but programs sum it and other libraries let them.
const CHAR: Format = if X86 { Format::Signed } else { Format::Unsigned };
const LONG_REAL: Format = if X86 { Format::Extended } else { Format::Real };
const LONG_COMPLEX: Format = if X86 { Format::ExtendedComplex } else { Format::Complex };

#[derive(Clone, Copy)]
enum Facts {
    Scalar { format: Format, size: u8, external: u8 },
    Pair(Primitive, Primitive),
}

const fn scalar(format: Format, size: u8, external: u8) -> Facts {
    Facts::Scalar { format, size, external }
}

macro_rules! primitives {
    ($($variant:ident $name:literal $facts:expr,)*) => {
        /// A predefined datatype with a name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Primitive {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Primitive {
            /// Every primitive, each at the index `primitive as usize`.
            pub const ALL: &[Primitive] = &[$(Self::$variant),*];

            /// The standard's name.
            pub const fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            const fn facts(self) -> Facts {
                use Primitive::*;
                const FACTS: &[Facts] = &[$($facts),*];
                FACTS[self as usize]
            }
        }
    };
}

// Scalars give their size in memory, then in external32.
primitives! {
    Byte "MPI_BYTE" scalar(Format::Bytes, 1, 1),
    Packed "MPI_PACKED" scalar(Format::Opaque, 1, 1),
    Char "MPI_CHAR" scalar(CHAR, 1, 1),
    SignedChar "MPI_SIGNED_CHAR" scalar(Format::Signed, 1, 1),
    UnsignedChar "MPI_UNSIGNED_CHAR" scalar(Format::Unsigned, 1, 1),
    Wchar "MPI_WCHAR" scalar(Format::Text, 4, 2),
    Short "MPI_SHORT" scalar(Format::Signed, 2, 2),
    UnsignedShort "MPI_UNSIGNED_SHORT" scalar(Format::Unsigned, 2, 2),
    Int "MPI_INT" scalar(Format::Signed, 4, 4),
    Unsigned "MPI_UNSIGNED" scalar(Format::Unsigned, 4, 4),
    Long "MPI_LONG" scalar(Format::Signed, 8, 4),
    UnsignedLong "MPI_UNSIGNED_LONG" scalar(Format::Unsigned, 8, 4),
    LongLong "MPI_LONG_LONG_INT" scalar(Format::Signed, 8, 8),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" scalar(Format::Unsigned, 8, 8),
    Int8 "MPI_INT8_T" scalar(Format::Signed, 1, 1),
    Int16 "MPI_INT16_T" scalar(Format::Signed, 2, 2),
    Int32 "MPI_INT32_T" scalar(Format::Signed, 4, 4),
    Int64 "MPI_INT64_T" scalar(Format::Signed, 8, 8),
    Uint8 "MPI_UINT8_T" scalar(Format::Unsigned, 1, 1),
    Uint16 "MPI_UINT16_T" scalar(Format::Unsigned, 2, 2),
    Uint32 "MPI_UINT32_T" scalar(Format::Unsigned, 4, 4),
    Uint64 "MPI_UINT64_T" scalar(Format::Unsigned, 8, 8),
    Aint "MPI_AINT" scalar(Format::Signed, 8, 8),
    Offset "MPI_OFFSET" scalar(Format::Signed, 8, 8),
    Count "MPI_COUNT" scalar(Format::Signed, 8, 8),
    Float "MPI_FLOAT" scalar(Format::Real, 4, 4),
    Double "MPI_DOUBLE" scalar(Format::Real, 8, 8),
    LongDouble "MPI_LONG_DOUBLE" scalar(LONG_REAL, 16, 16),
    CBool "MPI_C_BOOL" scalar(Format::Logical, 1, 1),
    CFloatComplex "MPI_C_COMPLEX" scalar(Format::Complex, 8, 8),
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" scalar(Format::Complex, 16, 16),
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" scalar(LONG_COMPLEX, 32, 32),
    CxxBool "MPI_CXX_BOOL" scalar(Format::Logical, 1, 1),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" scalar(Format::Complex, 8, 8),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" scalar(Format::Complex, 16, 16),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" scalar(LONG_COMPLEX, 32, 32),
    Character "MPI_CHARACTER" scalar(Format::Text, 1, 1),
    Logical "MPI_LOGICAL" scalar(Format::Logical, 4, 4),
    Integer "MPI_INTEGER" scalar(Format::Signed, 4, 4),
    Real "MPI_REAL" scalar(Format::Real, 4, 4),
    DoublePrecision "MPI_DOUBLE_PRECISION" scalar(Format::Real, 8, 8),
    Complex "MPI_COMPLEX" scalar(Format::Complex, 8, 8),
    DoubleComplex "MPI_DOUBLE_COMPLEX" scalar(Format::Complex, 16, 16),
    Logical1 "MPI_LOGICAL1" scalar(Format::Logical, 1, 1),
    Logical2 "MPI_LOGICAL2" scalar(Format::Logical, 2, 2),
    Logical4 "MPI_LOGICAL4" scalar(Format::Logical, 4, 4),
    Logical8 "MPI_LOGICAL8" scalar(Format::Logical, 8, 8),
    Logical16 "MPI_LOGICAL16" scalar(Format::Logical, 16, 16),
    Integer1 "MPI_INTEGER1" scalar(Format::Signed, 1, 1),
    Integer2 "MPI_INTEGER2" scalar(Format::Signed, 2, 2),
    Integer4 "MPI_INTEGER4" scalar(Format::Signed, 4, 4),
    Integer8 "MPI_INTEGER8" scalar(Format::Signed, 8, 8),
    Integer16 "MPI_INTEGER16" scalar(Format::Signed, 16, 16),
    CFloat16 "MPIX_C_FLOAT16" scalar(Format::Real, 2, 2),
    Real2 "MPI_REAL2" scalar(Format::Real, 2, 2),
    Real4 "MPI_REAL4" scalar(Format::Real, 4, 4),
    Real8 "MPI_REAL8" scalar(Format::Real, 8, 8),
    Real16 "MPI_REAL16" scalar(Format::Real, 16, 16),
    Complex4 "MPI_COMPLEX4" scalar(Format::Complex, 4, 4),
    Complex8 "MPI_COMPLEX8" scalar(Format::Complex, 8, 8),
    Complex16 "MPI_COMPLEX16" scalar(Format::Complex, 16, 16),
    Complex32 "MPI_COMPLEX32" scalar(Format::Complex, 32, 32),
    Lb "MPI_LB" scalar(Format::Opaque, 0, 0),
    Ub "MPI_UB" scalar(Format::Opaque, 0, 0),
    FloatInt "MPI_FLOAT_INT" Facts::Pair(Float, Int),
    DoubleInt "MPI_DOUBLE_INT" Facts::Pair(Double, Int),
    LongInt "MPI_LONG_INT" Facts::Pair(Long, Int),
    TwoInt "MPI_2INT" Facts::Pair(Int, Int),
    ShortInt "MPI_SHORT_INT" Facts::Pair(Short, Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Facts::Pair(LongDouble, Int),
    TwoReal "MPI_2REAL" Facts::Pair(Real, Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Facts::Pair(DoublePrecision, DoublePrecision),
    TwoInteger "MPI_2INTEGER" Facts::Pair(Integer, Integer),
}

/// The families that `MPI_Type_match_size` chooses from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the standard's names")]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

impl Primitive {
    /// Bytes of data, without a pair's padding.
    pub const fn size(self) -> usize {
        match self.facts() {
            Facts::Scalar { size, .. } => size as usize,
            Facts::Pair(value, index) => value.size() + index.size(),
        }
    }

    /// Bytes in the external32 representation.
    pub const fn external_size(self) -> usize {
        match self.facts() {
            Facts::Scalar { external, .. } => external as usize,
            Facts::Pair(value, index) => value.external_size() + index.external_size(),
        }
    }

    /// The alignment that C gives it.
    pub const fn alignment(self) -> usize {
        match self.facts() {
            Facts::Scalar { size: 0, .. } => 1,
            Facts::Scalar { format: Format::Complex | Format::ExtendedComplex, size, .. } => {
                size as usize / 2
            }
            Facts::Scalar { size, .. } => size as usize,
            Facts::Pair(value, index) if value.alignment() > index.alignment() => value.alignment(),
            Facts::Pair(_, index) => index.alignment(),
        }
    }

    /// How its bytes are to be read.
    pub const fn format(self) -> Format {
        match self.facts() {
            Facts::Scalar { format, .. } => format,
            Facts::Pair(..) => Format::Opaque,
        }
    }

    /// What operations see in it.
    pub const fn unit(self) -> Unit {
        match self.facts() {
            Facts::Scalar { .. } => Unit::Scalar(self),
            Facts::Pair(value, index) => Unit::Pair { value, index },
        }
    }

    /// Whether it is an integer, a logical or a byte: what compare-and-swap accepts.
    pub const fn is_comparable(self) -> bool {
        matches!(self.format(), Format::Bytes | Format::Logical | Format::Signed | Format::Unsigned)
    }

    /// Whether it is a signed or unsigned integer.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.format(), Format::Signed | Format::Unsigned)
    }

    /// The Fortran type of this class and size.
    pub fn match_size(class: TypeClass, size: usize) -> Option<Primitive> {
        let family: &[Primitive] = match class {
            TypeClass::Integer => {
                &[Self::Integer1, Self::Integer2, Self::Integer4, Self::Integer8, Self::Integer16]
            }
            TypeClass::Real => &[Self::Real2, Self::Real4, Self::Real8, Self::Real16],
            TypeClass::Complex => {
                &[Self::Complex4, Self::Complex8, Self::Complex16, Self::Complex32]
            }
        };
        family.iter().copied().find(|primitive| primitive.size() == size)
    }
}

impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What a predefined operation works on at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the standard's words")]
pub enum Unit {
    Scalar(Primitive),
    Pair { value: Primitive, index: Primitive },
}

impl Unit {
    /// Packed bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Scalar(primitive) => primitive.size(),
            Self::Pair { value, index } => value.size() + index.size(),
        }
    }

    /// The primitive that names it; most pairs have none.
    #[inline]
    pub fn named(self) -> Option<Primitive> {
        match self {
            Self::Scalar(primitive) => Some(primitive),
            Self::Pair { .. } => Primitive::ALL.iter().copied().rfind(|named| named.unit() == self),
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, self.named()) {
            (_, Some(named)) | (Self::Scalar(named), None) => named.fmt(f),
            (Self::Pair { value, index }, None) => write!(f, "pairs of {value} and {index}"),
        }
    }
}
