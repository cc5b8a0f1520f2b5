//! One rank's part of an array, as files see it.

use transom_comm::{Communicator, Error, ErrorClass, Result, bail};
use transom_datatype::{Buffer, Datatype, Order};

use crate::decomposition::{byte_len, slowest_first};
use crate::{MAX_AXES, Scalar, Span, strides};

/// A rank's elements of a distributed array: which they are, and where they lie in its memory.
#[derive(Clone, Debug)]
pub struct Piece {
    pub(crate) scalar: Scalar,
    pub(crate) shape: Vec<usize>,
    pub(crate) order: Order,
    pub(crate) spans: Vec<Span>,
    /// The first element that the rank owns.
    address: usize,
    /// In elements.
    strides: Vec<usize>,
}

/// The block of memory that holds a piece, with `halos` cells around it.
pub struct Block<'a> {
    /// Where the block starts, halos included.
    pub address: usize,
    /// The ghost cells on each side, along each axis.
    pub halos: &'a [usize],
    /// How the elements lie in it.
    pub order: Order,
}

impl Piece {
    /// The elements at `spans` of an array of `shape`.
    ///
    /// # Safety
    /// While the piece is in use the block must be readable, or writable if it is read into,
    /// and nothing else may write to it.
    pub unsafe fn new(
        scalar: Scalar,
        shape: Vec<usize>,
        spans: Vec<Span>,
        block: Block,
    ) -> Result<Piece> {
        byte_len(&shape, scalar.bytes)?;
        for (axis, (span, &len)) in spans.iter().zip(&shape).enumerate() {
            if span.len > 0
                && (span.start >= len || span.len > len || span.global(span.len - 1) >= len)
            {
                bail!(
                    Dims,
                    "{} elements from index {} do not fit axis {axis}, which has {len}",
                    span.len,
                    span.start
                );
            }
        }
        let padded =
            |(span, halo): (&Span, &usize)| halo.saturating_mul(2).saturating_add(span.len);
        let padded: Vec<usize> = spans.iter().zip(block.halos).map(padded).collect();
        byte_len(&padded, scalar.bytes)?;
        let strides = strides(&padded, block.order);
        let address = block.address + offset_of(block.halos, &strides) * scalar.bytes;
        Ok(Piece { scalar, shape, order: block.order, spans, address, strides })
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.spans.iter().map(|span| span.len).product()
    }

    /// Fails unless the ranks' pieces, which are boxes, hold each element exactly once. Collective.
    pub(crate) fn check_cover(&self, communicator: &Communicator) -> Result<()> {
        let mut own = [[0, 1]; MAX_AXES];
        own.iter_mut()
            .zip(&self.spans)
            .for_each(|(range, span)| *range = [span.start, span.start + span.len]);
        let boxes = communicator.all_gather_value(own)?;
        let meets = |other: &[[usize; 2]; MAX_AXES]| {
            own.iter().zip(other).all(|(a, b)| a[0].max(b[0]) < a[1].min(b[1]))
        };
        let rank = communicator.rank();
        communicator.agree(match boxes[rank + 1..].iter().position(meets) {
            Some(later) => Err(Error::new(
                ErrorClass::Dims,
                format!("the boxes of ranks {rank} and {} overlap", rank + 1 + later),
            )),
            None => Ok(()),
        })?;
        let held: usize = boxes
            .iter()
            .map(|ranges| ranges.iter().map(|[start, end]| end - start).product::<usize>())
            .sum();
        let all: usize = self.shape.iter().product();
        if held != all {
            bail!(Dims, "the ranks' boxes hold only {held} of the array's {all} elements");
        }
        Ok(())
    }

    /// Its memory, in the sequence that the elements have in a file of `order`.
    pub(crate) fn memory(&self, order: Order) -> Result<Buffer> {
        let lens: Vec<usize> = self.spans.iter().map(|span| span.len).collect();
        let datatype = box_type(self.scalar, &lens, &self.strides, order)?;
        // SAFETY: these are the elements that the maker of the piece vouched for.
        Ok(unsafe { Buffer::new(self.address, 1, datatype) })
    }

    /// Where its elements lie in a file of `order` that holds the array as `scalar`s.
    pub(crate) fn file_type(&self, scalar: Scalar, order: Order) -> Result<Datatype> {
        let mut datatype = scalar.datatype()?;
        if self.len() == 0 {
            return Ok(datatype);
        }
        for axis in slowest_first(self.shape.len(), order).rev() {
            let Span { start, block, stride, len } = self.spans[axis];
            let (whole, step) = (len / block, datatype.extent());
            let blocks =
                datatype.vector(whole, block, if whole > 1 { stride as isize } else { 0 })?;
            let rest = if len % block > 0 { start + whole * stride } else { start };
            let starts = [start, rest].map(|index| index as isize * step);
            datatype = Datatype::structure(&[1, len % block], &starts, &[blocks, datatype])?
                .resized(0, self.shape[axis] as isize * step)?;
        }
        Ok(datatype)
    }

    /// The same piece, with its elements copied to `room`.
    ///
    /// # Safety
    /// `room` must stay as it is while the new piece is in use, which must only be read from.
    pub(crate) unsafe fn copied_to(&self, room: &mut [u8]) -> Result<Piece> {
        self.memory(self.order)?.pack(0, room);
        let halos = vec![0; self.shape.len()];
        let block =
            Block { address: room.as_ptr().expose_provenance(), halos: &halos, order: self.order };
        // SAFETY: the caller keeps `room`, which now holds the dense block.
        unsafe { Piece::new(self.scalar, self.shape.clone(), self.spans.clone(), block) }
    }
}

/// A box of `lens` elements within a block that has `strides`, walked in `order`.
pub(crate) fn box_type(
    scalar: Scalar,
    lens: &[usize],
    strides: &[usize],
    order: Order,
) -> Result<Datatype> {
    slowest_first(lens.len(), order).rev().try_fold(scalar.datatype()?, |inner, axis| {
        Ok(inner.hvector(lens[axis], 1, (strides[axis] * scalar.bytes) as isize)?)
    })
}

/// The offset in elements of the one at `index`.
pub(crate) fn offset_of(index: &[usize], strides: &[usize]) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}
