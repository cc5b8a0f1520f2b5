//! Walking a layout in type-map order, many runs at a time.
//!
//! Seeking divides at loops and bisects at lists, so it costs the depth and not the distance.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Entry, Layout, Piece, Shape};

/// `count` runs of `len` bytes, `stride` apart from `offset` on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "described above")]
pub struct Batch {
    pub offset: isize,
    pub len: usize,
    pub stride: isize,
    pub count: usize,
}

impl Batch {
    #[inline]
    fn run(offset: isize, len: usize) -> Batch {
        Batch { offset, len, stride: len as isize, count: 1 }
    }

    /// Bytes of data in it.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.len * self.count
    }

    /// Drops the first `count` runs.
    #[inline]
    pub(crate) fn skip(&mut self, count: usize) {
        self.offset = advance(self.offset, count, self.stride);
        self.count -= count;
    }
}

/// A batch repeated `rows` times, `pitch` apart.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "described above")]
pub struct Grid {
    pub row: Batch,
    pub rows: usize,
    pub pitch: isize,
}

impl Grid {
    /// Bytes of data in it.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.row.bytes() * self.rows
    }

    /// The offsets of each run, modulo the address space.
    pub fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let Batch { offset, len, stride, count } = self.row;
        let rows = (0..self.rows).map(move |row| advance(offset, row, self.pitch));
        let starts = rows.flat_map(move |row| (0..count).map(move |it| advance(row, it, stride)));
        starts.map(move |start| start as usize..(start as usize).wrapping_add(len))
    }

    /// From its lowest byte to its highest, unless it is empty or wraps around.
    #[inline]
    pub fn hull(self) -> Option<Range<usize>> {
        let Batch { offset, len, stride, count } = self.row;
        let (mut low, mut high) = (offset as usize, offset as usize);
        for (count, step) in [(count, stride), (self.rows, self.pitch)] {
            let reach = isize::try_from(count.checked_sub(1)?).ok()?.checked_mul(step)?;
            (low, high) =
                (low.checked_add_signed(reach.min(0))?, high.checked_add_signed(reach.max(0))?);
        }
        Some(low..high.checked_add(len)?)
    }
}

/// As much of a layout as one tight loop can copy.
pub(crate) enum Step<'a> {
    Batch(Batch),
    Grid(Grid),
    /// Runs of any lengths, `size` bytes in all, repeated `rows` times, `pitch` apart.
    Table {
        offset: isize,
        runs: &'a [Entry],
        size: usize,
        rows: usize,
        pitch: isize,
    },
}

/// A node that is being walked.
#[derive(Clone, Copy)]
struct Frame {
    shape: Shape,
    offset: isize,
    /// The child to enter next.
    next: usize,
}

/// A position in a [`Layout`].
#[derive(Clone)]
pub struct Cursor<'a> {
    layout: &'a Layout,
    /// The first frame is the endless loop over items.
    frames: SmallVec<[Frame; 4]>,
    /// What is left of the run that the position is in.
    run_offset: isize,
    run_left: usize,
}

#[inline]
fn advance(offset: isize, steps: usize, stride: isize) -> isize {
    offset.wrapping_add((steps as isize).wrapping_mul(stride))
}

impl<'a> Cursor<'a> {
    #[inline]
    pub(super) fn new(layout: &'a Layout, position: usize) -> Self {
        let mut cursor = Cursor { layout, frames: SmallVec::new(), run_offset: 0, run_left: 0 };
        cursor.seek(position);
        cursor
    }

    /// Moves to a packed offset.
    pub fn seek(&mut self, position: usize) {
        let Layout { tree, root, extent } = self.layout;
        self.frames.clear();
        if self.layout.is_dense() || root.size == 0 {
            self.run_offset = root.offset.wrapping_add_unsigned(position);
            self.run_left = usize::MAX;
            return;
        }
        self.run_left = 0;
        let child = Piece { offset: 0, ..*root };
        let mut shape = Shape::Loop { count: usize::MAX, stride: *extent, child };
        let (mut offset, mut left) = (root.offset, position);
        while left > 0 {
            let (index, before, piece) = match shape {
                Shape::Loop { stride, child, .. } => {
                    let index = left / child.size;
                    (
                        index,
                        index * child.size,
                        Piece { offset: advance(0, index, stride), ..child },
                    )
                }
                Shape::List { first, count, .. } => {
                    let entries = &tree.entries[first..first + count];
                    let index = entries.partition_point(|entry| entry.before <= left) - 1;
                    (index, entries[index].before, entries[index].piece)
                }
            };
            left -= before;
            self.frames.push(Frame { shape, offset, next: index + usize::from(left > 0) });
            offset = offset.wrapping_add(piece.offset);
            match tree.shape(piece) {
                _ if left == 0 => return,
                Some(inner) => shape = inner,
                None => {
                    self.run_offset = offset.wrapping_add_unsigned(left);
                    self.run_left = piece.size - left;
                    return;
                }
            }
        }
        self.frames.push(Frame { shape, offset, next: 0 });
    }

    /// Passes the next runs, of at most `max` bytes together, and at least one byte if `max` allows.
    ///
    /// An empty layout has no next byte: it acts as one endless run.
    #[inline]
    pub fn next_batch(&mut self, max: usize) -> Batch {
        match self.next::<false, false>(max) {
            Step::Batch(batch) => batch,
            _ => unreachable!("only batches were asked for"),
        }
    }

    /// The same, with all the rows that are like the first.
    #[inline]
    pub fn next_grid(&mut self, max: usize) -> Grid {
        match self.next::<true, false>(max) {
            Step::Batch(row) => Grid { row, rows: 1, pitch: 0 },
            Step::Grid(grid) => grid,
            Step::Table { .. } => unreachable!("no tables were asked for"),
        }
    }

    #[inline]
    pub(crate) fn next_step(&mut self, max: usize) -> Step<'a> {
        self.next::<true, true>(max)
    }

    #[inline]
    fn next<const GRIDS: bool, const TABLES: bool>(&mut self, max: usize) -> Step<'a> {
        let tree = &*self.layout.tree;
        while self.run_left == 0 {
            let frame = self.frames.last_mut().expect("the loop over items never ends");
            let (offset, piece) = match frame.shape {
                Shape::Loop { count, .. } | Shape::List { count, .. } if frame.next == count => {
                    self.frames.pop();
                    continue;
                }
                Shape::Loop { count, stride: pitch, child } => {
                    let (offset, size) = (advance(frame.offset, frame.next, pitch), child.size);
                    let left = count - frame.next;
                    let rows = if left.saturating_mul(size) <= max { left } else { max / size };
                    let step = match tree.shape(child) {
                        _ if rows == 0 => None,
                        None => Some(Step::Batch(Batch {
                            offset,
                            len: size,
                            stride: pitch,
                            count: rows,
                        })),
                        Some(Shape::Loop { count, stride, child })
                            if GRIDS && child.node.is_none() =>
                        {
                            let row = Batch { offset, len: child.size, stride, count };
                            Some(Step::Grid(Grid { row, rows, pitch }))
                        }
                        Some(Shape::List { first, count, is_flat: true }) if TABLES => {
                            let runs = &tree.entries[first..first + count];
                            Some(Step::Table { offset, runs, size, rows, pitch })
                        }
                        _ => None,
                    };
                    if let Some(step) = step {
                        frame.next += rows;
                        return step;
                    }
                    (offset, child)
                }
                Shape::List { first, count, is_flat } => {
                    let rest = &tree.entries[first + frame.next..first + count];
                    let Entry { piece, before } = rest[0];
                    if TABLES && is_flat && piece.size <= max {
                        let end = |entry: &Entry| entry.before + entry.piece.size - before;
                        let runs = &rest[..rest.partition_point(|entry| end(entry) <= max)];
                        frame.next += runs.len();
                        let size = end(&runs[runs.len() - 1]);
                        return Step::Table { offset: frame.offset, runs, size, rows: 1, pitch: 0 };
                    }
                    (frame.offset.wrapping_add(piece.offset), piece)
                }
            };
            frame.next += 1;
            match tree.shape(piece) {
                Some(shape) => self.frames.push(Frame { shape, offset, next: 0 }),
                None => (self.run_offset, self.run_left) = (offset, piece.size),
            }
        }
        let batch = Batch::run(self.run_offset, self.run_left.min(max));
        self.run_offset = self.run_offset.wrapping_add_unsigned(batch.len);
        if !self.frames.is_empty() {
            self.run_left -= batch.len;
        }
        Step::Batch(batch)
    }

    /// Passes the next `bytes` if they are known to be one run, and gives its offset.
    pub(crate) fn take_run(&mut self, bytes: usize) -> Option<isize> {
        if self.run_left == 0 {
            self.next_batch(0);
        }
        (self.run_left >= bytes).then(|| self.next_batch(bytes).offset)
    }

    /// The (offset, length) of each run in the next `bytes`.
    pub fn runs(self, bytes: usize) -> Runs<'a> {
        Runs::new(self, bytes)
    }
}

/// The (offset, length) of each run in a part of a layout. Runs that touch come as one.
#[derive(Clone)]
pub struct Runs<'a> {
    cursor: Cursor<'a>,
    batch: Batch,
    /// Bytes not yet taken from the cursor.
    left: usize,
}

impl<'a> Runs<'a> {
    pub(super) fn new(cursor: Cursor<'a>, bytes: usize) -> Self {
        Runs { cursor, batch: Batch::default(), left: bytes }
    }

    #[inline]
    fn peek(&mut self) -> Option<(isize, usize)> {
        if self.batch.count == 0 {
            if self.left == 0 {
                return None;
            }
            self.batch = self.cursor.next_batch(self.left);
            self.left -= self.batch.bytes();
        }
        Some((self.batch.offset, self.batch.len))
    }
}

impl Iterator for Runs<'_> {
    type Item = (isize, usize);

    #[inline]
    fn next(&mut self) -> Option<(isize, usize)> {
        let (offset, mut len) = self.peek()?;
        self.batch.skip(1);
        while let Some((next, more)) = self.peek()
            && next == offset.wrapping_add_unsigned(len)
        {
            len += more;
            self.batch.skip(1);
        }
        Some((offset, len))
    }
}
