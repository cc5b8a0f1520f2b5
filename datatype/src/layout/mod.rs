//! Where the bytes of a datatype lie: runs, loops and lists in two flat arrays.
//!
//! Offsets within a node count from its first byte in type-map order. A node comes after its
//! children and may be shared, so a layout costs what its description costs. No node is empty.

mod compile;
mod cursor;
mod wire;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use cursor::Step;
pub use cursor::{Batch, Cursor, Grid, Runs};

/// A run or a node, at an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub offset: isize,
    pub size: usize,
    /// `None` for a run.
    node: Option<u32>,
}

/// A piece in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub piece: Piece,
    /// Bytes of data in the entries before it.
    pub before: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Loop {
        count: usize,
        stride: isize,
        child: Piece,
    },
    /// `is_flat` if all its entries are runs.
    List {
        first: usize,
        count: usize,
        is_flat: bool,
    },
}

/// What a parent needs to know of a piece.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Summary {
    size: usize,
    runs: usize,
    bounds: Range<isize>,
    is_monotonic: bool,
}

#[derive(Debug, PartialEq, Eq)]
struct Node {
    shape: Shape,
    summary: Summary,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Tree {
    nodes: Vec<Node>,
    entries: Vec<Entry>,
}

impl Tree {
    fn shape(&self, piece: Piece) -> Option<Shape> {
        piece.node.map(|node| self.nodes[node as usize].shape)
    }

    /// Relative to the piece's first byte.
    fn summary(&self, piece: Piece) -> Summary {
        let size = piece.size;
        match piece.node {
            Some(node) => self.nodes[node as usize].summary.clone(),
            None => Summary { size, runs: 1, bounds: 0..size as isize, is_monotonic: true },
        }
    }
}

/// The bytes of one item, repeated without end at intervals of the extent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    tree: Arc<Tree>,
    root: Piece,
    extent: isize,
}

impl Layout {
    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.root.size
    }

    /// The distance from one item to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.extent
    }

    /// The smallest range of offsets that holds the first item's data.
    pub fn true_bounds(&self) -> Range<isize> {
        let bounds = self.tree.summary(self.root).bounds;
        self.root.offset + bounds.start..self.root.offset + bounds.end
    }

    /// Whether all items together are one endless run.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.root.node.is_none() && self.root.size as isize == self.extent
    }

    /// The mean length of the runs that a cursor yields; `usize::MAX` if dense.
    pub fn average_run(&self) -> usize {
        if self.is_dense() { usize::MAX } else { self.size() / self.tree.summary(self.root).runs }
    }

    /// Whether, within one item, each byte lies after the one before it.
    pub fn is_monotonic_within_item(&self) -> bool {
        self.tree.summary(self.root).is_monotonic
    }

    /// Whether each byte lies after the one before it, from item to item too.
    pub fn is_monotonic(&self) -> bool {
        let Summary { bounds, is_monotonic, size, .. } = self.tree.summary(self.root);
        size == 0 || (is_monotonic && bounds.end <= self.extent)
    }

    /// How many bytes of data lie below `offset`: the inverse of [`Cursor::seek`].
    ///
    /// The answer has a meaning only for a [monotonic](Layout::is_monotonic) layout.
    pub fn bytes_before(&self, offset: isize) -> usize {
        let mut shape = Shape::Loop { count: usize::MAX, stride: self.extent, child: self.root };
        let mut bytes: usize = 0;
        let Ok(mut left) = usize::try_from(offset.saturating_sub(self.root.offset)) else {
            return 0;
        };
        loop {
            let (before, start, piece) = match shape {
                Shape::Loop { count, stride, child } => {
                    let stride = stride.unsigned_abs();
                    let index = left.checked_div(stride).unwrap_or(0).min(count - 1);
                    (index.saturating_mul(child.size), index * stride, child)
                }
                Shape::List { first, count, .. } => {
                    let entries = &self.tree.entries[first..first + count];
                    let after =
                        entries.partition_point(|entry| entry.piece.offset <= left as isize);
                    let Entry { piece, before } = entries[after.max(1) - 1];
                    (before, piece.offset as usize, piece)
                }
            };
            bytes = bytes.saturating_add(before);
            left = left.saturating_sub(start);
            match self.tree.shape(piece) {
                Some(inner) => shape = inner,
                None => return bytes.saturating_add(left.min(piece.size)),
            }
        }
    }

    /// The offset of the data byte at packed offset `position`. The layout must not be empty.
    pub fn offset_of(&self, position: usize) -> isize {
        self.cursor_at(position).next_batch(1).offset
    }

    /// A cursor at the first byte.
    #[inline]
    pub fn cursor(&self) -> Cursor<'_> {
        self.cursor_at(0)
    }

    /// A cursor at a packed offset.
    #[inline]
    pub fn cursor_at(&self, position: usize) -> Cursor<'_> {
        Cursor::new(self, position)
    }

    /// The (offset, length) of each run within a range of packed offsets.
    pub fn runs(&self, range: Range<usize>) -> Runs<'_> {
        Runs::new(self.cursor_at(range.start), range.len())
    }
}
