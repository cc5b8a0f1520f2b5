//! Copying between layouts, with no buffer in between.
//!
//! A base address and a cursor name memory: the cursor's offsets count from the base.

use std::iter::once;

use crate::layout::Step;
use crate::moves::{Move, Strided, move_rows, move_strided};
use crate::{Batch, Cursor, Grid};

/// A row of more runs than this is a loop of its own.
const FEW_RUNS: usize = 8;

/// What is on the other side of the memory that a cursor walks.
#[derive(Clone, Copy, PartialEq)]
enum Other {
    PackedDestination,
    PackedSource,
    /// A destination with the same layout.
    Twin,
}

/// One cursor driving a copy.
struct Walk {
    base: usize,
    /// The next packed byte, or the twin's base.
    other: usize,
    kind: Other,
}

impl Walk {
    /// The destination and source of runs at `offset`, which are `ahead` bytes into the step and
    /// would be `packed_stride` apart if packed.
    #[inline(always)]
    fn ends(
        &self,
        offset: isize,
        stride: isize,
        ahead: usize,
        packed_stride: usize,
    ) -> (Strided, Strided) {
        let walked = Strided { address: self.base, stride }.shift(offset);
        let packed = Strided { address: self.other + ahead, stride: packed_stride as isize };
        match self.kind {
            Other::PackedDestination => (packed, walked),
            Other::PackedSource => (walked, packed),
            Other::Twin => (Strided { address: self.other, stride }.shift(offset), walked),
        }
    }

    /// Copies `rows` rows of `size` bytes, each made of `runs`: (offset, bytes before it, length).
    ///
    /// # Safety
    /// As for [`Walk::step`].
    #[inline(always)]
    unsafe fn table(
        &self,
        runs: impl Iterator<Item = (isize, usize, usize)> + Clone,
        size: usize,
        rows: usize,
        pitch: isize,
    ) {
        let (to, from) = self.ends(0, pitch, 0, size);
        let runs = runs.map(|(offset, ahead, len)| match self.kind {
            Other::PackedDestination => Move { to: ahead as isize, from: offset, len },
            Other::PackedSource => Move { to: offset, from: ahead as isize, len },
            Other::Twin => Move { to: offset, from: offset, len },
        });
        // SAFETY: these runs are the step.
        unsafe { move_rows(once((to, from)), rows, runs) }
    }

    /// Returns its bytes.
    ///
    /// # Safety
    /// They must be valid on both sides, and writable in the destination.
    #[inline(always)]
    unsafe fn step(&self, step: Step) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            match step {
                Step::Batch(Batch { offset, len, stride, count }) => {
                    let (to, from) = self.ends(offset, stride, 0, len);
                    move_strided(to, from, len, count);
                    len * count
                }
                Step::Grid(Grid { row, rows, pitch }) if row.count <= FEW_RUNS => {
                    let runs = (0..row.count).map(|run| {
                        (row.offset.wrapping_add(run as isize * row.stride), run * row.len, row.len)
                    });
                    self.table(runs, row.bytes(), rows, pitch);
                    row.bytes() * rows
                }
                Step::Grid(Grid { row, rows, pitch }) => {
                    let starts = (0..rows).map(|index| {
                        let offset = row.offset.wrapping_add(index as isize * pitch);
                        self.ends(offset, row.stride, index * row.bytes(), row.len)
                    });
                    move_rows(starts, row.count, once(Move { to: 0, from: 0, len: row.len }));
                    row.bytes() * rows
                }
                Step::Table { offset, runs, size, rows, pitch } => {
                    let skipped = runs[0].before;
                    let runs = runs.iter().map(|run| {
                        (
                            offset.wrapping_add(run.piece.offset),
                            run.before - skipped,
                            run.piece.size,
                        )
                    });
                    self.table(runs, size, rows, pitch);
                    size * rows
                }
            }
        }
    }

    /// # Safety
    /// The next `bytes` on both sides must be valid, and writable in the destination.
    #[inline(always)]
    unsafe fn run(mut self, cursor: &mut Cursor, mut bytes: usize) {
        while bytes > 0 {
            // SAFETY: a step lies within the next `bytes`.
            let moved = unsafe { self.step(cursor.next_step(bytes)) };
            bytes -= moved;
            if self.kind != Other::Twin {
                self.other += moved;
            }
        }
    }
}

/// Copies the cursor's next `bytes` to consecutive addresses from `to` on.
///
/// # Safety
/// The source must be readable and the destination writable.
pub unsafe fn pack(to: usize, base: usize, cursor: &mut Cursor, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { Walk { base, other: to, kind: Other::PackedDestination }.run(cursor, bytes) }
}

/// Fills the cursor's next `bytes` from consecutive addresses from `from` on.
///
/// # Safety
/// The source must be readable and the destination writable.
pub unsafe fn unpack(base: usize, cursor: &mut Cursor, from: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { Walk { base, other: from, kind: Other::PackedSource }.run(cursor, bytes) }
}

impl Grid {
    /// [`pack`] for its runs.
    ///
    /// # Safety
    /// The same.
    #[inline]
    pub unsafe fn pack(self, to: usize, base: usize) {
        // SAFETY: the caller's promise.
        unsafe { Walk { base, other: to, kind: Other::PackedDestination }.step(self.as_step()) };
    }

    /// [`unpack`] for its runs.
    ///
    /// # Safety
    /// The same.
    #[inline]
    pub unsafe fn unpack(self, base: usize, from: usize) {
        // SAFETY: the caller's promise.
        unsafe { Walk { base, other: from, kind: Other::PackedSource }.step(self.as_step()) };
    }

    #[inline(always)]
    fn as_step(self) -> Step<'static> {
        if self.rows == 1 { Step::Batch(self.row) } else { Step::Grid(self) }
    }
}

/// Copies the cursor's next `bytes` between two bases.
///
/// # Safety
/// The source must be readable and the destination writable.
pub(crate) unsafe fn copy_twin(to: usize, from: usize, cursor: &mut Cursor, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { Walk { base: from, other: to, kind: Other::Twin }.run(cursor, bytes) }
}

/// One side of a copy between two layouts.
struct Side<'a, 'b> {
    base: usize,
    cursor: &'a mut Cursor<'b>,
    batch: Batch,
    /// Bytes of the batch's first run that are done.
    done: usize,
}

impl Side<'_, '_> {
    #[inline]
    fn refill(&mut self, max: usize) {
        if self.batch.count == 0 {
            self.batch = self.cursor.next_batch(max);
        }
    }

    #[inline]
    fn run_left(&self) -> usize {
        self.batch.len - self.done
    }

    /// The evenly spaced pieces of `len` bytes that come next: whole runs, or slices of one.
    #[inline]
    fn pieces(&self, len: usize) -> (Strided, usize) {
        let address = self.base.wrapping_add_signed(self.batch.offset) + self.done;
        if len == self.batch.len {
            (Strided { address, stride: self.batch.stride }, self.batch.count)
        } else {
            (Strided { address, stride: len as isize }, self.run_left() / len)
        }
    }

    #[inline]
    fn pass(&mut self, len: usize, count: usize) {
        if len == self.batch.len {
            return self.batch.skip(count);
        }
        self.done += len * count;
        if self.done == self.batch.len {
            self.done = 0;
            self.batch.skip(1);
        }
    }
}

/// Copies the next `bytes` of one cursor to the next `bytes` of another.
///
/// # Safety
/// The source must be readable and the destination writable. Another process may be using either.
pub unsafe fn copy(
    to_base: usize,
    to: &mut Cursor,
    from_base: usize,
    from: &mut Cursor,
    mut bytes: usize,
) {
    // SAFETY: everything moved lies within the next `bytes` of each cursor.
    unsafe {
        if let Some(offset) = to.take_run(bytes) {
            return pack(to_base.wrapping_add_signed(offset), from_base, from, bytes);
        }
        if let Some(offset) = from.take_run(bytes) {
            return unpack(to_base, to, from_base.wrapping_add_signed(offset), bytes);
        }
        let mut to = Side { base: to_base, cursor: to, batch: Batch::default(), done: 0 };
        let mut from = Side { base: from_base, cursor: from, batch: Batch::default(), done: 0 };
        while bytes > 0 {
            to.refill(bytes);
            from.refill(bytes);
            let len = to.run_left().min(from.run_left());
            let ((target, room), (source, ready)) = (to.pieces(len), from.pieces(len));
            let count = room.min(ready);
            move_strided(target, source, len, count);
            to.pass(len, count);
            from.pass(len, count);
            bytes -= len * count;
        }
    }
}
