//! Graphs of which each rank holds only its own edges (MPI 5.0, section 8.5.4).

use super::Topology;
use crate::{Communicator, Context, Rank, Result, bail, block_on};

/// The other end of one of a rank's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbor {
    /// Its rank.
    pub rank: Rank,
    /// The edge's weight, which means nothing in an unweighted graph.
    pub weight: u32,
}

/// A directed edge between any two ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The rank that sends along it.
    pub source: Rank,
    /// The rank that receives.
    pub destination: Rank,
    /// Its weight, which means nothing in an unweighted graph.
    pub weight: u32,
}

/// The edges that end and start at one rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DistributedGraph {
    sources: Vec<Neighbor>,
    destinations: Vec<Neighbor>,
    is_weighted: bool,
}

impl DistributedGraph {
    /// The ranks with an edge to this one.
    pub fn sources(&self) -> &[Neighbor] {
        &self.sources
    }

    /// The ranks to which this one has an edge.
    pub fn destinations(&self) -> &[Neighbor] {
        &self.destinations
    }

    /// Whether the weights were given.
    pub fn is_weighted(&self) -> bool {
        self.is_weighted
    }
}

impl Communicator {
    /// Arranges the ranks in a graph of which each gives its own edges. Collective.
    pub fn adjacent_graph(
        &self,
        sources: Vec<Neighbor>,
        destinations: Vec<Neighbor>,
        is_weighted: bool,
    ) -> Result<Communicator> {
        self.require_intra("a topology")?;
        let (steps, context) = self.begin_child();
        let ends = sources.iter().chain(&destinations).map(|neighbor| neighbor.rank);
        block_on(steps.agree(self.check_ends(ends)))?;
        Ok(self.with_edges(context, DistributedGraph { sources, destinations, is_weighted }))
    }

    /// Arranges the ranks in a graph of which each gives any of the `edges`. Collective.
    ///
    /// Neighbours are in the order of the ranks that gave the edges, and then in theirs, so both
    /// ends list repeated edges alike.
    pub fn distributed_graph(&self, edges: &[Edge], is_weighted: bool) -> Result<Communicator> {
        self.require_intra("a topology")?;
        let (steps, context) = self.begin_child();
        let ends = edges.iter().flat_map(|edge| [edge.source, edge.destination]);
        block_on(steps.agree(self.check_ends(ends)))?;

        let mut outgoing = vec![Vec::new(); self.size()];
        for edge in edges {
            let record = [edge.source as u32, edge.destination as u32, edge.weight];
            outgoing[edge.source].push(record);
            if edge.destination != edge.source {
                outgoing[edge.destination].push(record);
            }
        }
        let mut graph =
            DistributedGraph { sources: Vec::new(), destinations: Vec::new(), is_weighted };
        for [source, destination, weight] in block_on(steps.all_to_all_lists(&outgoing))?.concat() {
            let (source, destination) = (source as Rank, destination as Rank);
            if destination == self.rank() {
                graph.sources.push(Neighbor { rank: source, weight });
            }
            if source == self.rank() {
                graph.destinations.push(Neighbor { rank: destination, weight });
            }
        }
        Ok(self.with_edges(context, graph))
    }

    /// The topology, which must be a distributed graph.
    pub fn as_distributed_graph(&self) -> Result<&DistributedGraph> {
        match self.topology() {
            Some(Topology::Distributed(graph)) => Ok(graph),
            _ => bail!(Topology, "the communicator has no distributed graph topology"),
        }
    }

    fn check_ends(&self, mut ends: impl Iterator<Item = Rank>) -> Result<()> {
        match ends.find(|&rank| rank >= self.size()) {
            Some(rank) => {
                bail!(Rank, "an edge ends at {rank}, but there are {} ranks", self.size())
            }
            None => Ok(()),
        }
    }

    fn with_edges(&self, context: Context, graph: DistributedGraph) -> Communicator {
        Communicator::new(self.group().clone(), None, context, Some(Topology::Distributed(graph)))
    }
}
