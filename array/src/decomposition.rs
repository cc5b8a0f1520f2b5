//! How an array is dealt out over a grid of ranks.
//!
//! Ranks fill the grid in row-major order, as in a Cartesian communicator. Along each axis
//! a rank owns one [`Span`] of indices, and its part of the array is the product of those.

use transom_comm::{Rank, Result, bail};
use transom_datatype::Order;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most axes that an array may have.
pub const MAX_AXES: usize = 7;

/// A cut across the axis that is contiguous in memory gives halos and file pieces of short runs,
/// so it counts for this many cuts elsewhere. `transom bench packing` moves such faces at
/// half the rate while they are in the cache, and they use only half of each line that they fetch.
const CONTIGUOUS_CUT_WEIGHT: f64 = 4.0;

/// One axis of a distributed array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Axis {
    /// Its length in the whole array.
    pub len: usize,
    /// The ranks along it; zero leaves the choice to [`Decomposition::resolve`].
    pub ranks: usize,
    /// If given, blocks of this length go to the ranks in turn. Otherwise each gets one block.
    pub cycle: Option<usize>,
    /// The ghost cells on each side of a rank's block.
    pub halo: usize,
    /// Whether the halos at its two ends are filled from each other.
    pub periodic: bool,
}

/// The indices that a rank owns along one axis: `len` in all, in blocks that start `stride` apart.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    serde::Serialize,
    serde::Deserialize,
)]
#[repr(C)]
pub struct Span {
    /// The first index.
    pub start: usize,
    /// The length of each block but perhaps the last; at least one.
    pub block: usize,
    /// The distance between the starts of two blocks.
    pub stride: usize,
    /// The number of indices.
    pub len: usize,
}

impl Span {
    /// The indices `start..start + len`.
    pub fn range(start: usize, len: usize) -> Span {
        Span { start, block: len.max(1), stride: len.max(1), len }
    }

    /// The index in the whole array of the rank's `local` one.
    #[inline]
    pub fn global(&self, local: usize) -> usize {
        if local < self.block {
            return self.start + local;
        }
        self.start + local / self.block * self.stride + local % self.block
    }
}

impl Axis {
    /// What the rank at `position` along this axis owns. The first blocks are the longer ones.
    pub fn span(&self, position: usize) -> Span {
        let Some(block) = self.cycle.map(|block| block.min(self.len).max(1)) else {
            let (least, longer) = (self.len / self.ranks, self.len % self.ranks);
            let start = position * least + position.min(longer);
            return Span::range(start, least + usize::from(position < longer));
        };
        let (start, stride) = (position.saturating_mul(block), self.ranks.saturating_mul(block));
        let len = self.len / stride * block + (self.len % stride).saturating_sub(start).min(block);
        Span { start, block, stride, len }
    }

    /// A halo is filled from one neighbour on each side, so no block may be thinner than it.
    fn allows(&self, ranks: usize) -> bool {
        let has_neighbours = ranks > 1 || self.periodic;
        (self.ranks == 0 || self.ranks == ranks)
            && (!has_neighbours || self.len / ranks >= self.halo)
    }
}

/// The shape of a distributed array, and how it is divided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decomposition {
    /// Its axes.
    pub axes: Vec<Axis>,
    /// How a rank's elements lie in its memory, and the whole array's in a file.
    pub order: Order,
    /// Whether halos include the cells that lie diagonally from a block.
    pub corners: bool,
}

impl Decomposition {
    /// The lengths of the whole array.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// Checks it, and fills in the grid that cuts the least surface among `ranks` ranks.
    pub fn resolve(mut self, ranks: usize) -> Result<Decomposition> {
        check_axes(self.axes.len())?;
        check_shape(&self.shape())?;
        for (index, axis) in self.axes.iter().enumerate() {
            match axis.cycle {
                Some(0) => bail!(Dims, "the blocks of axis {index} have length 0"),
                Some(_) if axis.halo > 0 => {
                    bail!(Dims, "axis {index} is block-cyclic, so it can have no halo")
                }
                _ => {}
            }
        }
        let Some((_, grid)) = self.best_grid(0, ranks) else {
            let fixed: Vec<_> = self.axes.iter().map(|axis| axis.ranks).collect();
            let halos: Vec<_> = self.axes.iter().map(|axis| axis.halo).collect();
            let grid = match fixed.iter().any(|&ranks| ranks > 0) {
                true => format!(" in a grid of {} (0 is free)", product_text(&fixed)),
                false => String::new(),
            };
            let reason = match halos.iter().any(|&halo| halo > 0) {
                true => {
                    format!(" so that each block is as thick as its halo, {}", product_text(&halos))
                }
                false => String::new(),
            };
            let shape = product_text(&self.shape());
            bail!(Dims, "cannot split an array of {shape} over {ranks} ranks{grid}{reason}");
        };
        self.axes.iter_mut().zip(grid).for_each(|(axis, ranks)| axis.ranks = ranks);
        Ok(self)
    }

    /// The cheapest way to put `ranks` ranks on the axes from `first` on, and its cost.
    fn best_grid(&self, first: usize, ranks: usize) -> Option<(f64, Vec<usize>)> {
        let Some(axis) = self.axes.get(first) else { return (ranks == 1).then(Default::default) };
        let is_contiguous = slowest_first(self.axes.len(), self.order).last() == Some(first);
        let weight = if is_contiguous { CONTIGUOUS_CUT_WEIGHT } else { 1.0 };
        let blocks = axis.len.div_ceil(axis.cycle.unwrap_or(1));
        let choices =
            (1..=ranks).rev().filter(|&here| ranks.is_multiple_of(here) && axis.allows(here));
        let grids = choices.filter_map(|here| {
            let (rest, grid) = self.best_grid(first + 1, ranks / here)?;
            // A cut's area is the array's volume over the axis's length. Idle ranks cost far more.
            let cuts = weight * (here - 1) as f64 / axis.len.max(1) as f64;
            let idle = here.saturating_sub(blocks) as f64 * ranks as f64 * CONTIGUOUS_CUT_WEIGHT;
            Some((rest + cuts + idle, [vec![here], grid].concat()))
        });
        grids.min_by(|(one, _), (other, _)| one.total_cmp(other))
    }

    /// Where `rank` is along each axis of the grid.
    pub fn position(&self, mut rank: Rank) -> Vec<usize> {
        let mut position = vec![0; self.axes.len()];
        for (place, axis) in position.iter_mut().zip(&self.axes).rev() {
            (*place, rank) = (rank % axis.ranks, rank / axis.ranks);
        }
        position
    }

    /// The rank at `position`.
    pub fn rank_at(&self, position: &[usize]) -> Rank {
        self.axes.iter().zip(position).fold(0, |rank, (axis, place)| rank * axis.ranks + place)
    }

    /// What `rank` owns along each axis.
    pub fn spans(&self, rank: Rank) -> Vec<Span> {
        self.axes.iter().zip(self.position(rank)).map(|(axis, place)| axis.span(place)).collect()
    }

    /// The lengths of the block of `rank`, with its halos. They saturate if they are absurd.
    pub fn padded_shape(&self, rank: Rank) -> Vec<usize> {
        let padded =
            |(axis, span): (&Axis, Span)| axis.halo.saturating_mul(2).saturating_add(span.len);
        self.axes.iter().zip(self.spans(rank)).map(padded).collect()
    }
}

/// Refuses a number of axes that no distributed array has.
pub(crate) fn check_axes(axes: usize) -> Result<()> {
    if !(1..=MAX_AXES).contains(&axes) {
        bail!(Dims, "an array has 1 to {MAX_AXES} dimensions, not {axes}");
    }
    Ok(())
}

/// Refuses a shape that no array has. That of a scalar is empty.
pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    check_axes(shape.len().max(1))?;
    byte_len(shape, 1).map(drop)
}

/// The bytes of an array. Its strides are sure to fit too, even if it is empty.
pub(crate) fn byte_len(shape: &[usize], element: usize) -> Result<usize> {
    let room = shape.iter().try_fold(element, |bytes, &len| bytes.checked_mul(len.max(1)));
    match room.filter(|&bytes| bytes <= isize::MAX as usize / 2) {
        Some(bytes) => Ok(if shape.contains(&0) { 0 } else { bytes }),
        None => bail!(Size, "an array of {} is too large to address", product_text(shape)),
    }
}

/// The axes of an array, from the one whose index changes slowest in memory.
pub(crate) fn slowest_first(axes: usize, order: Order) -> impl DoubleEndedIterator<Item = usize> {
    (0..axes).map(move |place| if order == Order::C { place } else { axes - 1 - place })
}

/// The distance in elements between neighbours along each axis of a dense array.
pub fn strides(shape: &[usize], order: Order) -> Vec<usize> {
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for axis in slowest_first(shape.len(), order).rev() {
        (strides[axis], stride) = (stride, stride * shape[axis]);
    }
    strides
}

/// A shape as people write it: `33×41×25`, or `()` for a scalar.
pub fn product_text(lens: &[usize]) -> String {
    if lens.is_empty() {
        return "()".into();
    }
    lens.iter().map(usize::to_string).collect::<Vec<_>>().join("×")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid(shape: &[usize], halo: usize, order: Order, ranks: usize) -> Result<Vec<usize>> {
        let axes = shape.iter().map(|&len| Axis { len, halo, ..Axis::default() }).collect();
        let resolved = Decomposition { axes, order, corners: false }.resolve(ranks)?;
        Ok(resolved.axes.iter().map(|axis| axis.ranks).collect())
    }

    #[test]
    fn the_grid_cuts_little_and_spares_the_contiguous_axis() {
        assert_eq!(grid(&[512; 3], 4, Order::C, 8).unwrap(), [4, 2, 1]);
        assert_eq!(grid(&[512; 3], 4, Order::Fortran, 4).unwrap(), [1, 2, 2]);
        assert_eq!(grid(&[33, 41, 25], 4, Order::C, 7).unwrap(), [1, 7, 1]);
        assert_eq!(grid(&[8, 8, 8], 4, Order::C, 8).unwrap(), [2, 2, 2]);
        assert_eq!(grid(&[1, 3], 0, Order::C, 3).unwrap(), [1, 3]);
        assert_eq!(grid(&[1, 2, 100], 4, Order::C, 5).unwrap(), [1, 1, 5]);
    }

    #[test]
    fn a_split_with_too_thin_blocks_is_refused() {
        let message = grid(&[33, 41, 25], 4, Order::C, 11).unwrap_err().to_string();
        assert!(
            message.starts_with("cannot split an array of 33×41×25 over 11 ranks"),
            "{message}"
        );
    }

    #[test]
    fn spans_deal_out_every_index_once() {
        for (len, ranks) in (0..30).flat_map(|len| (1..7).map(move |ranks| (len, ranks))) {
            for cycle in [None, Some(1), Some(3), Some(40), Some(usize::MAX)] {
                let axis = Axis { len, ranks, cycle, ..Axis::default() };
                let mut dealt = Vec::new();
                for (position, span) in (0..ranks).map(|position| (position, axis.span(position))) {
                    let indices = (0..span.len).map(|local| span.global(local));
                    dealt.extend(indices.inspect(|index| {
                        assert!(cycle.is_none_or(|block| index / block % ranks == position));
                    }));
                }
                dealt.sort();
                assert!(dealt.into_iter().eq(0..len), "{axis:?}");
            }
        }
    }
}
