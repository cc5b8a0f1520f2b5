//! From a description to a layout: join runs that touch, drop loops of one, fuse loops that
//! tile, turn evenly spaced lists into loops. Nothing is ever reordered.

use std::convert::Infallible;
use std::sync::Arc;

use super::{Entry, Layout, Node, Piece, Shape, Summary, Tree};
use crate::describe::Description;

/// Lists up to this long take in the entries of short children, so that a nested struct becomes
/// one list of runs, which the copy routine moves fastest.
const SHORT_LIST: usize = 16;
const MEASURED: &str = "the constructors have checked the size and the bounds";

impl Piece {
    const EMPTY: Piece = Piece { offset: 0, size: 0, node: None };

    // Only the sum of all shifts has to fit, so the steps may wrap.
    fn shifted(self, by: isize) -> Piece {
        Piece { offset: self.offset.wrapping_add(by), ..self }
    }

    fn at(self, offset: isize) -> Piece {
        Piece { offset, ..self }
    }
}

impl Layout {
    pub(crate) fn compile(description: &Description) -> Layout {
        let mut tree = Tree::default();
        let mut pieces = Vec::new();
        let Ok(root) = description.fold(
            |description, into| {
                if description.sole_run().is_none() {
                    description.part_types(into);
                }
            },
            |description, done| {
                if let Some(offset) = description.sole_run() {
                    return Ok::<_, Infallible>(Piece {
                        offset,
                        size: description.size(),
                        node: None,
                    });
                }
                pieces.clear();
                for part in description.parts().filter(|part| part.child.size() > 0) {
                    let block = tree.repeat(*done.of(part.child), part.len, part.child.extent());
                    let blocks = tree.repeat(block, part.count, part.stride as isize);
                    join(&mut pieces, blocks.shifted(part.offset as isize));
                }
                Ok(tree.sequence(&pieces))
            },
        );
        Layout { tree: Arc::new(tree), root, extent: description.extent() }
    }
}

fn join(pieces: &mut Vec<Piece>, next: Piece) {
    match pieces.last_mut() {
        Some(last)
            if last.node.or(next.node).is_none()
                && last.offset + last.size as isize == next.offset =>
        {
            last.size += next.size;
        }
        _ => pieces.push(next),
    }
}

impl Tree {
    fn repeat(&mut self, piece: Piece, count: usize, stride: isize) -> Piece {
        let (count, stride, child) = match self.shape(piece) {
            _ if count == 1 => return piece,
            None if stride == piece.size as isize => {
                return Piece { size: count * piece.size, ..piece };
            }
            Some(Shape::Loop { count: inner, stride: step, child })
                if step.checked_mul(inner as isize) == Some(stride) =>
            {
                (count * inner, step, child)
            }
            _ => (count, stride, piece),
        };
        self.add_loop(count, stride, child).expect(MEASURED).at(piece.offset)
    }

    fn sequence(&mut self, pieces: &[Piece]) -> Piece {
        let [first, second, ..] = *pieces else {
            return pieces.first().copied().unwrap_or(Piece::EMPTY);
        };
        let stride = second.offset - first.offset;
        if pieces.windows(2).all(|pair| pair[0].shifted(stride) == pair[1]) {
            return self.repeat(first, pieces.len(), stride);
        }
        let flattened = self.flatten(pieces);
        self.add_list(flattened.as_deref().unwrap_or(pieces)).expect(MEASURED).at(first.offset)
    }

    /// The same bytes as a short list of runs, if they make one.
    fn flatten(&self, pieces: &[Piece]) -> Option<Vec<Piece>> {
        let mut runs = Vec::new();
        for &piece in pieces {
            match self.shape(piece) {
                _ if runs.len() + self.summary(piece).runs > SHORT_LIST => return None,
                None => join(&mut runs, piece),
                Some(Shape::Loop { count, stride, child }) if child.node.is_none() => {
                    (0..count as isize)
                        .for_each(|at| join(&mut runs, child.at(piece.offset + at * stride)));
                }
                Some(Shape::List { first, count, is_flat: true }) => {
                    let entries = self.entries[first..first + count].iter();
                    entries.for_each(|entry| join(&mut runs, entry.piece.shifted(piece.offset)));
                }
                _ => return None,
            }
        }
        Some(runs)
    }

    /// Returns the loop at offset 0, or `None` on overflow.
    pub(super) fn add_loop(&mut self, count: usize, stride: isize, child: Piece) -> Option<Piece> {
        let inner = self.summary(child);
        let last = stride.checked_mul(isize::try_from(count.checked_sub(1)?).ok()?)?;
        let summary = Summary {
            size: inner.size.checked_mul(count)?,
            runs: inner.runs.checked_mul(count)?,
            bounds: inner.bounds.start.checked_add(last.min(0))?
                ..inner.bounds.end.checked_add(last.max(0))?,
            is_monotonic: inner.is_monotonic && inner.bounds.end <= stride,
        };
        self.add(Node { shape: Shape::Loop { count, stride, child: child.at(0) }, summary })
    }

    /// Returns the list at offset 0, or `None` on overflow.
    pub(super) fn add_list(&mut self, pieces: &[Piece]) -> Option<Piece> {
        let (first, origin) = (self.entries.len(), pieces.first()?.offset);
        let mut summary = Summary { size: 0, runs: 0, bounds: 0..0, is_monotonic: true };
        self.entries.reserve(pieces.len());
        for &piece in pieces {
            let (inner, offset) = (self.summary(piece), piece.offset.checked_sub(origin)?);
            self.entries.push(Entry { piece: piece.at(offset), before: summary.size });
            summary.is_monotonic &= inner.is_monotonic && summary.bounds.end <= offset;
            summary.bounds.start =
                summary.bounds.start.min(inner.bounds.start.checked_add(offset)?);
            summary.bounds.end = summary.bounds.end.max(inner.bounds.end.checked_add(offset)?);
            summary.size = summary.size.checked_add(inner.size)?;
            summary.runs += inner.runs;
        }
        let is_flat = pieces.iter().all(|piece| piece.node.is_none());
        self.add(Node { shape: Shape::List { first, count: pieces.len(), is_flat }, summary })
    }

    fn add(&mut self, node: Node) -> Option<Piece> {
        let size = isize::try_from(node.summary.size).ok()? as usize;
        // Equal blocks of an indexed type share a node, which lets `sequence` see that they are equal.
        if self.nodes.last() != Some(&node) {
            self.nodes.push(node);
        }
        Some(Piece { offset: 0, size, node: Some(u32::try_from(self.nodes.len() - 1).ok()?) })
    }
}
