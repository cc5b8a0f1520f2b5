//! Collective operations (chapter 6 and section 8.6), each one method for every form.

use transom_comm::{self as raw, Plan};
use transom_datatype::{Buffer, Op};

use super::Communicator;
use super::quick::{AllReduce, Barrier};
use crate::buffer::Lease;
use crate::form::{Form, Outcome, Restart, Work};
use crate::op::Operator;
use crate::{Destination, DestinationBlocks, Operand, Result, Root, Source, SourceBlocks};

impl Work for Plan<'_> {
    type Outcome = ();

    #[inline]
    fn run(self) -> Result<()> {
        Plan::run(self)
    }

    fn start(self) -> Result<raw::Request> {
        Ok(Plan::start(self))
    }

    fn keep(self) -> Result<Restart> {
        let persistent = self.persistent();
        Ok(Box::new(move || Ok(persistent.start())))
    }
}

#[inline]
fn operands<D: Destination>(
    send: &mut impl Operand<D::Element>,
    receive: &mut D,
    op: impl Operator<D::Element>,
    lease: Lease,
) -> Result<(Option<Buffer>, Buffer, Op)> {
    let (send, receive) = (send.lend_operand(lease), receive.lend(lease));
    let op = op.into_raw(send.as_ref().unwrap_or(&receive))?;
    Ok((send, receive, op))
}

/// # Collectives
///
/// Every rank calls them, in the same order and the same form. A buffer that matters only at the root
/// may be empty or `None` elsewhere. Floating-point reductions give the same bits on every rank and every run.
///
/// Both buffers have the same type of element.
impl<F> Communicator<F> {
    /// Is done on no rank before all have called it.
    pub fn barrier(&self) -> Outcome<F, ()>
    where
        F: Form<()>,
    {
        let _call = raw::Call::enter("Communicator::barrier");
        self.form.perform((), |(), _| Ok(Barrier(self.raw())))
    }

    /// Copies the root's `buffer` into everybody else's.
    pub fn broadcast<B: Destination>(&self, buffer: B, root: impl Into<Root>) -> Outcome<F, B>
    where
        F: Form<B>,
    {
        let _call = raw::Call::enter("Communicator::broadcast");
        self.form.perform(buffer, |buffer, lease| self.raw().broadcast(buffer.lend(lease), root))
    }

    /// Puts each rank's `send` in its block of the root's `receive`.
    pub fn gather<S: Operand<D::Element>, D: DestinationBlocks>(
        &self,
        send: S,
        receive: D,
        root: impl Into<Root>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::gather");
        self.form.perform((send, receive), |(send, receive), lease| {
            self.raw().gather(send.lend_operand(lease), receive.lend_blocks(lease), root)
        })
    }

    /// Puts each rank's `send` in its block of everybody's `receive`.
    pub fn all_gather<S: Operand<D::Element>, D: DestinationBlocks>(
        &self,
        send: S,
        receive: D,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::all_gather");
        self.form.perform((send, receive), |(send, receive), lease| {
            self.raw().all_gather(send.lend_operand(lease), receive.lend_blocks(lease))
        })
    }

    /// Gives each rank its block of the root's `send`.
    pub fn scatter<S: SourceBlocks, D: Destination<Element = S::Element>>(
        &self,
        send: S,
        receive: D,
        root: impl Into<Root>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::scatter");
        self.form.perform((send, receive), |(send, receive), lease| {
            self.raw().scatter(send.lend_blocks(lease), Some(receive.lend(lease)), root)
        })
    }

    /// The root's call of a [`scatter`](Self::scatter) that leaves its own block where it is.
    pub fn scatter_in_place<S: SourceBlocks>(&self, send: S) -> Outcome<F, S>
    where
        F: Form<S>,
    {
        let _call = raw::Call::enter("Communicator::scatter_in_place");
        self.form.perform(send, |send, lease| {
            self.raw().scatter(send.lend_blocks(lease), None, self.rank())
        })
    }

    /// Puts block `j` of rank `i`'s `send` in block `i` of rank `j`'s `receive`.
    pub fn all_to_all<S: SourceBlocks, D: DestinationBlocks<Element = S::Element>>(
        &self,
        send: S,
        receive: D,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::all_to_all");
        self.form.perform((send, receive), |(send, receive), lease| {
            self.raw().all_to_all(Some(send.lend_blocks(lease)), receive.lend_blocks(lease))
        })
    }

    /// Swaps block `j` of rank `i` with block `i` of rank `j`.
    pub fn all_to_all_in_place<B: DestinationBlocks>(&self, buffer: B) -> Outcome<F, B>
    where
        F: Form<B>,
    {
        let _call = raw::Call::enter("Communicator::all_to_all_in_place");
        self.form
            .perform(buffer, |buffer, lease| self.raw().all_to_all(None, buffer.lend_blocks(lease)))
    }

    /// Combines every rank's `send`, element by element, into the root's `receive`.
    pub fn reduce<S: Operand<D::Element>, D: Destination>(
        &self,
        send: S,
        receive: D,
        op: impl Operator<D::Element>,
        root: impl Into<Root>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::reduce");
        self.form.perform((send, receive), |(send, receive), lease| {
            let (send, receive, op) = operands(send, receive, op, lease)?;
            self.raw().reduce(send, receive, &op, root)
        })
    }

    /// Combines every rank's `send`, element by element, into everybody's `receive`.
    pub fn all_reduce<S: Operand<D::Element>, D: Destination>(
        &self,
        send: S,
        receive: D,
        op: impl Operator<D::Element>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::all_reduce");
        self.form.perform((send, receive), |(send, receive), lease| {
            let (send, receive, op) = operands(send, receive, op, lease)?;
            Ok(AllReduce { comm: self.raw(), send, receive, op })
        })
    }

    /// Combines every rank's `send`, and gives each rank an equal share of the result.
    /// In place, the share goes to the start of `receive`.
    pub fn reduce_scatter_block<S: Operand<D::Element>, D: Destination>(
        &self,
        send: S,
        receive: D,
        op: impl Operator<D::Element>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::reduce_scatter_block");
        self.form.perform((send, receive), |(send, receive), lease| {
            let (send, receive, op) = operands(send, receive, op, lease)?;
            self.raw().reduce_scatter_block(send, receive, &op)
        })
    }

    /// Combines every rank's `send`, and gives rank `i` the next `counts[i]` elements of the result.
    /// In place, they go to the start of `receive`.
    pub fn reduce_scatter<S: Operand<D::Element>, D: Destination>(
        &self,
        send: S,
        receive: D,
        counts: &[usize],
        op: impl Operator<D::Element>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::reduce_scatter");
        self.form.perform((send, receive), |(send, receive), lease| {
            let (send, receive, op) = operands(send, receive, op, lease)?;
            self.raw().reduce_scatter(send, receive, counts, &op)
        })
    }

    /// Gives each rank the reduction over the ranks up to and including itself.
    pub fn scan<S: Operand<D::Element>, D: Destination>(
        &self,
        send: S,
        receive: D,
        op: impl Operator<D::Element>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::scan");
        self.form.perform((send, receive), |(send, receive), lease| {
            let (send, receive, op) = operands(send, receive, op, lease)?;
            self.raw().scan(send, receive, &op)
        })
    }

    /// Gives each rank the reduction over the ranks before it. Rank 0's `receive` stays as it is.
    pub fn exclusive_scan<S: Operand<D::Element>, D: Destination>(
        &self,
        send: S,
        receive: D,
        op: impl Operator<D::Element>,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::exclusive_scan");
        self.form.perform((send, receive), |(send, receive), lease| {
            let (send, receive, op) = operands(send, receive, op, lease)?;
            self.raw().exclusive_scan(send, receive, &op)
        })
    }

    /// Sends `send` to every destination in the topology, and takes a block from every source.
    pub fn neighbor_all_gather<S: Source, D: DestinationBlocks<Element = S::Element>>(
        &self,
        send: S,
        receive: D,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::neighbor_all_gather");
        self.form.perform((send, receive), |(send, receive), lease| {
            self.raw().neighbor_all_gather(send.lend(lease), receive.lend_blocks(lease))
        })
    }

    /// Sends a block to every destination in the topology, and takes one from every source.
    pub fn neighbor_all_to_all<S: SourceBlocks, D: DestinationBlocks<Element = S::Element>>(
        &self,
        send: S,
        receive: D,
    ) -> Outcome<F, (S, D)>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::neighbor_all_to_all");
        self.form.perform((send, receive), |(send, receive), lease| {
            self.raw().neighbor_all_to_all(send.lend_blocks(lease), receive.lend_blocks(lease))
        })
    }
}
