//! Large reductions: each rank evaluates the tree for one slice of the elements.
//!
//! It goes in rounds, a piece of every slice at a time, so that scratch memory is bounded and
//! an operand is still in the cache when it is combined.
//!
//! Cost: each rank receives and combines the size of one operand, whatever the number of ranks,
//! and receives as much again if it wants the whole result.

use transom_datatype::{Buffer, Scratch};

use super::fold::Folder;
use super::{Reduce, Share};
use crate::collective::arguments::{Root, copy};
use crate::collective::link::Link;
use crate::collective::link::Partner::Member;
use crate::{Communicator, Rank, Result};

/// Slices that average less than this are not worth their `n²` messages.
const LEAST_SLICE_BYTES: usize = 16 << 10;
/// The same where each rank keeps its slice, which takes half as many.
const LEAST_KEPT_BYTES: usize = 512;
/// The bytes of operands that a rank takes in during a round, unless that makes pieces too small.
const ROUND_BYTES: usize = 1 << 20;
const LEAST_PIECE_BYTES: usize = 32 << 10;

impl Reduce {
    /// The number of rounds, or zero if this reduction is not sliced.
    #[inline]
    pub(super) fn sliced_rounds(&self, comm: &Communicator) -> usize {
        let ranks = comm.size();
        let least = if self.scatters() { LEAST_KEPT_BYTES } else { LEAST_SLICE_BYTES };
        let is_small = self.input().len() < ranks * least;
        if is_small || ranks == 1 || comm.is_inter() || matches!(self.share, Share::Prefix { .. }) {
            return 0;
        }
        let longest = (0..ranks).map(|rank| self.slice(rank, ranks).len()).max();
        longest.unwrap_or(0).div_ceil(self.piece_count(ranks))
    }

    /// The elements in a piece.
    fn piece_count(&self, ranks: usize) -> usize {
        (ROUND_BYTES / ranks).max(LEAST_PIECE_BYTES).div_ceil(self.input().datatype().size())
    }

    pub(super) async fn exchange_slices(&self, link: &mut Link<'_>, rounds: usize) -> Result<()> {
        link.carry_hot_data();
        let (me, ranks) = link.place();
        let (input, piece_count) = (self.input(), self.piece_count(ranks));
        let piece = |rank: Rank, round: usize| {
            let slice = self.slice(rank, ranks);
            let start = slice.end.min(slice.start + round * piece_count);
            start..slice.end.min(start + piece_count)
        };
        let wants_result = |rank: Rank| match self.share {
            Share::Root(root) => root == Root::Rank(rank),
            _ => !self.scatters(),
        };
        let keeps_piece = self.scatters() || wants_result(me);
        // The result replaces the last rank's operand, which goes straight to its final place
        // unless that may still hold input.
        let is_direct =
            keeps_piece && (self.send.is_some() || (me == ranks - 1 && !self.scatters()));
        let needs_room = |rank: Rank| if rank == ranks - 1 { !is_direct } else { rank != me };
        let room = |rank| {
            Ok(Scratch::new(piece(me, 0).len() * usize::from(needs_room(rank)), input.datatype())?)
        };
        let rooms = (0..ranks).map(room).collect::<Result<Vec<Scratch>>>()?;
        let others = || (1..ranks).map(|distance| (me + distance) % ranks);
        let mut folder = Folder::new(&self.reduction);

        for round in 0..rounds {
            let own = piece(me, round);
            let room = |rank: Rank| rooms[rank].buffer().elements(0..own.len());
            let skipped = if self.scatters() { self.slice(me, ranks).start } else { 0 };
            let place = || self.receive.elements(own.start - skipped..own.end - skipped);
            let result = if is_direct { place() } else { room(ranks - 1) };
            let operand = |rank: Rank| -> Buffer {
                match rank {
                    _ if rank == me => input.elements(own.clone()),
                    _ if rank == ranks - 1 => result.clone(),
                    _ => room(rank),
                }
            };

            for rank in others() {
                link.receive(&operand(rank), Member(rank));
                link.send(&input.elements(piece(rank, round)), Member(rank));
            }
            link.flush().await?;
            if !own.is_empty() {
                folder.fold(ranks, operand, &result)?;
            }

            for rank in others() {
                if wants_result(me) {
                    link.receive(&self.receive.elements(piece(rank, round)), Member(rank));
                }
                if wants_result(rank) {
                    link.send(&result, Member(rank));
                }
            }
            if keeps_piece && !is_direct {
                copy(&result, &place());
            }
            link.flush().await?;
        }
        Ok(())
    }
}
