//! Grids, numbered in row-major order (MPI 5.0, sections 8.5.1 and 8.5.5 to 8.5.7).

use super::Topology;
use crate::{Communicator, Rank, Result, bail};

/// A grid of ranks, each axis of which may wrap around.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    dims: Vec<usize>,
    periods: Vec<bool>,
    size: usize,
}

impl Cartesian {
    /// A grid with `dims[i]` ranks along axis `i`. With no axes, it has one rank.
    pub fn new(dims: &[usize], periods: &[bool]) -> Result<Cartesian> {
        if dims.len() != periods.len() {
            bail!(
                Dims,
                "the grid has {} axes, but {} periods are given",
                dims.len(),
                periods.len()
            );
        }
        if let Some(axis) = dims.iter().position(|&length| length == 0) {
            bail!(Dims, "axis {axis} of the grid has no ranks");
        }
        let Some(size) = dims.iter().try_fold(1_usize, |size, &length| size.checked_mul(length))
        else {
            bail!(Dims, "a grid of {dims:?} is larger than any communicator");
        };
        Ok(Cartesian { dims: dims.to_vec(), periods: periods.to_vec(), size })
    }

    /// The number of ranks along each axis.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// Whether each axis wraps around.
    pub fn periods(&self) -> &[bool] {
        &self.periods
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where `rank` lies.
    pub fn coordinates(&self, rank: Rank) -> Result<Vec<usize>> {
        self.check_rank(rank)?;
        Ok((0..self.dims.len()).map(|axis| self.coordinate(rank, axis)).collect())
    }

    /// The rank at `coordinates`, or `None` beyond the edge of an axis that does not wrap.
    pub fn rank_at(&self, coordinates: &[isize]) -> Result<Option<Rank>> {
        if coordinates.len() != self.dims.len() {
            bail!(Dims, "{} coordinates are given for {} axes", coordinates.len(), self.dims.len());
        }
        Ok(coordinates.iter().enumerate().try_fold(0, |rank, (axis, &coordinate)| {
            Some(rank * self.dims[axis] + self.wrap(axis, coordinate as i128)?)
        }))
    }

    /// The source and the destination of `rank` when all ranks shift data by `step` along `axis`.
    pub fn shift(
        &self,
        rank: Rank,
        axis: usize,
        step: isize,
    ) -> Result<(Option<Rank>, Option<Rank>)> {
        self.check_rank(rank)?;
        if axis >= self.dims.len() {
            bail!(Dims, "there is no axis {axis} in a grid with {} axes", self.dims.len());
        }
        let (from, stride) = (self.coordinate(rank, axis), self.stride(axis));
        let moved = |step: i128| {
            Some(rank - from * stride + self.wrap(axis, from as i128 + step)? * stride)
        };
        Ok((moved(-(step as i128)), moved(step as i128)))
    }

    /// For each axis, the rank below `rank` and the one above.
    pub(super) fn neighbors(&self, rank: Rank) -> Result<Vec<Option<Rank>>> {
        let mut neighbors = Vec::with_capacity(2 * self.dims.len());
        for axis in 0..self.dims.len() {
            let (below, above) = self.shift(rank, axis, 1)?;
            neighbors.extend([below, above]);
        }
        Ok(neighbors)
    }

    fn check_rank(&self, rank: Rank) -> Result<()> {
        if rank >= self.size {
            bail!(Rank, "rank {rank} is not one of the grid's {} ranks", self.size);
        }
        Ok(())
    }

    fn stride(&self, axis: usize) -> usize {
        self.dims[axis + 1..].iter().product()
    }

    fn coordinate(&self, rank: Rank, axis: usize) -> usize {
        rank / self.stride(axis) % self.dims[axis]
    }

    fn wrap(&self, axis: usize, coordinate: i128) -> Option<usize> {
        let wrapped = coordinate.rem_euclid(self.dims[axis] as i128);
        (self.periods[axis] || wrapped == coordinate).then_some(wrapped as usize)
    }
}

impl Communicator {
    /// Arranges the first ranks in a grid. Those left over get `None`. Collective.
    pub fn cartesian(&self, dims: &[usize], periods: &[bool]) -> Result<Option<Communicator>> {
        self.arrange(
            Cartesian::new(dims, periods).map(|grid| (grid.size, Topology::Cartesian(grid))),
        )
    }

    /// The topology, which must be a grid.
    pub fn as_cartesian(&self) -> Result<&Cartesian> {
        match self.topology() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => bail!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    /// Splits a grid into the smaller ones that span the axes to `keep`. Collective.
    pub fn subgrid(&self, keep: &[bool]) -> Result<Communicator> {
        let grid = self.as_cartesian()?;
        if keep.len() != grid.dims.len() {
            bail!(Dims, "{} choices are given for {} axes", keep.len(), grid.dims.len());
        }
        let kept = || (0..keep.len()).filter(|&axis| keep[axis]);
        let (dims, periods): (Vec<_>, Vec<_>) =
            kept().map(|axis| (grid.dims[axis], grid.periods[axis])).unzip();
        let within: usize =
            kept().map(|axis| grid.coordinate(self.rank(), axis) * grid.stride(axis)).sum();
        let (corner, smaller) = (self.rank() - within, Cartesian::new(&dims, &periods)?);
        let size = smaller.size;
        match self.split_with(Some(corner as i64), 0, Some(Topology::Cartesian(smaller)))? {
            Some(comm) if comm.size() == size => Ok(comm),
            _ => bail!(NotSame, "the ranks do not all keep the axes {keep:?}"),
        }
    }
}
