//! Virtual topologies (MPI 5.0, chapter 8). Ranks are never reordered: on one host, every pair is
//! equally close.

mod balance;
mod cartesian;
mod distributed;
mod graph;

pub use balance::balance_dims;
pub use cartesian::Cartesian;
pub use distributed::{DistributedGraph, Edge, Neighbor};
pub use graph::Graph;

use crate::{Communicator, Rank, Result, bail, block_on};

/// How the ranks of a communicator are arranged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// A grid.
    Cartesian(Cartesian),
    /// A graph that every rank knows in full.
    Graph(Graph),
    /// A graph of which each rank knows its own edges.
    Distributed(DistributedGraph),
}

/// A rank's neighbours, in the order of the blocks of a neighbourhood collective.
/// `None` stands for what lies beyond the edge of a grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighborhood {
    /// The ranks that it receives from.
    pub sources: Vec<Option<Rank>>,
    /// The ranks that it sends to.
    pub destinations: Vec<Option<Rank>>,
}

impl Communicator {
    /// The caller's neighbours in the topology.
    pub fn neighborhood(&self) -> Result<Neighborhood> {
        let both_ways =
            |ranks: Vec<_>| Neighborhood { sources: ranks.clone(), destinations: ranks };
        let ranks_of =
            |list: &[Neighbor]| list.iter().map(|neighbor| Some(neighbor.rank)).collect();
        Ok(match self.topology() {
            None => bail!(Topology, "the communicator has no topology"),
            Some(Topology::Cartesian(grid)) => both_ways(grid.neighbors(self.rank())?),
            Some(Topology::Graph(graph)) => {
                both_ways(graph.neighbors(self.rank())?.iter().copied().map(Some).collect())
            }
            Some(Topology::Distributed(graph)) => Neighborhood {
                sources: ranks_of(graph.sources()),
                destinations: ranks_of(graph.destinations()),
            },
        })
    }

    /// The rank that the caller would have in a topology of `nodes`, if any.
    pub fn place_among(&self, nodes: usize) -> Result<Option<Rank>> {
        self.require_intra("a topology")?;
        if nodes > self.size() {
            bail!(
                Arg,
                "the topology has {nodes} places, but the communicator only {} ranks",
                self.size()
            );
        }
        Ok(Some(self.rank()).filter(|&rank| rank < nodes))
    }

    /// Makes a communicator of the first ranks, as many as the topology has places.
    fn arrange(&self, described: Result<(usize, Topology)>) -> Result<Option<Communicator>> {
        self.require_intra("a topology")?;
        let (steps, context) = self.begin_child();
        let placed =
            described.and_then(|(nodes, topology)| Ok((self.place_among(nodes)?, nodes, topology)));
        let (place, nodes, topology) = block_on(steps.agree(placed))?;
        if place.is_none() {
            return Ok(None);
        }
        let group = self.group().include(&Vec::from_iter(0..nodes))?;
        Ok(Some(Communicator::new(group, None, context, Some(topology))))
    }
}
