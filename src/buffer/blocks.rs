//! A buffer with a block for each rank.

use std::ops::Range;

use transom_comm::{self as raw, bail};

use super::sealed::{SealedBuffer, Writable};
use super::view::check_within;
use super::{Buffers, Destination, Lease, Source};
use crate::{Datatype, Element, Result};

/// A buffer cut into blocks that differ from rank to rank: the standard's `v` and `w` forms.
///
/// A plain buffer in its place is cut into equal blocks.
#[derive(Clone, Debug)]
pub struct Blocks<B> {
    buffer: B,
    cuts: Cuts,
}

#[derive(Clone, Debug)]
enum Cuts {
    Ranges(Vec<Range<usize>>),
    Datatypes(Vec<transom_datatype::Datatype>),
}

impl<B: Source> Blocks<B> {
    /// Blocks of these lengths, one after the other.
    pub fn with_counts(buffer: B, counts: &[usize]) -> Result<Self> {
        let mut end: usize = 0;
        let ranges = counts.iter().map(|&count| {
            let start = end;
            end = end.saturating_add(count);
            start..end
        });
        Self::with_ranges(buffer, ranges)
    }

    /// Blocks at these places. In a [`View`](crate::View) they count its items.
    pub fn with_ranges(
        mut buffer: B,
        ranges: impl IntoIterator<Item = Range<usize>>,
    ) -> Result<Self> {
        let ranges: Vec<_> = ranges.into_iter().collect();
        // SAFETY: the memory is not touched.
        let count = buffer.lend(unsafe { Lease::new() }).count();
        if let Some(block) =
            ranges.iter().position(|range| range.start > range.end || range.end > count)
        {
            bail!(
                Buffer,
                "block {block} is {:?}, but the buffer has {count} elements",
                ranges[block]
            );
        }
        Ok(Blocks { buffer, cuts: Cuts::Ranges(ranges) })
    }

    /// Blocks that are one item of each datatype, all from the start of the buffer.
    pub fn with_datatypes(mut buffer: B, datatypes: &[Datatype<B::Element>]) -> Result<Self> {
        datatypes.iter().try_for_each(|datatype| check_within(&mut buffer, 1, datatype))?;
        let datatypes = datatypes.iter().map(|datatype| datatype.raw().clone()).collect();
        Ok(Blocks { buffer, cuts: Cuts::Datatypes(datatypes) })
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

impl<B> SealedBuffer for Blocks<B> {}
impl<B: Writable> Writable for Blocks<B> {}

impl<B: Buffers> Buffers for Blocks<B> {
    type Slices<'a>
        = B::Slices<'a>
    where
        Self: 'a;

    fn slices(&mut self) -> Self::Slices<'_> {
        self.buffer.slices()
    }
}

/// A block for each rank to read from: [`Blocks`], or a [`Source`] to be cut evenly.
pub trait SourceBlocks: Buffers {
    /// What the blocks hold.
    type Element: Element;

    #[doc(hidden)]
    fn lend_blocks(&mut self, lease: Lease) -> raw::Blocks;
}

/// A block for each rank to write to: [`Blocks`], or a [`Destination`] to be cut evenly.
///
/// Nothing else can claim to be one.
pub trait DestinationBlocks: SourceBlocks + Writable {}

impl<B: Destination> DestinationBlocks for B {}
impl<B: Destination> DestinationBlocks for Blocks<B> {}

impl<B: Source> SourceBlocks for B {
    type Element = B::Element;

    #[inline]
    fn lend_blocks(&mut self, lease: Lease) -> raw::Blocks {
        raw::Blocks::Even(self.lend(lease))
    }
}

impl<B: Source> SourceBlocks for Blocks<B> {
    type Element = B::Element;

    fn lend_blocks(&mut self, lease: Lease) -> raw::Blocks {
        let whole = self.buffer.lend(lease);
        // SAFETY: `with_datatypes` saw that each lies within the buffer, which the lease keeps valid.
        let item = |datatype: &transom_datatype::Datatype| unsafe {
            whole.with_items(1, datatype.clone())
        };
        raw::Blocks::Varying(match &self.cuts {
            Cuts::Ranges(ranges) => {
                ranges.iter().map(|range| whole.elements(range.clone())).collect()
            }
            Cuts::Datatypes(datatypes) => datatypes.iter().map(item).collect(),
        })
    }
}
