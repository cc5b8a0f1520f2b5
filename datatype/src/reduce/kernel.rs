//! A predefined operation on packed data of one predefined type, and its use on any layout.

use std::cmp::Ordering;
use std::mem::MaybeUninit;

use super::Builtin;
use super::loops::{self, Compare, Loop};
use crate::copy::{copy, pack, unpack};
use crate::error::Result;
use crate::moves::move_run;
use crate::{Buffer, Cursor, Datatype, Primitive, TypeError, Unit};

/// Scattered data is gathered this many bytes at a time, so that the vector loops apply to it.
const CHUNK_BYTES: usize = 2048;

/// A predefined operation on one predefined type.
#[derive(Clone, Copy)]
pub struct Kernel {
    op: Builtin,
    unit: Unit,
    code: Code,
}

#[derive(Clone, Copy)]
enum Code {
    Loop(Loop),
    Located {
        value: Compare,
        index: Compare,
    },
    /// `MPI_REPLACE`.
    Left,
    /// `MPI_NO_OP`.
    Right,
}

impl Kernel {
    /// Fails if the standard does not define `op` on `unit`.
    #[inline]
    pub fn new(op: Builtin, unit: Unit) -> Result<Kernel> {
        let code = match (op, unit) {
            (Builtin::Replace, _) => Some(Code::Left),
            (Builtin::NoOp, _) => Some(Code::Right),
            (Builtin::MinLoc | Builtin::MaxLoc, Unit::Pair { value, index }) => {
                let both = loops::comparison(value).zip(loops::comparison(index));
                both.map(|(value, index)| Code::Located { value, index })
            }
            (_, Unit::Pair { .. }) => None,
            (_, Unit::Scalar(scalar)) => loops::find(op, scalar).map(Code::Loop),
        };
        code.map(|code| Kernel { op, unit, code }).ok_or(TypeError::Undefined { op, unit })
    }

    /// The kernel for the one predefined type that `datatype` is built from.
    #[inline]
    pub fn for_datatype(op: Builtin, datatype: &Datatype) -> Result<Kernel> {
        match datatype.unit() {
            Some(unit) => Kernel::new(op, unit),
            None if datatype.size() == 0 => Kernel::new(Builtin::NoOp, Primitive::Byte.unit()),
            None => Err(TypeError::Mixed { op }),
        }
    }

    /// The operation.
    #[inline]
    pub fn op(&self) -> Builtin {
        self.op
    }

    /// Whether a collective may use it.
    #[inline]
    pub fn is_collective(&self) -> bool {
        !matches!(self.op, Builtin::Replace | Builtin::NoOp)
    }

    /// What it works on. Ranges given to a kernel must hold whole units.
    #[inline]
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// A name for it that holds in any process.
    pub fn to_bits(&self) -> u32 {
        let (value, index) = match self.unit {
            Unit::Scalar(scalar) => (scalar as u8, u8::MAX),
            Unit::Pair { value, index } => (value as u8, index as u8),
        };
        u32::from_le_bytes([self.op as u8, value, index, 0])
    }

    /// The kernel that [`Kernel::to_bits`] named.
    pub fn from_bits(bits: u32) -> Option<Kernel> {
        let [op, value, index, _] = bits.to_le_bytes().map(usize::from);
        let value = *Primitive::ALL.get(value)?;
        let unit =
            Primitive::ALL.get(index).map_or(value.unit(), |&index| Unit::Pair { value, index });
        Kernel::new(*Builtin::ALL.get(op)?, unit).ok()
    }

    /// `out = left op right` on `bytes` of packed data, at any alignment. `out` may be either input.
    ///
    /// # Safety
    /// `bytes` must be readable at `left` and `right`, and writable at `out`.
    #[inline]
    pub unsafe fn combine(&self, left: usize, right: usize, out: usize, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.code {
                Code::Loop(run) => run(left, right, out, bytes),
                Code::Located { value, index } => {
                    self.locate([value, index], left, right, out, bytes)
                }
                Code::Left => move_run(out, left, bytes),
                Code::Right if out == right => {}
                Code::Right => move_run(out, right, bytes),
            }
        }
    }

    /// # Safety
    /// As for [`Kernel::combine`].
    unsafe fn locate(
        &self,
        [by_value, by_index]: [Compare; 2],
        left: usize,
        right: usize,
        out: usize,
        bytes: usize,
    ) {
        let Unit::Pair { value, .. } = self.unit else { unreachable!("`new` saw a pair") };
        let (size, index_at) = (self.unit.size(), value.size());
        let better = if self.op == Builtin::MinLoc { Ordering::Less } else { Ordering::Greater };
        for at in (0..bytes / size).map(|pair| pair * size) {
            let (left, right) = (left + at, right + at);
            // SAFETY: a whole pair lies at `at`.
            unsafe {
                let left_wins = match by_value(left, right) {
                    Some(Ordering::Equal) => {
                        by_index(left + index_at, right + index_at) == Some(Ordering::Less)
                    }
                    order => order == Some(better),
                };
                let winner = if left_wins { left } else { right };
                if winner != out + at {
                    move_run(out + at, winner, size);
                }
            }
        }
    }

    /// `target = source op target` on `bytes`, from packed offsets `at` and `from` on.
    ///
    /// # Panics
    /// If either buffer is too short.
    #[inline]
    pub fn accumulate(
        &self,
        target: &Buffer,
        at: usize,
        source: &Buffer,
        from: usize,
        bytes: usize,
    ) {
        target.assert_holds(at, bytes);
        source.assert_holds(from, bytes);
        // SAFETY: each range lies in its buffer.
        unsafe {
            match (target.contiguous(), source.contiguous()) {
                (Some(to), Some(start)) => self.combine(start + from, to + at, to + at, bytes),
                _ => self.accumulate_scattered(target, at, source, from, bytes),
            }
        }
    }

    /// # Safety
    /// Each range must lie in its buffer.
    #[inline(never)]
    unsafe fn accumulate_scattered(
        &self,
        target: &Buffer,
        at: usize,
        source: &Buffer,
        from: usize,
        bytes: usize,
    ) {
        if target.device().or(source.device()).is_some() {
            return self.accumulate_on_host(target, at, source, from, bytes);
        }
        let (mut to, mut from) = (target.cursor_at(at), source.cursor_at(from));
        // SAFETY: the caller's promise.
        unsafe {
            self.accumulate_cursors(target.address(), &mut to, source.address(), &mut from, bytes)
        }
    }

    /// A GPU's data is combined by the same code as the host's, which gives the same bits.
    #[cold]
    fn accumulate_on_host(
        &self,
        target: &Buffer,
        at: usize,
        source: &Buffer,
        from: usize,
        bytes: usize,
    ) {
        if let Code::Left = self.code {
            return target.copy_range(at, source, from, bytes);
        }
        let mut left = Vec::new();
        crate::device::in_chunks(bytes, self.unit.size().max(1), |done, right| {
            left.resize(right.len(), 0);
            source.pack(from + done, &mut left);
            target.pack(at + done, right);
            let [left, out] =
                [left.as_mut_ptr(), right.as_mut_ptr()].map(|it| it.expose_provenance());
            // SAFETY: both slices have that length.
            unsafe { self.combine(left, out, out, right.len()) };
            target.unpack(at + done, right);
        });
    }

    /// `to = from op to` on the next `bytes` of each cursor.
    ///
    /// # Safety
    /// As for [`copy`].
    unsafe fn accumulate_cursors(
        &self,
        to_base: usize,
        to: &mut Cursor,
        from_base: usize,
        from: &mut Cursor,
        mut bytes: usize,
    ) {
        let mut space = MaybeUninit::<[[u128; CHUNK_BYTES / 16]; 2]>::uninit();
        let spare_left = space.as_mut_ptr().expose_provenance();
        let spare_right = spare_left + CHUNK_BYTES;
        let chunk = CHUNK_BYTES - CHUNK_BYTES % self.unit.size().max(1);
        // SAFETY: each step lies within the next `bytes` of each cursor, and fits the spare space.
        unsafe {
            if let Code::Left = self.code {
                return copy(to_base, to, from_base, from, bytes);
            }
            while bytes > 0 {
                let step = bytes.min(chunk);
                let left = from.take_run(step).map(|offset| from_base.wrapping_add_signed(offset));
                let left = left.unwrap_or_else(|| {
                    pack(spare_left, from_base, from, step);
                    spare_left
                });
                if let Some(offset) = to.take_run(step) {
                    let right = to_base.wrapping_add_signed(offset);
                    self.combine(left, right, right, step);
                } else {
                    pack(spare_right, to_base, &mut to.clone(), step);
                    self.combine(left, spare_right, spare_right, step);
                    unpack(to_base, to, spare_right, step);
                }
                bytes -= step;
            }
        }
    }
}
