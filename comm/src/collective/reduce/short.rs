//! The short way for a reduce-to-all of a few numbers among a few ranks. It posts what the general
//! way would, so ranks need not agree on which they take.

use std::mem::MaybeUninit;

use transom_datatype::{Buffer, Kernel, Op, move_run};

use crate::collective::board::{LINE_BYTES, MOST_WATCHED_RANKS};
use crate::collective::fingerprint::{Fingerprint, Kind};
use crate::collective::operation::Call;
use crate::{Communicator, Result, check};

impl Communicator {
    /// Runs an [`all_reduce`](Self::all_reduce).
    #[inline]
    pub fn run_all_reduce(&self, send: Option<Buffer>, receive: Buffer, op: &Op) -> Result<()> {
        let (input, datatype) = (send.as_ref().unwrap_or(&receive), receive.datatype());
        if let Op::Builtin(op) = *op
            && let Some(len) = datatype.plain_len(receive.count())
            && input.datatype().is(datatype)
            && input.count() == receive.count()
            && let Ok(kernel) = Kernel::for_datatype(op, datatype)
        {
            // SAFETY: each buffer is one run of `len` bytes at its address.
            let tried = unsafe {
                self.try_all_reduce_run(input.address(), receive.address(), len, &kernel)
            };
            if let Some(outcome) = tried {
                return outcome;
            }
        }
        self.all_reduce(send, receive, op)?.run()
    }

    /// Does nothing and returns `None` if anything is unusual or wrong.
    ///
    /// # Safety
    /// `len` bytes of the kernel's units are readable at `input` and writable at `result`.
    #[inline(always)]
    pub unsafe fn try_all_reduce_run(
        &self,
        input: usize,
        result: usize,
        len: usize,
        kernel: &Kernel,
    ) -> Option<Result<()>> {
        let board = self.collective_state().board.ready()?;
        let ranks = board.ranks();
        if len > LINE_BYTES
            || ranks > MOST_WATCHED_RANKS
            || !kernel.is_collective()
            || check::is_on()
        {
            return None;
        }
        self.next_sequence();
        let call =
            Call::new(Fingerprint::of(Kind::AllReduce).with_operator(&kernel.op().into()), len);
        // SAFETY: the caller vouches for `input`, and every post has room for a line.
        let posts = match board.meet(self, &call, |post| unsafe { move_run(post, input, len) }) {
            Ok(posts) => posts,
            Err(error) => return Some(Err(error)),
        };
        // Its own post may have gone to another core's cache by now.
        let operand = |rank| if rank == self.rank() { input } else { posts.address(rank) };
        // SAFETY: every rank has posted `len` bytes, and the caller vouches for `result`.
        unsafe {
            match ranks {
                2 => kernel.combine(operand(0), operand(1), result, len),
                _ => fold(kernel, ranks, operand, result, len),
            }
        }
        Some(Ok(()))
    }
}

/// Evaluates the reduction tree level by level.
///
/// # Safety
/// Each of the operands, which are at least two, and the result have `len` bytes, at most a line's.
#[inline(never)]
unsafe fn fold(
    kernel: &Kernel,
    ranks: usize,
    operand: impl Fn(usize) -> usize,
    result: usize,
    len: usize,
) {
    let mut spares = MaybeUninit::<[[u128; LINE_BYTES / 16]; MOST_WATCHED_RANKS]>::uninit();
    let spares = spares.as_mut_ptr().expose_provenance();
    let mut values: [usize; MOST_WATCHED_RANKS] = std::array::from_fn(|rank| operand(rank % ranks));
    let mut width = 1;
    while width < ranks {
        for left in (0..ranks - width).step_by(2 * width) {
            let out = if 2 * width >= ranks { result } else { spares + left * LINE_BYTES };
            // SAFETY: the caller's promise, and a spare holds a line.
            unsafe { kernel.combine(values[left], values[left + width], out, len) };
            values[left] = out;
        }
        width *= 2;
    }
}
