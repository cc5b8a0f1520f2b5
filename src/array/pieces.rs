//! The program's own views and vectors, as files and transfers see them.

use ndarray::{Dimension, RawArrayView};
use transom_array::checkpoint::Room;
use transom_array::{Block, Piece, Share};
use transom_comm::bail;

use crate::element::Saved;
use crate::{Element, Order, Result};

/// The `view` as a box at `start` of an array of `shape`. Elements that are arrays add their axes.
///
/// # Safety
/// As for [`Piece::new`].
pub(super) unsafe fn of_box<T: Element, D: Dimension>(
    view: RawArrayView<T, D>,
    shape: &[usize],
    start: &[usize],
    share: Share,
) -> Result<Piece> {
    let Saved { element, shape: inner } = T::saved()?;
    // That of an axis with one element can be anything.
    let strides = view.strides().iter().map(|stride| stride.wrapping_mul(size_of::<T>() as isize));
    let strides = strides.chain(Block::strides(&inner, element.bytes(), Order::C)?).collect();
    let (start, lens) = ([start, &vec![0; inner.len()]].concat(), [view.shape(), &inner].concat());
    let block = Block::new(view.as_ptr().expose_provenance(), &start, &lens, strides)?;
    // SAFETY: the caller's promise. Any bytes make an element.
    unsafe { Piece::new(element, [shape, &inner].concat(), Order::C, share, block) }
}

/// # Safety
/// As for [`Piece::new`].
pub(super) unsafe fn of_whole<T: Element, D: Dimension>(
    view: RawArrayView<T, D>,
    share: Share,
) -> Result<Piece> {
    let (shape, start) = (view.shape().to_vec(), vec![0; view.ndim()]);
    // SAFETY: the caller's promise.
    unsafe { of_box(view, &shape, &start, share) }
}

/// Makes it `len` zeros.
pub(super) fn refill<T: Element>(items: &mut Vec<T>, len: usize) -> Result<()> {
    items.clear();
    if items.try_reserve_exact(len).is_err() {
        bail!(NoMem, "there is no memory for {len} elements of {} bytes", size_of::<T>());
    }
    items.resize(len, T::zeroed());
    Ok(())
}

#[repr(transparent)]
struct Records<T>(Vec<T>);

// SAFETY: the vector is borrowed for the whole restore, and any bytes make an element.
unsafe impl<T: Element> Room for Records<T> {
    fn resize(&mut self, rows: usize, _: usize) -> Result<usize> {
        refill(&mut self.0, rows).map(|()| self.0.as_mut_ptr().expose_provenance())
    }
}

pub(super) fn room_in<T: Element>(records: &mut Vec<T>) -> &mut dyn Room {
    // SAFETY: the wrapper is transparent.
    unsafe { &mut *std::ptr::from_mut(records).cast::<Records<T>>() }
}
