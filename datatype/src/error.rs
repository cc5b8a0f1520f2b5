//! What can be wrong with a datatype, or with an operation on one.

use crate::{Builtin, Primitive, Unit};

/// A datatype that cannot be built, or cannot be used as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TypeError {
    #[error("the datatype's size or bounds do not fit in 64 bits")]
    Overflow,
    #[error("{count} items of {size} bytes, {extent} bytes apart, do not fit in 64 bits")]
    CountOverflow { count: usize, size: usize, extent: isize },
    #[error("there are {found} {what} where {expected} are needed")]
    ListLength { what: &'static str, found: usize, expected: usize },
    #[error("an array needs at least one dimension")]
    NoDimensions,
    #[error("dimension {axis} has {size} elements, so {subsize} from index {start} do not fit")]
    Subarray { axis: usize, size: usize, subsize: usize, start: usize },
    #[error("the process grid does not have {size} processes")]
    GridSize { size: usize },
    #[error("rank {rank} is not one of {size} processes")]
    GridRank { rank: usize, size: usize },
    #[error("dimension {axis} of {size} cannot go to {processes} processes in blocks of {block}")]
    Distribution { axis: usize, size: usize, processes: usize, block: usize },
    #[error("no Fortran kind has the precision and range asked for")]
    NoSuchKind,
    #[error("{value} and {index} do not make a value-index pair")]
    NoSuchPair { value: Primitive, index: Primitive },
    #[error("{op} is not defined on {unit}")]
    Undefined { op: Builtin, unit: Unit },
    #[error("{op} needs a datatype built from one predefined type")]
    Mixed { op: Builtin },
    #[error("{op} is only for one-sided accumulation")]
    OneSidedOnly { op: Builtin },
    #[error("the {primitive} value {value} does not fit the {size} bytes it has in external32")]
    Unrepresentable { primitive: Primitive, value: i128, size: usize },
    #[error("cannot allocate {bytes} bytes of scratch space")]
    OutOfMemory { bytes: usize },
    #[error("the bytes received do not describe a layout")]
    Malformed,
    #[error("the buffer has {len} bytes, but its allocation on the GPU ends after {room}")]
    BeyondAllocation { len: usize, room: usize },
    #[error(
        "the buffer lies partly in one GPU's memory and partly elsewhere, which is not supported"
    )]
    MixedMemory,
    #[error("cannot use GPU memory: {0}")]
    Gpu(#[from] transom_gpu::Error),
}

/// The standard's error class for a [`TypeError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the standard's names")]
pub enum TypeErrorClass {
    Arg,
    Buffer,
    Count,
    Type,
    Op,
    Rank,
    Conversion,
    NoMem,
    Other,
}

impl TypeError {
    /// The class to report this error under.
    pub fn class(&self) -> TypeErrorClass {
        match self {
            Self::CountOverflow { .. } => TypeErrorClass::Count,
            Self::GridRank { .. } => TypeErrorClass::Rank,
            Self::NoSuchPair { .. } | Self::Malformed => TypeErrorClass::Type,
            Self::Undefined { .. } | Self::Mixed { .. } | Self::OneSidedOnly { .. } => {
                TypeErrorClass::Op
            }
            Self::Unrepresentable { .. } => TypeErrorClass::Conversion,
            Self::OutOfMemory { .. } => TypeErrorClass::NoMem,
            Self::BeyondAllocation { .. } | Self::MixedMemory => TypeErrorClass::Buffer,
            Self::Gpu(cause) if cause.is_out_of_memory() => TypeErrorClass::NoMem,
            Self::Gpu(_) => TypeErrorClass::Other,
            _ => TypeErrorClass::Arg,
        }
    }
}

pub(crate) type Result<T, E = TypeError> = std::result::Result<T, E>;
