//! Subarrays and distributed arrays (sections 5.1.3 and 5.1.4), one dimension at a time.

use super::Datatype;
use crate::TypeError;
use crate::error::Result;

/// How an array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Row-major: the last index changes fastest.
    C,
    /// Column-major: the first index changes fastest.
    Fortran,
}

/// How one dimension of an array is dealt out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block to each process.
    Block,
    /// Blocks to each process in turn.
    Cyclic,
    /// Not divided.
    None,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Distributed {
    /// Elements in the whole array.
    pub size: usize,
    /// How they are dealt out.
    pub distribution: Distribution,
    /// Elements in a block, if not the default.
    pub block: Option<usize>,
    /// Processes along this dimension of the grid.
    pub processes: usize,
}

/// Applies `select` to each axis from the fastest on, giving each result the whole axis as extent.
fn by_axis(
    sizes: &[usize],
    order: Order,
    old: &Datatype,
    select: impl Fn(usize, &Datatype) -> Result<Datatype>,
) -> Result<Datatype> {
    if sizes.is_empty() {
        return Err(TypeError::NoDimensions);
    }
    (0..sizes.len()).try_fold(old.clone(), |row, step| {
        let axis = if order == Order::C { sizes.len() - 1 - step } else { step };
        let extent = bytes(sizes[axis], &row)?;
        select(axis, &row)?.resized(0, extent)
    })
}

fn bytes(count: usize, item: &Datatype) -> Result<isize> {
    isize::try_from(count as i128 * item.extent() as i128).map_err(|_| TypeError::Overflow)
}

pub(super) fn subarray(
    sizes: &[usize],
    subsizes: &[usize],
    starts: &[usize],
    order: Order,
    old: &Datatype,
) -> Result<Datatype> {
    by_axis(sizes, order, old, |axis, row| {
        let (size, subsize, start) = (sizes[axis], subsizes[axis], starts[axis]);
        if subsize > size || start > size - subsize {
            return Err(TypeError::Subarray { axis, size, subsize, start });
        }
        row.hindexed_block(subsize, &[bytes(start, row)?])
    })
}

pub(super) fn darray(
    size: usize,
    rank: usize,
    axes: &[Distributed],
    order: Order,
    old: &Datatype,
) -> Result<Datatype> {
    if rank >= size {
        return Err(TypeError::GridRank { rank, size });
    }
    let grid = |axes: &[Distributed]| {
        axes.iter().fold(1, |product: usize, axis| product.saturating_mul(axis.processes))
    };
    if grid(axes) != size {
        return Err(TypeError::GridSize { size });
    }
    let sizes: Vec<usize> = axes.iter().map(|axis| axis.size).collect();
    by_axis(&sizes, order, old, |axis, row| {
        // The process grid is row-major whatever the array's order.
        let coordinate = rank / grid(&axes[axis + 1..]) % axes[axis].processes;
        axes[axis].share(axis, coordinate, row)
    })
}

impl Distributed {
    /// Every distribution is a cyclic one with a suitable block.
    fn share(&self, axis: usize, coordinate: usize, row: &Datatype) -> Result<Datatype> {
        let Distributed { size, processes, .. } = *self;
        let block = match self.distribution {
            Distribution::Block => self.block.unwrap_or(size.div_ceil(processes).max(1)),
            Distribution::Cyclic => self.block.unwrap_or(1),
            Distribution::None => size.max(1),
        };
        let cycle = block.saturating_mul(processes);
        if block == 0 || (self.distribution == Distribution::Block && cycle < size) {
            return Err(TypeError::Distribution { axis, size, processes, block });
        }
        let first = block.saturating_mul(coordinate).min(size);
        let (cycles, rest) = ((size - first) / cycle, (size - first) % cycle);
        let whole = row.hvector(cycles, block, bytes(cycle.min(size), row)?)?;
        let starts = [bytes(first, row)?, bytes(size - rest, row)?];
        Datatype::structure(&[1, rest.min(block)], &starts, &[whole, row.clone()])
    }
}
