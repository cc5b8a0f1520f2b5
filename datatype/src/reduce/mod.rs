//! Reduction operations (section 6.9) and their application to buffers.

mod kernel;
mod loops;
pub(crate) mod numbers;

use std::fmt;
use std::sync::Arc;

pub use kernel::Kernel;

use crate::error::Result;
use crate::{Buffer, Datatype, Scratch, TypeError};

/// A predefined operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[allow(missing_docs, reason = "the standard's operations")]
pub enum Builtin {
    Max,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    MinLoc,
    MaxLoc,
    Replace,
    NoOp,
}

impl Builtin {
    /// Every operation, each at the index `op as usize`.
    pub const ALL: [Builtin; 14] = {
        use Builtin::*;
        [Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, MinLoc, MaxLoc, Replace, NoOp]
    };
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Builtin::NoOp => f.write_str("MPI_NO_OP"),
            _ => write!(f, "MPI_{}", format!("{self:?}").to_uppercase()),
        }
    }
}

/// An operation that a program defines. It must be associative.
pub trait UserOp: Send + Sync {
    /// Sets each item of `inout` to `input op inout`. Both have the same count and datatype.
    fn apply(&self, input: &Buffer, inout: &Buffer);

    /// Whether the operands may be swapped.
    fn is_commutative(&self) -> bool;
}

/// An operation, not yet tied to a datatype.
#[derive(Clone)]
#[allow(missing_docs, reason = "named for what they hold")]
pub enum Op {
    Builtin(Builtin),
    User(Arc<dyn UserOp>),
}

impl Op {
    /// Whether the operands may be swapped.
    pub fn is_commutative(&self) -> bool {
        match self {
            Op::Builtin(op) => !matches!(op, Builtin::Replace | Builtin::NoOp),
            Op::User(op) => op.is_commutative(),
        }
    }
}

impl From<Builtin> for Op {
    #[inline]
    fn from(op: Builtin) -> Op {
        Op::Builtin(op)
    }
}

/// An operation that is known to apply to a datatype, for collective reductions.
#[derive(Clone)]
pub struct Reduction(Method);

#[derive(Clone)]
enum Method {
    Kernel(Kernel),
    User(Arc<dyn UserOp>),
}

impl Reduction {
    /// Fails if the standard does not define `op` on `datatype`. Beyond the standard, a predefined
    /// operation also applies to a derived type that is built from one predefined type.
    #[inline]
    pub fn new(op: &Op, datatype: &Datatype) -> Result<Reduction> {
        Ok(Reduction(match *op {
            Op::Builtin(op @ (Builtin::Replace | Builtin::NoOp)) => {
                return Err(TypeError::OneSidedOnly { op });
            }
            Op::Builtin(op) => Method::Kernel(Kernel::for_datatype(op, datatype)?),
            Op::User(ref op) => Method::User(op.clone()),
        }))
    }

    /// Whether the operands may be swapped.
    pub fn is_commutative(&self) -> bool {
        match &self.0 {
            Method::Kernel(_) => true,
            Method::User(op) => op.is_commutative(),
        }
    }

    /// The kernel of a predefined operation, which also works on packed data.
    #[inline]
    pub fn kernel(&self) -> Option<&Kernel> {
        match &self.0 {
            Method::Kernel(kernel) => Some(kernel),
            Method::User(_) => None,
        }
    }

    /// `inout = input op inout`, for buffers of the same count and datatype.
    #[inline]
    pub fn apply(&self, input: &Buffer, inout: &Buffer) {
        match &self.0 {
            Method::Kernel(kernel) => kernel.accumulate(inout, 0, input, 0, inout.len()),
            Method::User(op) if input.device().or(inout.device()).is_some() => {
                apply_on_host(&**op, input, inout)
            }
            Method::User(op) => op.apply(input, inout),
        }
    }

    /// `out = left op right`, for buffers of the same count and datatype. `out` may be `right`,
    /// but must not overlap `left`.
    #[inline]
    pub fn combine(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        let bytes = out.len();
        if let (Some(kernel), Some(a), Some(b), Some(to)) =
            (self.kernel(), left.contiguous(), right.contiguous(), out.contiguous())
        {
            assert!(left.len() == bytes && right.len() == bytes);
            // SAFETY: each address is the start of a buffer of `bytes`.
            return unsafe { kernel.combine(a, b, to, bytes) };
        }
        if out.origin() != right.origin() {
            out.copy_from(right, bytes);
        }
        self.apply(left, out);
    }
}

/// A program's function gets copies that the processor can touch, some items at a time.
#[cold]
fn apply_on_host(op: &dyn UserOp, input: &Buffer, inout: &Buffer) {
    let (count, datatype) = (inout.count(), inout.datatype());
    let step =
        (transom_gpu::CHUNK / datatype.extent().unsigned_abs().max(1)).clamp(1, count.max(1));
    // As for any small allocation. An error would take this rank out of a collective step.
    let refused =
        |_| std::alloc::handle_alloc_error(std::alloc::Layout::new::<[u8; transom_gpu::CHUNK]>());
    let rooms = [(); 2].map(|()| Scratch::new(step, datatype).unwrap_or_else(refused));
    for first in (0..count).step_by(step) {
        let [input, inout] = [input, inout].map(|it| it.elements(first..count.min(first + step)));
        let [left, right] = rooms.each_ref().map(|room| room.buffer().elements(0..inout.count()));
        left.copy_from(&input, input.len());
        right.copy_from(&inout, inout.len());
        op.apply(&left, &right);
        inout.copy_from(&right, inout.len());
    }
}
