//! Neighbourhood collectives (MPI 5.0, section 8.6).

use transom_datatype::Buffer;

use super::arguments::Blocks;
use super::fingerprint::{Fingerprint, Kind};
use super::link::Link;
use super::link::Partner::Peer;
use super::operation::{Algorithm, Call, Operation};
use super::plan::Plan;
use crate::topology::{Neighborhood, Topology};
use crate::{Communicator, Result};

impl Communicator {
    /// Sends `send` to every destination in the topology, and takes a block from every source.
    pub fn neighbor_all_gather(&self, send: Buffer, receive: Blocks) -> Result<Plan<'_>> {
        let around = self.neighborhood()?;
        let send = Blocks::Varying(vec![send; around.destinations.len()]);
        Neighbors { kind: Kind::NeighborAllGather, send, receive, around }.plan(self)
    }

    /// Sends a block to every destination in the topology, and takes one from every source.
    pub fn neighbor_all_to_all(&self, send: Blocks, receive: Blocks) -> Result<Plan<'_>> {
        let around = self.neighborhood()?;
        Neighbors { kind: Kind::NeighborAllToAll, send, receive, around }.plan(self)
    }
}

pub(super) struct Neighbors {
    kind: Kind,
    send: Blocks,
    receive: Blocks,
    around: Neighborhood,
}

impl Neighbors {
    fn plan(self, comm: &Communicator) -> Result<Plan<'_>> {
        self.send.check(self.around.destinations.len())?;
        self.receive.check(self.around.sources.len())?;
        Ok(Plan::new(comm, Operation::Neighbors(self)))
    }
}

impl Algorithm for Neighbors {
    fn describe(&self, _: &Communicator) -> Call {
        Call::irregular(Fingerprint::of(self.kind))
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        let Neighborhood { sources, destinations } = &self.around;
        // On a periodic axis of one or two ranks, both neighbours are the same rank. Its first
        // message went downwards, and so arrives from above.
        let swap = usize::from(matches!(link.comm.topology(), Some(Topology::Cartesian(_))));
        for index in (0..sources.len()).map(|index| index ^ swap) {
            if let Some(source) = sources[index] {
                link.receive(&self.receive.block(index, sources.len()), Peer(source));
            }
        }
        for (index, destination) in destinations.iter().enumerate() {
            if let Some(destination) = *destination {
                link.send(&self.send.block(index, destinations.len()), Peer(destination));
            }
        }
        link.flush().await
    }
}
