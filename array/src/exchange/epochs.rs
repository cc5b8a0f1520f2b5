//! Halo exchange by gets, in the epochs of the standard's three modes.

use std::sync::Arc;

use transom_comm::{Communicator, Rank, Result};
use transom_datatype::{Buffer, Datatype};
use transom_rma::{LockMode, Target, Window};

use super::{Flow, Synchronization};
use crate::layout::End;

/// One side, edge or corner of the halo, and the neighbour's cells that fill it.
struct Get {
    halo: Buffer,
    rank: Rank,
    displacement: isize,
    datatype: Datatype,
}

pub(crate) struct Epochs {
    window: Arc<Window>,
    gets: Vec<Get>,
    neighbours: Vec<Rank>,
    synchronization: Synchronization,
    /// Its barriers must meet no other collective call, or a block could be read at any time.
    communicator: Communicator,
}

impl Epochs {
    /// For halos of equal widths, in a `window` whose unit is a byte. Collective.
    ///
    /// # Safety
    /// The window must hold the blocks of `flow`. No reference to the halos may exist from the
    /// beginning of a round until it has ended or is settled.
    pub unsafe fn new(
        communicator: Communicator,
        window: Arc<Window>,
        flow: &Flow,
        synchronization: Synchronization,
    ) -> Result<Epochs> {
        let (me, mut gets) = (communicator.rank(), Vec::new());
        for rank in 0..communicator.size() {
            for face in flow.faces(rank, me) {
                // SAFETY: the plan holds on to the window.
                let halo = unsafe { flow.cells(&face, End::To, me) }?;
                let block = flow.from.layout.of(rank);
                let (offset, datatype) =
                    face.cells(End::From, block, flow.scalar.datatype()?, flow.order)?;
                gets.push(Get {
                    halo,
                    rank,
                    displacement: flow.from.lead(rank) as isize + offset,
                    datatype,
                });
            }
        }
        let mut neighbours: Vec<Rank> = gets.iter().map(|get| get.rank).collect();
        neighbours.dedup();
        Ok(Epochs { window, gets, neighbours, synchronization, communicator })
    }

    pub fn begin(&self) -> Result<()> {
        let Epochs { window, neighbours, .. } = self;
        match self.synchronization {
            Synchronization::Fence => window.fence(true)?,
            Synchronization::Lock => {
                window.sync();
                self.communicator.synchronize()?;
                neighbours
                    .iter()
                    .try_for_each(|&rank| window.lock(rank, LockMode::Shared, true))?;
            }
            _ => window.post(neighbours).and_then(|()| window.start(neighbours))?,
        }
        self.gets.iter().try_for_each(|&Get { ref halo, rank, displacement, ref datatype }| {
            window.get(halo, Target { rank, displacement, count: 1, datatype })
        })
    }

    pub fn end(&self) -> Result<()> {
        match self.synchronization {
            Synchronization::Fence => self.window.fence(false),
            Synchronization::Lock => {
                self.neighbours.iter().try_for_each(|&rank| self.window.unlock(rank))?;
                self.communicator.synchronize()
            }
            _ => self.window.complete().and_then(|()| self.window.wait()),
        }
    }

    pub fn settle(&self) {
        // Gets that have failed write nothing more either.
        let _ = self.window.complete_reads(None);
    }
}
