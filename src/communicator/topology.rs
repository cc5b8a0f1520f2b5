//! Grids and graphs of ranks (chapter 8).

use transom_comm::bail;

use super::Communicator;
use super::construct::wrap;
use crate::topology::{Cartesian, Edge, Neighbor, Neighborhood, Topology, balance_dims};
use crate::{Rank, Result};

impl Communicator {
    /// Arranges all ranks in a grid that is as square as can be, with an axis for each of `periods`,
    /// which says whether it wraps around. Collective.
    pub fn grid(&self, periods: &[bool]) -> Result<Communicator> {
        let mut dims = vec![0; periods.len()];
        balance_dims(self.size(), &mut dims)?;
        match self.cartesian(&dims, periods)? {
            Some(grid) => Ok(grid),
            None => bail!(Dims, "a grid of {dims:?} has no place for rank {}", self.rank()),
        }
    }

    /// Arranges the first ranks in a grid of `dims`. Those left over get `None`. Collective.
    pub fn cartesian(&self, dims: &[usize], periods: &[bool]) -> Result<Option<Communicator>> {
        let _call = transom_comm::Call::enter("Communicator::cartesian");
        wrap(self.raw().cartesian(dims, periods))
    }

    /// The smaller grid through this rank that spans the axes to `keep`. Collective.
    pub fn subgrid(&self, keep: &[bool]) -> Result<Communicator> {
        let _call = transom_comm::Call::enter("Communicator::subgrid");
        self.raw().subgrid(keep).map(Communicator::from_raw)
    }

    /// Arranges the first ranks in a graph, where `neighbors[i]` lists those of rank `i`.
    /// Those left over get `None`. Collective.
    pub fn graph(&self, neighbors: Vec<Vec<Rank>>) -> Result<Option<Communicator>> {
        let _call = transom_comm::Call::enter("Communicator::graph");
        wrap(self.raw().graph(neighbors))
    }

    /// Arranges the ranks in a graph of which each gives its own incoming and outgoing edges. Collective.
    pub fn adjacent_graph(&self, sources: &[Rank], destinations: &[Rank]) -> Result<Communicator> {
        let _call = transom_comm::Call::enter("Communicator::adjacent_graph");
        let list =
            |ranks: &[Rank]| ranks.iter().map(|&rank| Neighbor { rank, weight: 1 }).collect();
        self.raw()
            .adjacent_graph(list(sources), list(destinations), false)
            .map(Communicator::from_raw)
    }

    /// Arranges the ranks in a weighted graph of which each gives any of the edges. Collective.
    pub fn distributed_graph(&self, edges: &[Edge]) -> Result<Communicator> {
        let _call = transom_comm::Call::enter("Communicator::distributed_graph");
        self.raw().distributed_graph(edges, true).map(Communicator::from_raw)
    }
}

impl<F> Communicator<F> {
    /// How its ranks are arranged, if they are.
    pub fn topology(&self) -> Option<&Topology> {
        self.raw().topology()
    }

    /// Its topology, which must be a grid.
    pub fn as_cartesian(&self) -> Result<&Cartesian> {
        self.raw().as_cartesian()
    }

    /// Where this rank lies in the grid.
    pub fn coordinates(&self) -> Result<Vec<usize>> {
        self.as_cartesian()?.coordinates(self.rank())
    }

    /// This rank's source and destination when all ranks pass data `step` places along `axis`.
    /// Beyond the edge of the grid is `None`, which sends and receives accept.
    pub fn shift(&self, axis: usize, step: isize) -> Result<(Option<Rank>, Option<Rank>)> {
        self.as_cartesian()?.shift(self.rank(), axis, step)
    }

    /// This rank's neighbours, in the order of the blocks of a neighbourhood collective.
    pub fn neighborhood(&self) -> Result<Neighborhood> {
        self.raw().neighborhood()
    }
}
