//! The exchange of halos between the blocks of a decomposition, in any window that holds them.
//!
//! Each rank *gets* its halos from its neighbours' blocks. So a block is only ever written by
//! its owner, whatever the other ranks do, which is what lets Rust lend it out as a view.

use transom_comm::{Communicator, Rank, Result};
use transom_datatype::{Buffer, Datatype};
use transom_rma::{LockMode, Target, Window};

use crate::piece::{box_type, offset_of};
use crate::{Decomposition, Scalar, strides};

/// How ranks keep in step while they exchange halos.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Synchronization {
    /// Two fences, in which all ranks take part.
    Fence,
    /// Post, start, complete and wait, in which each rank meets only its neighbours.
    #[default]
    Pscw,
    /// Shared locks on the neighbours, between two barriers.
    Lock,
}

/// A box of cells within a block.
struct Cells {
    /// The elements of the block that lie before it.
    start: usize,
    datatype: Datatype,
}

/// One side, edge or corner of the halo, and the neighbour's cells that fill it.
struct Face {
    halo: Cells,
    neighbour: Rank,
    source: Cells,
}

/// What one rank does to fill its halos. It names no memory, so it serves any number of arrays.
pub(crate) struct HaloPlan {
    faces: Vec<Face>,
    neighbours: Vec<Rank>,
    synchronization: Synchronization,
    /// Its barriers must meet no other collective call, or a block could be read at any time.
    communicator: Communicator,
}

impl HaloPlan {
    /// The decomposition must have its grid filled in. Collective.
    pub fn new(
        parent: &Communicator,
        decomposition: &Decomposition,
        scalar: Scalar,
        synchronization: Synchronization,
    ) -> Result<HaloPlan> {
        let communicator = parent.duplicate()?;
        let faces = faces(decomposition, scalar, communicator.rank())?;
        let mut neighbours: Vec<Rank> = faces.iter().map(|face| face.neighbour).collect();
        neighbours.sort();
        neighbours.dedup();
        Ok(HaloPlan { faces, neighbours, synchronization, communicator })
    }

    /// Starts to fill the halos. Until the end, the block must not change. Collective.
    ///
    /// # Safety
    /// This rank's part of `window` must be its block, halos included, with an element as the unit.
    /// No reference to the halos may exist until the window's reads are complete.
    pub unsafe fn begin(&self, window: &Window) -> Result<()> {
        let neighbours = &self.neighbours;
        match self.synchronization {
            Synchronization::Fence => window.fence(true)?,
            Synchronization::Pscw => {
                window.post(neighbours).and_then(|()| window.start(neighbours))?
            }
            Synchronization::Lock => {
                window.sync();
                self.communicator.synchronize()?;
                neighbours
                    .iter()
                    .try_for_each(|&rank| window.lock(rank, LockMode::Shared, true))?;
            }
        }
        let block = window.local();
        self.faces.iter().try_for_each(|Face { halo, neighbour, source }| {
            let address = block.address + halo.start * block.unit;
            // SAFETY: the box lies in the block, for which the caller vouches.
            let halo = unsafe { Buffer::new(address, 1, halo.datatype.clone()) };
            let (displacement, datatype) = (source.start as isize, &source.datatype);
            window.get(&halo, Target { rank: *neighbour, displacement, count: 1, datatype })
        })
    }

    /// Returns once the halos are filled and the neighbours have read this block. Collective.
    pub fn end(&self, window: &Window) -> Result<()> {
        match self.synchronization {
            Synchronization::Fence => window.fence(false),
            Synchronization::Pscw => window.complete().and_then(|()| window.wait()),
            Synchronization::Lock => {
                self.neighbours.iter().try_for_each(|&rank| window.unlock(rank))?;
                self.communicator.synchronize()
            }
        }
    }
}

fn faces(decomposition: &Decomposition, scalar: Scalar, rank: Rank) -> Result<Vec<Face>> {
    let Decomposition { axes, order, corners } = decomposition;
    let position = decomposition.position(rank);
    let mut faces = Vec::new();
    // Along each axis a direction is below, beside or above: one digit in base 3.
    for direction in 0..3usize.pow(axes.len() as u32) {
        let step = |axis: usize| (direction / 3usize.pow(axis as u32) % 3) as isize - 1;
        let sides: Option<Vec<Side>> = (0..axes.len())
            .map(|axis| Side::new(&axes[axis], position[axis], step(axis)))
            .collect();
        let steps = (0..axes.len()).filter(|&axis| step(axis) != 0).count();
        let Some(sides) = sides.filter(|_| steps == 1 || (steps > 1 && *corners)) else { continue };
        let each = |field: fn(&Side) -> usize| sides.iter().map(field).collect::<Vec<_>>();
        let (neighbour, lens) =
            (decomposition.rank_at(&each(|side| side.position)), each(|side| side.len));
        let cells = |rank, corner: Vec<usize>| -> Result<Cells> {
            let strides = strides(&decomposition.padded_shape(rank), *order);
            let datatype = box_type(scalar, &lens, &strides, *order)?;
            Ok(Cells { start: offset_of(&corner, &strides), datatype })
        };
        faces.push(Face {
            halo: cells(rank, each(|side| side.to))?,
            neighbour,
            source: cells(neighbour, each(|side| side.from))?,
        });
    }
    Ok(faces)
}

/// A face along one axis. Indices count from the start of a block's halo.
struct Side {
    /// The neighbour's place in the grid.
    position: usize,
    from: usize,
    to: usize,
    len: usize,
}

impl Side {
    /// `None` if no cells move.
    fn new(axis: &crate::Axis, own: usize, step: isize) -> Option<Side> {
        let position = match own.checked_add_signed(step).filter(|&next| next < axis.ranks) {
            Some(next) => next,
            None if axis.periodic => (own + axis.ranks).wrapping_add_signed(step) % axis.ranks,
            None => return None,
        };
        let (halo, owned) = (axis.halo, axis.span(own).len);
        let (from, to, len) = match step {
            0 => (halo, halo, owned),
            1 => (halo, halo + owned, halo),
            _ => (axis.span(position).len, 0, halo),
        };
        (len > 0).then_some(Side { position, from, to, len })
    }
}
