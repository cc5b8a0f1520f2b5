//! The distributed arrays of `transom.h`, which Fortran and Python use too.

pub mod checkpoints;
pub mod descriptions;
mod numbered;
pub mod python;

use std::sync::Arc;

use smallvec::SmallVec;
use transom_array::{
    Array, Axis, Block, Decomposition, Piece, Share, Surroundings, Synchronization, Transfer,
};
use transom_datatype::Order;

use self::descriptions::{Numbers, View, scalar_of};
use self::numbered::Numbered;
use crate::fortran::descriptors::{CDescriptor, CDimension};
use crate::prelude::*;

static ARRAYS: Numbered<Array> = Numbered::new("a distributed array");

pub fn blame(handle: i32) -> Blame {
    ARRAYS.blame(handle)
}

/// The arguments that say how a new array is to be divided.
pub struct Division {
    pub axes: usize,
    pub sizes: Numbers,
    pub halos: Numbers,
    pub periods: Numbers,
    pub grid: Numbers,
    pub order: Order,
    pub corners: bool,
}

impl Division {
    fn decomposition(&self) -> Result<Decomposition> {
        let Division { axes, order, corners, .. } = *self;
        let (sizes, halos) = (self.sizes.required(axes)?, self.halos.or_zeros(axes)?);
        let (periods, grid) = (self.periods.flags(axes)?, self.grid.or_zeros(axes)?);
        let axis = |at: usize| Axis {
            len: sizes[at],
            ranks: grid[at],
            cycle: None,
            halo: halos[at],
            periodic: periods[at],
        };
        Ok(Decomposition { axes: (0..axes).map(axis).collect(), order, corners })
    }
}

pub fn create(
    comm: Ref<Comm>,
    datatype: Handle<Type>,
    division: Result<Division>,
    handle: OutInt,
) -> Result<()> {
    handle.set(0)?;
    let given = division.and_then(|division| Ok((scalar_of(datatype)?, division.decomposition()?)));
    let (scalar, decomposition) = comm.local().agree(given.map_err(Into::into))?;
    let (array, _) = Array::new(&comm, scalar, decomposition, Synchronization::default())?;
    handle.set(ARRAYS.insert(array, comm.into()))
}

pub fn wrap(comm: Ref<Comm>, given: Result<(Piece, Surroundings)>, handle: OutInt) -> Result<()> {
    handle.set(0)?;
    // SAFETY: the program keeps the block and its halos until it frees the array, as `transom.h` demands.
    let array = unsafe { Array::wrap(&comm, given.map_err(Into::into)) }?;
    handle.set(ARRAYS.insert(array, comm.into()))
}

pub fn get_block(
    handle: i32,
    block: Option<OutPointer>,
    starts: Integers,
    lens: Integers,
) -> Result<()> {
    let array = ARRAYS.get(handle)?;
    let spans = &array.block().spans;
    block.inspect(|block| block.set(array.address()));
    let give = |list: Integers, values: Vec<usize>| match list.address() {
        0 => Ok(()),
        _ => list.write(values.len(), values),
    };
    give(starts, spans.iter().map(|span| span.start).collect())?;
    give(lens, array.block().lens())
}

/// The indices that Fortran gives this rank's first and last own cells.
pub fn get_bounds(handle: i32, first: Numbers, last: Numbers) -> Result<()> {
    let spans = ARRAYS.get(handle)?.block().spans.clone();
    first.write(spans.iter().map(|span| span.start + 1).collect())?;
    last.write(spans.iter().map(|span| span.start + span.len).collect())
}

/// Points a Fortran pointer to numbers of `kind` at the block and its halos, with global indices.
pub fn point_at(
    handle: i32,
    kind: transom_array::Kind,
    (pointer, dimensions): (&mut CDescriptor, &mut [CDimension]),
) -> Result<()> {
    let array = ARRAYS.get(handle)?;
    let (given, block) =
        (transom_array::Scalar { kind, bytes: pointer.element_bytes }, array.block());
    if given != array.scalar() {
        bail!(Type, "the pointer is to {given}, but the array holds {}", array.scalar());
    }
    if dimensions.len() != block.spans.len() {
        bail!(
            Dims,
            "the pointer has {} dimensions, but the array has {}",
            dimensions.len(),
            block.spans.len()
        );
    }
    // A null pointer would be disassociated, which an empty one is not.
    pointer.base = array.address().max(align_of::<u128>());
    for (axis, [before, after]) in array.halos().into_iter().enumerate() {
        let (span, stride_bytes) = (block.spans[axis], block.strides[axis]);
        let (lower, extent) =
            (1 + span.start as isize - before as isize, before + span.len + after);
        dimensions[axis] = CDimension { lower, extent: extent as isize, stride_bytes };
    }
    Ok(())
}

/// Runs `work` on the transfer between these arrays.
fn with_transfer<T>(
    handles: &[i32],
    is_redistribution: bool,
    work: impl FnOnce(Transfer) -> transom_comm::Result<T>,
) -> Result<T> {
    let held: SmallVec<[Arc<Array>; 8]> =
        handles.iter().map(|&it| ARRAYS.get(it)).collect::<Result<_>>()?;
    let arrays: SmallVec<[&Array; 8]> = held.iter().map(Arc::as_ref).collect();
    Ok(work(match arrays[..].try_into() {
        Ok(pair) if is_redistribution => Transfer::Redistribution(pair),
        _ => Transfer::Halos(&arrays),
    })?)
}

pub fn exchange_halos(handles: &[i32]) -> Result<()> {
    // SAFETY: the program leaves the cells alone, as `transom.h` demands.
    with_transfer(handles, false, |transfer| unsafe { transfer.run() })
}

pub fn begin_exchange(handles: &[i32]) -> Result<()> {
    // SAFETY: as in `exchange_halos`.
    with_transfer(handles, false, |transfer| unsafe { transfer.begin() })
}

pub fn end_exchange(handles: &[i32]) -> Result<()> {
    with_transfer(handles, false, |transfer| transfer.end(None).map(drop))
}

pub fn redistribute(from: i32, to: i32) -> Result<()> {
    // SAFETY: as in `exchange_halos`.
    with_transfer(&[from, to], true, |transfer| unsafe { transfer.run() })
}

/// Where the root has the whole array.
pub enum Whole {
    /// Without gaps, in the array's order.
    At(usize),
    Described(Option<View>),
}

impl Whole {
    fn piece(self, array: &Array, root: usize) -> Result<Option<Piece>> {
        let (scalar, shape, order) = (array.scalar(), array.shape(), array.order());
        match self {
            _ if array.communicator().rank() != root => Ok(None),
            Whole::At(address) => {
                let block = Block::whole(address, shape, scalar.bytes, order)?;
                // SAFETY: the program passes the whole array, as `transom.h` demands.
                Ok(Some(unsafe {
                    Piece::new(scalar.into(), shape.into(), order, Share::Replicated, block)
                }?))
            }
            Whole::Described(view) => {
                view.map(|view| view.whole(scalar.into(), Share::Replicated)).transpose()
            }
        }
    }
}

pub fn gather(handle: i32, root: i32, whole: Whole) -> Result<()> {
    let (array, root) = (ARRAYS.get(handle)?, root as u32 as usize);
    Ok(array.gather(root, whole.piece(&array, root).map_err(Into::into))?)
}

pub fn scatter(handle: i32, root: i32, whole: Whole) -> Result<()> {
    let (array, root) = (ARRAYS.get(handle)?, root as u32 as usize);
    // SAFETY: Rust has no references to the cells of this array.
    Ok(unsafe { array.scatter(root, whole.piece(&array, root).map_err(Into::into)) }?)
}

pub fn free(handle: OutInt) -> Result<()> {
    ARRAYS.remove(handle.get() as i32)?;
    handle.set(0)
}
