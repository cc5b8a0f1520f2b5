//! One rank's part of an array, as files see it.

use transom_comm::{Result, bail};
use transom_datatype::{Buffer, Datatype, Order, Primitive};
use transom_gpu::{Allocation, Device};

use crate::decomposition::{byte_len, check_shape, slowest_first};
use crate::{Element, Span, product_text, strides};

/// A rank's elements of a distributed array: which they are, and where they lie in its memory.
#[derive(Clone, Debug)]
pub struct Piece {
    pub(crate) element: Element,
    pub(crate) shape: Vec<usize>,
    pub(crate) order: Order,
    pub(crate) share: Share,
    pub(crate) blocks: Vec<Block>,
}

/// How the ranks' pieces make up the array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// Each element is on one rank, as a decomposition has seen to.
    Dealt,
    /// Each element must be on one rank, which is checked.
    Boxes,
    /// Every rank has it all.
    Replicated,
    /// Each rank has some rows, which follow those of the lower ranks. The shape is that of its own.
    List,
    /// Each rank has any one box, to be read into.
    Part,
}

/// A box of an array in memory.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its indices along each axis.
    pub spans: Vec<Span>,
    /// Where its first element is.
    pub address: usize,
    /// The bytes from an element to the next along each axis.
    pub strides: Vec<isize>,
}

impl Block {
    /// The box of `lens` elements from the indices `starts` on.
    pub fn new(
        address: usize,
        starts: &[usize],
        lens: &[usize],
        strides: Vec<isize>,
    ) -> Result<Block> {
        if starts.len() != lens.len() {
            bail!(Dims, "a block of {} dimensions cannot start at {starts:?}", lens.len());
        }
        let spans = starts.iter().zip(lens).map(|(&start, &len)| Span::range(start, len)).collect();
        Ok(Block { spans, address, strides })
    }

    /// All of an array that lies at `address` without gaps.
    pub fn whole(address: usize, shape: &[usize], bytes: usize, order: Order) -> Result<Block> {
        Block::new(address, &vec![0; shape.len()], shape, Block::strides(shape, bytes, order)?)
    }

    /// The strides of an array without gaps, whose elements have `bytes`.
    pub fn strides(shape: &[usize], bytes: usize, order: Order) -> Result<Vec<isize>> {
        byte_len(shape, bytes)?;
        Ok(strides(shape, order).into_iter().map(|stride| (stride * bytes) as isize).collect())
    }

    /// The same block, given that its address is that of the `halos` before it.
    pub fn within(mut self, halos: &[usize]) -> Block {
        self.address = self.address.wrapping_add_signed(offset_of(halos, &self.strides));
        self
    }

    /// Its length along each axis.
    pub fn lens(&self) -> Vec<usize> {
        self.spans.iter().map(|span| span.len).collect()
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.spans.iter().map(|span| span.len).product()
    }

    pub(crate) fn check(&self, shape: &[usize]) -> Result<()> {
        if self.spans.len() != shape.len() || self.strides.len() != shape.len() {
            let axes = self.spans.len();
            bail!(
                Dims,
                "a block of {axes} dimensions is no part of an array of {}",
                product_text(shape)
            );
        }
        for (axis, (&span, &len)) in self.spans.iter().zip(shape).enumerate() {
            let Span { start, len: count, .. } = span;
            if count > 0 && (start >= len || count > len || span.global(count - 1) >= len) {
                bail!(
                    Dims,
                    "{count} elements from index {start} do not fit axis {axis}, which has {len}"
                );
            }
        }
        if self.address == 0 && self.len() > 0 {
            bail!(Buffer, "the block is a null pointer");
        }
        Ok(())
    }

    /// Its memory, in the sequence that the elements have in a file of `order`.
    ///
    /// # Safety
    /// It must be a block of a piece that has such elements.
    unsafe fn memory(&self, element: &Element, order: Order) -> Result<Buffer> {
        let repeat = |inner: Datatype, axis: usize| {
            inner.hvector(self.spans[axis].len, 1, self.strides[axis])
        };
        let datatype =
            slowest_first(self.spans.len(), order).rev().try_fold(element.datatype()?, repeat)?;
        // SAFETY: these are the elements that the maker of the piece vouched for.
        Ok(unsafe { Buffer::new(self.address, 1, datatype) }.located()?)
    }

    /// Where its elements lie in a file of `order` that holds an array of `shape`.
    fn places(&self, shape: &[usize], bytes: usize, order: Order) -> Result<Datatype> {
        let mut datatype = Datatype::of(Primitive::Byte).contiguous(bytes)?;
        for axis in slowest_first(shape.len(), order).rev() {
            let Span { start, block, stride, len } = self.spans[axis];
            let (whole, step) = (len / block, datatype.extent());
            let blocks =
                datatype.vector(whole, block, if whole > 1 { stride as isize } else { 0 })?;
            let rest = if len % block > 0 { start + whole * stride } else { start };
            let starts = [start, rest].map(|index| index as isize * step);
            datatype = Datatype::structure(&[1, len % block], &starts, &[blocks, datatype])?
                .resized(0, shape[axis] as isize * step)?;
        }
        Ok(datatype)
    }
}

/// Elements in memory, and their places in a file, in the same sequence.
pub(crate) struct Mapping {
    pub memory: Buffer,
    pub places: Datatype,
}

impl Piece {
    /// The `block` of an array of `shape`, which is to lie in files in `order`.
    ///
    /// # Safety
    /// While the piece is in use the block must be readable, or writable if it is read into,
    /// and nothing else may write to it.
    pub unsafe fn new(
        element: Element,
        shape: Vec<usize>,
        order: Order,
        share: Share,
        block: Block,
    ) -> Result<Piece> {
        check_shape(&shape)?;
        byte_len(&shape, element.bytes())?;
        block.check(&shape)?;
        if share == Share::List && (shape.is_empty() || order != Order::C) {
            bail!(Dims, "a list needs at least one dimension, and C order");
        }
        Ok(Piece { element, shape, order, share, blocks: vec![block] })
    }

    /// The type of its elements.
    pub fn element(&self) -> &Element {
        &self.element
    }

    /// The lengths of the whole array or, in a list, of this rank's rows.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How it makes up the array with those of the other ranks.
    pub fn share(&self) -> Share {
        self.share
    }

    /// Fills it from a piece of the same type and shape.
    pub fn copy_from(&self, source: &Piece) -> Result<()> {
        if self.element != source.element || self.shape != source.shape {
            let [to, from] =
                [self, source].map(|it| format!("{} of {}", product_text(&it.shape), it.element));
            bail!(Dims, "there are {from}, but the room is for {to}");
        }
        let [to, from] =
            [self, source].map(|piece| piece.mapping(self.element.packed().bytes(), self.order));
        let (to, from) = (to?.memory, from?.memory);
        to.copy_from(&from, to.len().min(from.len()));
        Ok(())
    }

    /// Takes in a further block of the same array.
    pub(crate) fn absorb(&mut self, other: Piece) -> Result<()> {
        if self.element != other.element {
            bail!(Type, "one of its blocks holds {}, and another {}", self.element, other.element);
        }
        if self.shape != other.shape {
            let shapes = [&self.shape, &other.shape].map(|shape| product_text(shape));
            bail!(Dims, "its blocks give it the shapes {} and {}", shapes[0], shapes[1]);
        }
        self.blocks.extend(other.blocks);
        Ok(())
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.blocks.iter().map(Block::len).sum()
    }

    /// The GPU that has some of them.
    pub(crate) fn device(&self) -> Option<Device> {
        self.blocks.iter().find_map(|block| Allocation::at(block.address).ok()?).map(|it| it.device)
    }

    /// The bytes that they take in a file.
    pub(crate) fn packed_len(&self) -> usize {
        self.len() * self.element.packed().bytes()
    }

    /// That of each block, for a file of `order` whose elements have `bytes`.
    pub(crate) fn mappings(
        &self,
        bytes: usize,
        order: Order,
    ) -> impl Iterator<Item = Result<Mapping>> {
        self.blocks.iter().filter(|block| block.len() > 0).map(move |block| {
            // SAFETY: it is a block of this piece.
            let memory = unsafe { block.memory(&self.element, order) }?;
            Ok(Mapping { memory, places: block.places(&self.shape, bytes, order)? })
        })
    }

    /// One for all blocks, whose places ascend as those of a view must.
    pub(crate) fn mapping(&self, bytes: usize, order: Order) -> Result<Mapping> {
        let mut mappings = self.mappings(bytes, order);
        match (mappings.next(), mappings.next()) {
            (None, _) => {
                Ok(Mapping { memory: Buffer::empty(), places: Datatype::of(Primitive::Byte) })
            }
            (Some(only), None) => only,
            _ => self.merged_rows(bytes, order),
        }
    }

    /// Boxes side by side take turns in the file, so this costs an entry for each row.
    fn merged_rows(&self, bytes: usize, order: Order) -> Result<Mapping> {
        let mut slow: Vec<usize> = slowest_first(self.shape.len(), order).collect();
        let Some(fast) = slow.pop() else { bail!(Dims, "a scalar has only one block") };
        let (in_file, element) =
            (Block::strides(&self.shape, bytes, order)?, self.element.datatype()?);
        let (mut rows, mut row_types) = (Vec::new(), Vec::new());
        for block in self.blocks.iter().filter(|block| block.len() > 0) {
            let starts: Vec<usize> = block.spans.iter().map(|span| span.start).collect();
            let len = block.spans[fast].len;
            for mut row in 0..block.len() / len {
                let (mut place, mut address) =
                    (offset_of(&starts, &in_file), block.address as isize);
                for &axis in slow.iter().rev() {
                    let index = (row % block.spans[axis].len) as isize;
                    row /= block.spans[axis].len;
                    place += index * in_file[axis];
                    address = address.wrapping_add(index.wrapping_mul(block.strides[axis]));
                }
                rows.push((place, len * bytes, address, row_types.len()));
            }
            row_types.push(element.hvector(len, 1, block.strides[fast])?);
        }
        rows.sort_unstable();
        let (places, lens, addresses, types): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows
            .into_iter()
            .map(|(place, len, address, block)| (place, len, address, row_types[block].clone()))
            .collect();
        let memory = Datatype::structure(&vec![1; types.len()], &addresses, &types)?;
        // SAFETY: the rows are those of the blocks.
        let memory = unsafe { Buffer::new(0, 1, memory) }.located()?;
        Ok(Mapping { memory, places: Datatype::of(Primitive::Byte).hindexed(&lens, &places)? })
    }

    /// The same piece, with its elements copied to `room`, which has its [`packed_len`](Self::packed_len).
    ///
    /// # Safety
    /// `room` must stay as it is while the new piece is in use, which must only be read from.
    pub(crate) unsafe fn copied_to(&self, mut room: &mut [u8]) -> Result<Piece> {
        let element = self.element.packed();
        let copy = |block: &Block| {
            let place = room.split_off_mut(..block.len() * element.bytes()).unwrap_or_default();
            // SAFETY: it is a block of this piece.
            unsafe { block.memory(&self.element, self.order) }?.pack(0, place);
            let strides = Block::strides(&block.lens(), element.bytes(), self.order)?;
            Ok(Block {
                spans: block.spans.clone(),
                address: place.as_ptr().expose_provenance(),
                strides,
            })
        };
        let blocks = self.blocks.iter().map(copy).collect::<Result<_>>()?;
        Ok(Piece { element, shape: self.shape.clone(), blocks, ..*self })
    }
}

/// The offset in bytes of the element at `index`.
pub(crate) fn offset_of(index: &[usize], strides: &[isize]) -> isize {
    let terms =
        index.iter().zip(strides).map(|(&index, stride)| stride.wrapping_mul(index as isize));
    terms.fold(0, isize::wrapping_add)
}
