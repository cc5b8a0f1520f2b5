//! A layout as bytes, for the process that will apply it.
//!
//! The form is pairs of little-endian words: the number of nodes and the extent, each node, the root.
//! Reading works every size and bound out afresh, so a layout that is accepted is consistent.

use std::sync::Arc;

use super::{Layout, Piece, Shape, Tree};
use crate::TypeError;
use crate::error::Result;

/// An offset, then a run's length or the complement of a node's index.
fn encode(piece: Piece) -> [isize; 2] {
    [piece.offset, piece.node.map_or(piece.size as isize, |node| !(node as isize))]
}

struct Reader<'a> {
    bytes: &'a [u8],
    tree: Tree,
    nodes: Vec<Piece>,
}

impl Reader<'_> {
    fn word(&mut self) -> Option<isize> {
        let (word, rest) = self.bytes.split_first_chunk()?;
        self.bytes = rest;
        Some(isize::from_le_bytes(*word))
    }

    fn piece(&mut self) -> Option<Piece> {
        let (offset, code) = (self.word()?, self.word()?);
        match usize::try_from(code) {
            Ok(size) => Some(Piece { offset, size, node: None }),
            Err(_) => Some(Piece { offset, ..*self.nodes.get(!code as usize)? }),
        }
    }

    fn child(&mut self) -> Option<Piece> {
        self.piece().filter(|piece| piece.size > 0)
    }

    fn layout(mut self) -> Option<Layout> {
        let (nodes, extent) = (self.word()?, self.word()?);
        for _ in 0..nodes {
            // A loop's count, or the complement of a list's.
            let (count, stride) = (self.word()?, self.word()?);
            let node = if count >= 0 {
                let child = self.child()?;
                self.tree.add_loop(count as usize, stride, child)?
            } else {
                let pieces: Vec<Piece> =
                    (0..!count).map(|_| self.child()).collect::<Option<_>>()?;
                self.tree.add_list(&pieces)?
            };
            self.nodes.push(node);
        }
        let root = self.piece()?;
        let bounds = self.tree.summary(root).bounds;
        root.offset.checked_add(bounds.start).and(root.offset.checked_add(bounds.end))?;
        self.bytes.is_empty().then(|| Layout { tree: Arc::new(self.tree), root, extent })
    }
}

impl Layout {
    /// The layout in a form that [`Layout::from_bytes`] reads in any process.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut put =
            |words: [isize; 2]| bytes.extend(words.map(isize::to_le_bytes).as_flattened());
        put([self.tree.nodes.len() as isize, self.extent]);
        for node in &self.tree.nodes {
            match node.shape {
                Shape::Loop { count, stride, child } => {
                    put([count as isize, stride]);
                    put(encode(child));
                }
                Shape::List { first, count, .. } => {
                    put([!(count as isize), 0]);
                    self.tree.entries[first..first + count]
                        .iter()
                        .for_each(|entry| put(encode(entry.piece)));
                }
            }
        }
        put(encode(self.root));
        bytes
    }

    /// Reads what [`Layout::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Layout> {
        Reader { bytes, tree: Tree::default(), nodes: Vec::new() }
            .layout()
            .ok_or(TypeError::Malformed)
    }
}
