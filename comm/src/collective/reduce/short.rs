//! The short way for a reduce-to-all of some numbers among a few ranks. It posts what the general
//! way would, so ranks need not agree on which they take.

use std::mem::MaybeUninit;

use transom_datatype::{Buffer, Kernel, Op, move_run};

use super::{Reduce, Share};
use crate::collective::board::MOST_WATCHED_RANKS;
use crate::collective::fingerprint::{Fingerprint, Kind};
use crate::collective::lane::Work;
use crate::collective::operation::Call;
use crate::collective::posts::{LINE_BYTES, Posts, Slot};
use crate::{Communicator, Rank, Request, Result};

/// Two ranks need no room for subtrees. Longer data is better stored as the general way chooses.
const MOST_PAIR_BYTES: usize = 2 << 10;

/// A reduce-to-all of `len` bytes that lie side by side.
#[derive(Clone, Copy)]
pub(in crate::collective) struct Run {
    input: usize,
    result: usize,
    len: usize,
    kernel: Kernel,
}

impl Run {
    /// # Safety
    /// `len` bytes of the kernel's units are readable at `input` and writable at `result` while
    /// the run is in use.
    #[inline(always)]
    unsafe fn new([input, result, len]: [usize; 3], kernel: &Kernel, ranks: usize) -> Option<Run> {
        let fits = match ranks {
            2 => len <= MOST_PAIR_BYTES,
            _ => len <= LINE_BYTES && ranks <= MOST_WATCHED_RANKS,
        };
        (fits && kernel.is_collective()).then_some(Run { input, result, len, kernel: *kernel })
    }

    #[inline(always)]
    fn call(&self) -> Call {
        let op = self.kernel.op().into();
        Call::new(Fingerprint::of(Kind::AllReduce).with_operator(&op), self.len)
    }

    #[inline(always)]
    pub fn post(&self, mut slot: Slot<'_>) {
        // SAFETY: the promise of `new`, and among so few ranks a slot has this much room.
        unsafe { move_run(slot.address(), self.input, self.len) }
    }

    #[inline(always)]
    pub fn collect(&self, me: Rank, ranks: usize, posts: &Posts<'_>) {
        // Its own post may have gone to another core's cache by now.
        let operand = |rank| if rank == me { self.input } else { posts.address(rank) };
        // SAFETY: the promise of `new`, and every rank has posted as many bytes.
        unsafe {
            match ranks {
                2 => self.kernel.combine(operand(0), operand(1), self.result, self.len),
                _ => fold(&self.kernel, ranks, operand, self.result, self.len),
            }
        }
    }
}

impl Reduce {
    pub(in crate::collective) fn as_run(&self, ranks: usize) -> Option<Run> {
        let len = self.receive.datatype().plain_len(self.receive.count())?;
        let kernel = self.reduction.kernel().filter(|_| matches!(self.share, Share::All))?;
        let (input, result) = (self.input().contiguous()?, self.receive.contiguous()?);
        // SAFETY: a plan's two buffers are alike, and each is one run of `len` bytes.
        unsafe { Run::new([input, result, len], kernel, ranks) }
    }
}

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
            && let Some((input, result)) = input.contiguous().zip(receive.contiguous())
        {
            // SAFETY: each buffer is one run of `len` bytes.
            let tried = unsafe { self.try_all_reduce_run(input, result, len, &kernel) };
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
        // SAFETY: the caller's promise.
        let run = unsafe { Run::new([input, result, len], kernel, board.ranks()) };
        let run = run?;
        self.next_sequence();
        let posts = board.meet(self, &run.call(), |slot| run.post(slot));
        Some(posts.map(|posts| run.collect(self.rank(), board.ranks(), &posts)))
    }

    /// The nonblocking form of [`try_all_reduce_run`](Self::try_all_reduce_run).
    ///
    /// # Safety
    /// The same, until the request has finished.
    #[inline(always)]
    pub unsafe fn try_start_all_reduce_run(
        &self,
        input: usize,
        result: usize,
        len: usize,
        kernel: &Kernel,
    ) -> Option<Request> {
        let lane = self.collective_state().lane.ready()?;
        // SAFETY: the caller's promise.
        let run = unsafe { Run::new([input, result, len], kernel, lane.board()?.ranks()) }?;
        Some(lane.start(run.call(), self.next_sequence(), Work::Run(run)))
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
