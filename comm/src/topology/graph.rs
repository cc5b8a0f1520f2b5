//! Graphs that every rank describes in full (MPI 5.0, section 8.5.3).

use std::sync::Arc;

use super::Topology;
use crate::{Communicator, Rank, Result, bail};

/// The neighbours of every rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph(Arc<[Vec<Rank>]>);

impl Graph {
    /// A graph in which `neighbors[i]` lists those of rank `i`. Loops and repeated edges are allowed.
    pub fn new(neighbors: Vec<Vec<Rank>>) -> Result<Graph> {
        let nodes = neighbors.len();
        for (node, list) in neighbors.iter().enumerate() {
            if let Some(stranger) = list.iter().find(|&&neighbor| neighbor >= nodes) {
                bail!(
                    Topology,
                    "node {node} has an edge to {stranger}, but there are {nodes} nodes"
                );
            }
        }
        Ok(Graph(neighbors.into()))
    }

    /// The neighbours of each rank in turn.
    pub fn nodes(&self) -> &[Vec<Rank>] {
        &self.0
    }

    /// The neighbours of `rank`.
    pub fn neighbors(&self, rank: Rank) -> Result<&[Rank]> {
        match self.0.get(rank) {
            Some(neighbors) => Ok(neighbors),
            None => bail!(Rank, "rank {rank} is not one of the graph's {} nodes", self.0.len()),
        }
    }
}

impl Communicator {
    /// Arranges the first ranks as [`Graph::new`] describes. Those left over get `None`. Collective.
    pub fn graph(&self, neighbors: Vec<Vec<Rank>>) -> Result<Option<Communicator>> {
        self.arrange(Graph::new(neighbors).map(|graph| (graph.0.len(), Topology::Graph(graph))))
    }

    /// The topology, which must be a graph that is not distributed.
    pub fn as_graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => bail!(Topology, "the communicator has no graph topology"),
        }
    }
}
