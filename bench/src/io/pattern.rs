//! Which bytes of the file each rank has. What a byte holds follows from its offset, so that an
//! access can be checked without the datatypes under test.

use std::fmt;
use std::ops::Range;

pub use transom_array::product_text;
use transom_datatype::{Datatype, Order, Primitive};

use crate::Result;
use crate::measure::size_text;

pub const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy, PartialEq)]
pub enum Pattern<'a> {
    Contiguous,
    /// Ranks take turns with pieces of this many bytes.
    Interleaved(usize),
    Blocks,
    FilePerProcess,
    Array(&'a Array),
}

/// An array in C order, of which each rank of a grid has a block.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub element_bytes: usize,
    pub grid: Vec<usize>,
    /// The cells around a block in memory, which are not in the file.
    pub halo: Vec<usize>,
}

impl fmt::Display for Pattern<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Pattern::Contiguous => write!(formatter, "contiguous"),
            Pattern::Interleaved(piece) => write!(formatter, "{} pieces", size_text(piece)),
            Pattern::Blocks => write!(formatter, "3-D blocks"),
            Pattern::FilePerProcess => write!(formatter, "file per process"),
            Pattern::Array(array) => write!(formatter, "{}", product_text(&array.shape)),
        }
    }
}

impl Pattern<'_> {
    /// Every pattern is an array: of about `bytes`, or of a rank's share if it has its own file.
    pub fn array(self, bytes: usize, ranks: usize) -> Result<Array> {
        let words = bytes / WORD / ranks;
        let rows_of = |piece: usize| ([(words / piece).max(1), 1, piece], [1, ranks, 1]);
        let (lens, grid) = match self {
            Pattern::Array(array) => return Ok(array.clone()),
            Pattern::Contiguous => rows_of(words),
            Pattern::Interleaved(piece) => rows_of((piece / WORD).min(words)),
            Pattern::FilePerProcess => ([1, 1, words], [1; 3]),
            Pattern::Blocks => {
                let mut cuts = [0; 3];
                transom_comm::topology::balance_dims(ranks, &mut cuts)?;
                // The axis that varies fastest gets the most cuts, which makes the shortest pieces.
                cuts.reverse();
                let side = 1 << (words.ilog2() / 3);
                ([words / side / side, side, side], cuts)
            }
        };
        let shape = lens.iter().zip(grid).map(|(len, cuts)| len * cuts).collect();
        Ok(Array { shape, element_bytes: WORD, grid: grid.into(), halo: vec![0; 3] })
    }
}

impl Array {
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.element_bytes, |bytes, &len| bytes.saturating_mul(len))
    }

    /// Lengths need not divide evenly.
    pub fn block(&self, mut rank: usize) -> Block {
        let mut axes = Vec::new();
        for axis in (0..self.shape.len()).rev() {
            let (size, cuts, halo) = (self.shape[axis], self.grid[axis], self.halo[axis]);
            let start = |place: usize| place * (size / cuts) + place.min(size % cuts);
            let (corner, end) = (start(rank % cuts), start(rank % cuts + 1));
            axes.insert(0, Axis { size, len: end - corner, corner, halo });
            rank /= cuts;
        }
        Block { axes, element_bytes: self.element_bytes }
    }
}

struct Axis {
    size: usize,
    len: usize,
    corner: usize,
    halo: usize,
}

impl Axis {
    fn in_memory(&self) -> usize {
        self.halo.saturating_mul(2).saturating_add(self.len)
    }
}

/// One rank's part of an array.
pub struct Block {
    axes: Vec<Axis>,
    element_bytes: usize,
}

impl Block {
    pub fn bytes_in_memory(&self) -> usize {
        self.axes.iter().map(Axis::in_memory).fold(self.element_bytes, usize::saturating_mul)
    }

    pub fn element(&self) -> Result<Datatype> {
        Ok(Datatype::of(Primitive::Byte).contiguous(self.element_bytes)?)
    }

    pub fn filetype(&self) -> Result<Datatype> {
        self.subarray(|axis| axis.size, |axis| axis.corner)
    }

    pub fn memory_type(&self) -> Result<Datatype> {
        self.subarray(Axis::in_memory, |axis| axis.halo)
    }

    fn subarray(&self, size: fn(&Axis) -> usize, start: fn(&Axis) -> usize) -> Result<Datatype> {
        let each = |of: fn(&Axis) -> usize| Vec::from_iter(self.axes.iter().map(of));
        Ok(self.element()?.subarray(&each(size), &each(|it| it.len), &each(start), Order::C)?)
    }

    /// Calls `visit` with the bytes in memory and the offset in the file of each of its rows.
    pub fn for_each_row(&self, visit: &mut impl FnMut(Range<usize>, usize)) {
        self.descend(&self.axes, (0, 0), visit);
    }

    fn descend(
        &self,
        axes: &[Axis],
        at: (usize, usize),
        visit: &mut impl FnMut(Range<usize>, usize),
    ) {
        let (axis, bytes) = (&axes[0], self.element_bytes);
        let (memory, file) = (at.0 * axis.in_memory() + axis.halo, at.1 * axis.size + axis.corner);
        if axes.len() == 1 {
            return visit(memory * bytes..(memory + axis.len) * bytes, file * bytes);
        }
        (0..axis.len)
            .for_each(|step| self.descend(&axes[1..], (memory + step, file + step), visit));
    }
}

/// Gives `bytes` what the file has from `offset` on. No two words are alike, and few bytes are
/// zero, which some file systems would not store.
pub fn fill(bytes: &mut [u8], offset: usize) {
    let word = |index: usize| (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
    let ragged = |bytes: &mut [u8], start: usize| {
        bytes.iter_mut().zip(start..).for_each(|(byte, at)| *byte = word(at / WORD)[at % WORD]);
    };
    let (head, rest) = bytes.split_at_mut(bytes.len().min(offset.wrapping_neg() % WORD));
    let (first, (words, tail)) = (offset.div_ceil(WORD), rest.as_chunks_mut());
    ragged(head, offset);
    ragged(tail, (first + words.len()) * WORD);
    words.iter_mut().zip(first..).for_each(|(bytes, index)| *bytes = word(index));
}
