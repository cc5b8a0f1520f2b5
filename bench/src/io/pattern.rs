//! Which words of the file each rank has. Every word holds its own index, so that a read can be
//! checked without the datatypes under test.

use std::fmt;

use transom_datatype::{Datatype, Order, Primitive};

use crate::Result;
use crate::measure::size_text;

pub const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern {
    Contiguous,
    /// Ranks take turns with pieces of this many bytes.
    Interleaved(usize),
    Blocks,
    FilePerProcess,
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Pattern::Contiguous => write!(formatter, "contiguous"),
            Pattern::Interleaved(piece) => {
                write!(formatter, "{} pieces", size_text(piece))
            }
            Pattern::Blocks => write!(formatter, "3-D blocks"),
            Pattern::FilePerProcess => write!(formatter, "file per process"),
        }
    }
}

/// One rank's block of a 3-D array of words. Every pattern is one.
pub struct Block {
    sizes: [usize; 3],
    lens: [usize; 3],
    corner: [usize; 3],
}

impl Pattern {
    /// The block of `rank`, in a file of about `bytes`, or in its share of that if it has its own.
    pub fn block(self, bytes: usize, rank: usize, ranks: usize) -> Result<Block> {
        let words = bytes / WORD / ranks;
        let rows_of = |piece: usize| Block {
            sizes: [(words / piece).max(1), ranks, piece],
            lens: [(words / piece).max(1), 1, piece],
            corner: [0, rank, 0],
        };
        Ok(match self {
            Pattern::Contiguous => rows_of(words),
            Pattern::Interleaved(piece) => rows_of((piece / WORD).min(words)),
            Pattern::FilePerProcess => {
                Block { sizes: [1, 1, words], lens: [1, 1, words], corner: [0; 3] }
            }
            Pattern::Blocks => {
                let mut cuts = [0; 3];
                transom_comm::topology::balance_dims(ranks, &mut cuts)?;
                // The axis that varies fastest gets the most cuts, which makes the shortest pieces.
                cuts.reverse();
                let side = 1 << (words.ilog2() / 3);
                let lens = [words / side / side, side, side];
                let place = [rank / cuts[2] / cuts[1], rank / cuts[2] % cuts[1], rank % cuts[2]];
                let times = |by: [usize; 3]| [0, 1, 2].map(|axis| by[axis] * lens[axis]);
                Block { sizes: times(cuts), lens, corner: times(place) }
            }
        })
    }
}

impl Block {
    pub fn words(&self) -> usize {
        self.lens.iter().product()
    }

    pub fn words_in_file(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn filetype(&self) -> Result<Datatype> {
        Ok(Datatype::of(Primitive::Uint64).subarray(
            &self.sizes,
            &self.lens,
            &self.corner,
            Order::C,
        )?)
    }

    /// The index in the file of each of its words.
    pub fn indices(&self) -> impl Iterator<Item = u64> {
        let along = |axis: usize| self.corner[axis]..self.corner[axis] + self.lens[axis];
        let rows =
            along(0).flat_map(move |plane| along(1).map(move |row| plane * self.sizes[1] + row));
        rows.flat_map(move |row| along(2).map(move |at| (row * self.sizes[2] + at) as u64))
    }
}
