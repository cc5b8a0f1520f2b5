//! The reduction tree, evaluated across the ranks with one round of messages for each level.
//!
//! At the level of `width`, the aligned block of that many ranks joins its sibling, if it has one.

use transom_datatype::{Buffer, Reduction, Scratch};

use crate::collective::arguments::copy;
use crate::collective::broadcast::doublings;
use crate::collective::link::Link;
use crate::collective::link::Partner::Member;
use crate::{Rank, Result};

/// Doubling halves the rounds of a reduction and a broadcast, but sends `n log n` messages, not `2n`.
pub(super) const MOST_DOUBLING_RANKS: usize = 8;

/// The reduction over a block of ranks, which grows.
pub(super) struct Partial<'a> {
    input: &'a Buffer,
    reduction: &'a Reduction,
    /// The value, once it is more than the rank's own input.
    joined: Option<Scratch>,
    spare: Option<Scratch>,
}

impl<'a> Partial<'a> {
    pub fn new(input: &'a Buffer, reduction: &'a Reduction) -> Self {
        Partial { input, reduction, joined: None, spare: None }
    }

    pub fn value(&self) -> &Buffer {
        self.joined.as_ref().map_or(self.input, Scratch::buffer)
    }

    /// Copies the value to `result`, unless it is there.
    pub fn store(&self, result: &Buffer) {
        if !self.value().starts_at(result) {
            copy(self.value(), result);
        }
    }

    /// Room for another block's value.
    fn room(&mut self) -> Result<Scratch> {
        let allocate = || Scratch::new(self.input.count(), self.input.datatype());
        Ok(self.spare.take().map_or_else(allocate, Ok)?)
    }

    /// Takes in the value of the sibling block, which lies before or after this one.
    fn join(&mut self, sibling: Scratch, is_before: bool) -> Result<()> {
        if self.input.is_empty() {
            self.spare = Some(sibling);
        } else if !is_before {
            self.reduction.apply(self.value(), sibling.buffer());
            self.spare = self.joined.replace(sibling);
        } else if let Some(joined) = &self.joined {
            self.reduction.apply(sibling.buffer(), joined.buffer());
            self.spare = Some(sibling);
        } else {
            let joined = self.room()?;
            self.reduction.combine(sibling.buffer(), self.input, joined.buffer());
            (self.joined, self.spare) = (Some(joined), Some(sibling));
        }
        Ok(())
    }
}

/// Leaves the whole reduction in the `partial` of `root`. A block's value is held by the root if
/// it is a member, and otherwise by its first rank.
pub(super) async fn reduce_to(
    link: &mut Link<'_>,
    partial: &mut Partial<'_>,
    root: Rank,
) -> Result<()> {
    let (me, size) = link.place();
    let holder = |member: Rank, width: usize| {
        if member / width == root / width { root } else { member / width * width }
    };
    for width in doublings(size) {
        let sibling = holder(me ^ width, width);
        if sibling >= size {
            continue;
        }
        if holder(me, 2 * width) != me {
            link.send(partial.value(), Member(sibling));
            return link.flush().await;
        }
        let room = partial.room()?;
        link.receive(room.buffer(), Member(sibling));
        link.flush().await?;
        partial.join(room, sibling < me)?;
    }
    Ok(())
}

/// Leaves the whole reduction in everybody's `partial`. The number of ranks must be a power of two.
pub(super) async fn reduce_by_doubling(
    link: &mut Link<'_>,
    partial: &mut Partial<'_>,
) -> Result<()> {
    let (me, size) = link.place();
    for partner in doublings(size).map(|width| me ^ width) {
        let room = partial.room()?;
        link.receive(room.buffer(), Member(partner));
        link.send(partial.value(), Member(partner));
        link.flush().await?;
        partial.join(room, partner < me)?;
    }
    Ok(())
}

/// Leaves in `result` the reduction over the ranks before the caller, and the caller too if `inclusive`.
pub(super) async fn scan(
    link: &mut Link<'_>,
    mut block: Partial<'_>,
    result: &Buffer,
    inclusive: bool,
    in_place: bool,
) -> Result<()> {
    let (me, size) = link.place();
    if inclusive && !in_place {
        block.store(result);
    }
    let mut has_result = inclusive;
    for width in doublings(size).filter(|width| me ^ width < size) {
        let partner = me ^ width;
        let is_before = partner < me;
        // The joined block's value matters only to ranks beyond it.
        let has_successors = (me | (2 * width - 1)) + 1 < size;
        let room = (is_before || has_successors).then(|| block.room()).transpose()?;
        if let Some(room) = &room {
            link.receive(room.buffer(), Member(partner));
        }
        if !is_before || has_successors {
            link.send(block.value(), Member(partner));
        }
        link.flush().await?;
        let Some(room) = room else { continue };
        // Joining what lies before leaves the room as it is, and reads an input that is in place
        // for the last time.
        let (sibling, reduction) = (room.buffer().clone(), block.reduction);
        if has_successors {
            block.join(room, is_before)?;
        } else {
            block.spare = Some(room);
        }
        if is_before && !result.is_empty() {
            if has_result {
                reduction.apply(&sibling, result);
            } else {
                copy(&sibling, result);
            }
            has_result = true;
        }
    }
    Ok(())
}
