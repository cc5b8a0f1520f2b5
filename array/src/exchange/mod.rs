//! Plans for moving cells between the blocks of ranks, made once and run often.
//!
//! Whatever the plan, a block is only ever written by its owner, which is what lets Rust lend it
//! out as a view.

mod epochs;
mod letters;
mod mailbox;
mod neighbours;

use std::time::Instant;

use transom_comm::{Rank, Result};
use transom_datatype::{Buffer, Order};
use transom_rma::Window;

use crate::Scalar;
use crate::layout::{End, Face, Layout, Topology};
pub(crate) use epochs::Epochs;
pub(crate) use neighbours::Neighbours;

/// How ranks keep in step while they exchange halos.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Synchronization {
    /// Two fences, in which all ranks take part.
    Fence,
    /// Post, start, complete and wait, in which each rank meets only its neighbours.
    Pscw,
    /// Shared locks on the neighbours, between two barriers.
    Lock,
    /// No epoch: each rank hears from each neighbour when that one's cells are there.
    #[default]
    Notify,
}

/// The blocks at one end of a flow.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub layout: &'a Layout,
    /// That of this rank's first own cell.
    pub address: usize,
    /// If given, each rank's part of it is its block, from the start of the halos on.
    pub window: Option<&'a Window>,
}

/// Cells that go from some blocks to others or, given a topology, to their halos.
pub(crate) struct Flow<'a> {
    pub scalar: Scalar,
    pub order: Order,
    pub from: Blocks<'a>,
    pub to: Blocks<'a>,
    pub halos: Option<&'a Topology>,
}

impl Flow<'_> {
    fn faces(&self, from: Rank, to: Rank) -> Vec<Face> {
        Face::all(self.from.layout.of(from), self.to.layout.of(to), self.halos)
    }

    /// The cells of `face` on `rank`, whose first own cell this process sees at `address`.
    ///
    /// # Safety
    /// The block must stay there while the buffer is in use.
    unsafe fn cells_at(&self, face: &Face, end: End, rank: Rank, address: usize) -> Result<Buffer> {
        let block = [self.from, self.to][end as usize].layout.of(rank);
        let (offset, datatype) = face.cells(end, block, self.scalar.datatype()?, self.order)?;
        // SAFETY: a face lies within the block and its halos.
        Ok(unsafe { Buffer::new(address.wrapping_add_signed(offset), 1, datatype) }.located()?)
    }

    /// The same for this rank.
    ///
    /// # Safety
    /// As for [`cells_at`](Self::cells_at).
    unsafe fn cells(&self, face: &Face, end: End, me: Rank) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        unsafe { self.cells_at(face, end, me, [self.from, self.to][end as usize].address) }
    }
}

impl Blocks<'_> {
    /// The bytes of the window's part of `rank` that lie before its first own cell.
    fn lead(&self, rank: Rank) -> usize {
        self.layout.of(rank).iter().map(|axis| axis.halo[0] * axis.stride as usize).sum()
    }

    /// Where this process can read the first own cell of `rank`.
    fn mapped(&self, rank: Rank) -> Option<usize> {
        let part = self.window?.shared_query(Some(rank)).ok()?;
        (part.len > 0).then(|| part.address + self.lead(rank))
    }
}

/// A plan. Between its beginning and its end, the cells that it moves must be left alone.
pub(crate) enum Exchange {
    Neighbours(Neighbours),
    Epochs(Epochs),
}

impl Exchange {
    /// Collective.
    pub fn begin(&mut self) -> Result<()> {
        match self {
            Exchange::Neighbours(plan) => plan.begin(),
            Exchange::Epochs(plan) => plan.begin(),
        }
    }

    /// Says whether all cells have arrived, and this rank's have been read. If it has given up
    /// at the `deadline`, it is to be called again. Collective.
    pub fn end(&mut self, deadline: Option<Instant>) -> Result<bool> {
        match self {
            Exchange::Neighbours(plan) => plan.end(deadline),
            Exchange::Epochs(plan) => plan.end().map(|()| true),
        }
    }

    /// Makes sure that a round that was never ended touches this rank's cells no more. Local.
    pub fn settle(&mut self) {
        match self {
            Exchange::Neighbours(plan) => plan.settle(),
            Exchange::Epochs(plan) => plan.settle(),
        }
    }
}
