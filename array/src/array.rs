//! A distributed array in a window, and the exchange of its halos.
//!
//! Each rank *gets* its halos from its neighbours' blocks. So a block is only ever written by
//! its owner, whatever the other ranks do, which is what lets Rust lend it out as a view.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Communicator, Info, Rank, Result, bail};
use transom_datatype::{Buffer, Datatype, Order};
use transom_rma::{LockMode, Target, Window};

use crate::collective::{check_same, own_communicator};
use crate::decomposition::byte_len;
use crate::piece::{box_type, offset_of};
use crate::{Block, Decomposition, Piece, Scalar, Span, strides};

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

/// One side, edge or corner of the halo, and the neighbour's cells that fill it.
struct Transfer {
    halo: Buffer,
    neighbour: Rank,
    displacement: usize,
    cells: Datatype,
}

/// An array whose elements are spread over the ranks of a communicator.
pub struct Array {
    scalar: Scalar,
    decomposition: Decomposition,
    spans: Vec<Span>,
    synchronization: Synchronization,
    communicator: Communicator,
    window: Window,
    transfers: Vec<Transfer>,
    neighbours: Vec<Rank>,
    is_exchanging: AtomicBool,
}

impl Array {
    /// Makes an array of zeros. Collective.
    pub fn new(
        parent: &Communicator,
        scalar: Scalar,
        decomposition: Decomposition,
        synchronization: Synchronization,
    ) -> Result<Array> {
        let communicator = own_communicator(parent)?;
        let Decomposition { axes, order, corners } = &decomposition;
        let description = (scalar, axes, *order == Order::C, corners, synchronization);
        check_same(
            &communicator,
            description,
            "shape, type, decomposition or synchronisation for an array",
        )?;
        let decomposition = decomposition.resolve(communicator.size())?;
        // Rank 0 has the largest block, so all ranks or none fail here.
        byte_len(&decomposition.padded_shape(0), scalar.bytes)?;
        let rank = communicator.rank();
        let bytes = byte_len(&decomposition.padded_shape(rank), scalar.bytes)?;
        let window = Window::allocate(&communicator, bytes, scalar.bytes, &Info::default())?;
        let transfers = plan_transfers(&decomposition, scalar, &window)?;
        let mut neighbours: Vec<Rank> =
            transfers.iter().map(|transfer| transfer.neighbour).collect();
        neighbours.sort();
        neighbours.dedup();
        Ok(Array {
            scalar,
            spans: decomposition.spans(rank),
            decomposition,
            synchronization,
            communicator,
            window,
            transfers,
            neighbours,
            is_exchanging: AtomicBool::new(false),
        })
    }

    /// Its axes, with the grid filled in.
    pub fn decomposition(&self) -> &Decomposition {
        &self.decomposition
    }

    /// What this rank owns along each axis.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The array's own copy of the communicator that it was made on.
    pub fn communicator(&self) -> &Communicator {
        &self.communicator
    }

    /// Where this rank's block starts, halos included. It is aligned for any scalar.
    pub fn address(&self) -> usize {
        self.window.local().address
    }

    /// This rank's elements, for reading or writing a file.
    ///
    /// # Safety
    /// The piece must not outlive the array, and is subject to [`Piece::new`].
    pub unsafe fn piece(&self) -> Result<Piece> {
        let halos: Vec<usize> = self.decomposition.axes.iter().map(|axis| axis.halo).collect();
        let block =
            Block { address: self.address(), halos: &halos, order: self.decomposition.order };
        // SAFETY: the window holds this block, and the caller promises the rest.
        unsafe { Piece::new(self.scalar, self.decomposition.shape(), self.spans.clone(), block) }
    }

    /// Starts to fill the halos. Until the end, the block must not change. Collective.
    pub fn begin_exchange(&self) -> Result<()> {
        if self.is_exchanging.swap(true, Relaxed) {
            bail!(RmaSync, "the array's last halo exchange was begun but never ended");
        }
        let (window, neighbours) = (&self.window, &self.neighbours);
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
        self.transfers.iter().try_for_each(|Transfer { halo, neighbour, displacement, cells }| {
            let displacement = *displacement as isize;
            window.get(halo, Target { rank: *neighbour, displacement, count: 1, datatype: cells })
        })
    }

    /// Returns once the halos are filled and the neighbours have read this block. Collective.
    pub fn end_exchange(&self) -> Result<()> {
        let window = &self.window;
        match self.synchronization {
            Synchronization::Fence => window.fence(false)?,
            Synchronization::Pscw => window.complete().and_then(|()| window.wait())?,
            Synchronization::Lock => {
                self.neighbours.iter().try_for_each(|&rank| window.unlock(rank))?;
                self.communicator.synchronize()?;
            }
        }
        self.is_exchanging.store(false, Relaxed);
        Ok(())
    }

    /// Makes sure that an exchange that was never ended writes to the halos no more. Local.
    pub fn settle(&self) {
        if self.is_exchanging.load(Relaxed) {
            // Gets that have failed write nothing more either.
            let _ = self.window.complete_reads(None);
        }
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        self.settle();
        if !self.is_exchanging.load(Relaxed) {
            // SAFETY: in every mode, neighbours get at this block only during its own exchanges.
            unsafe { self.window.assume_freed() };
        }
    }
}

fn plan_transfers(
    decomposition: &Decomposition,
    scalar: Scalar,
    window: &Window,
) -> Result<Vec<Transfer>> {
    let Decomposition { axes, order, corners } = decomposition;
    let position = decomposition.position(window.rank());
    let own_strides = strides(&decomposition.padded_shape(window.rank()), *order);
    let mut transfers = Vec::new();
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
        let their_strides = strides(&decomposition.padded_shape(neighbour), *order);
        let address =
            window.local().address + offset_of(&each(|side| side.to), &own_strides) * scalar.bytes;
        transfers.push(Transfer {
            // SAFETY: the box lies in this rank's part of the window, which the array keeps
            // until its gets are complete.
            halo: unsafe {
                Buffer::new(address, 1, box_type(scalar, &lens, &own_strides, *order)?)
            },
            neighbour,
            displacement: offset_of(&each(|side| side.from), &their_strides),
            cells: box_type(scalar, &lens, &their_strides, *order)?,
        });
    }
    Ok(transfers)
}

/// A transfer along one axis. Indices count from the start of a block's halo.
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
