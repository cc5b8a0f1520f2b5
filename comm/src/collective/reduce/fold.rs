//! The reduction tree, evaluated by one rank that has all the operands.

use std::ops::Range;

use transom_datatype::{Buffer, Reduction, Scratch};

use crate::collective::arguments::copy;
use crate::{Rank, Result};

pub(super) struct Folder<'a> {
    reduction: &'a Reduction,
    /// Room for left subtrees, one for each depth. The first fold must be the largest.
    spares: Vec<Scratch>,
}

impl<'a> Folder<'a> {
    #[inline]
    pub fn new(reduction: &'a Reduction) -> Self {
        Folder { reduction, spares: Vec::new() }
    }

    /// Combines the operands of the first `ranks` into `result`, which may be the last of them
    /// but no other. It changes no other operand.
    #[inline]
    pub fn fold(
        &mut self,
        ranks: usize,
        operand: impl Fn(Rank) -> Buffer,
        result: &Buffer,
    ) -> Result<()> {
        match ranks {
            1 => copy(&operand(0), result),
            2 => self.reduction.combine(&operand(0), &operand(1), result),
            _ => drop(self.subtree(0..ranks, &operand, result, 0)?),
        }
        Ok(())
    }

    /// The value of the subtree over `ranks`: a lone operand where it is, or else `result`.
    fn subtree(
        &mut self,
        ranks: Range<Rank>,
        operand: &impl Fn(Rank) -> Buffer,
        result: &Buffer,
        depth: usize,
    ) -> Result<Buffer> {
        if ranks.len() == 1 {
            return Ok(operand(ranks.start));
        }
        let middle = ranks.start + ranks.len().next_power_of_two() / 2;
        let right = self.subtree(middle..ranks.end, operand, result, depth)?;
        let left = if middle - ranks.start == 1 {
            operand(ranks.start)
        } else {
            if depth == self.spares.len() {
                self.spares.push(Scratch::new(result.count(), result.datatype())?);
            }
            let spare = self.spares[depth].buffer().elements(0..result.count());
            self.subtree(ranks.start..middle, operand, &spare, depth + 1)?
        };
        self.reduction.combine(&left, &right, result);
        Ok(result.clone())
    }
}
