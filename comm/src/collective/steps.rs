//! One collective call, which may take several operations in turn under one sequence number.

use std::borrow::Cow;

use super::fingerprint::Purpose;
use super::link::Link;
use super::operation::{Algorithm, Call, Posted};
use super::posts::Slot;
use crate::{Communicator, Result, block_on};

#[derive(Clone)]
pub(crate) struct Steps<'c> {
    comm: Cow<'c, Communicator>,
    sequence: u32,
    purpose: Purpose,
    blocks: bool,
}

impl<'c> Steps<'c> {
    /// Takes the communicator's next sequence number for a call that blocks on every rank.
    /// Its futures are ready when first polled.
    #[inline]
    pub fn blocking(comm: &'c Communicator, purpose: Purpose) -> Self {
        Steps { comm: Cow::Borrowed(comm), sequence: comm.next_sequence(), purpose, blocks: true }
    }

    /// The same call in its nonblocking form.
    pub fn nonblocking(self) -> Steps<'static> {
        let Steps { comm, sequence, purpose, .. } = self;
        Steps { comm: Cow::Owned(comm.into_owned()), sequence, purpose, blocks: false }
    }

    #[inline]
    pub fn comm(&self) -> &Communicator {
        &self.comm
    }

    pub(super) fn sequence(&self) -> u32 {
        self.sequence
    }

    /// Performs `operation` in this call's form.
    pub(super) async fn perform(&self, operation: &impl Algorithm) -> Result<()> {
        if self.blocks {
            return self.run(operation);
        }
        self.exchange(operation, self.describe(operation), true).await
    }

    #[inline]
    pub(super) fn describe(&self, operation: &impl Algorithm) -> Call {
        let mut call = operation.describe(&self.comm);
        call.fingerprint = call.fingerprint.with_purpose(self.purpose);
        call
    }

    /// Performs `operation`, on the board as far as that goes.
    #[inline]
    pub(super) fn run(&self, operation: &impl Algorithm) -> Result<()> {
        let call = self.describe(operation);
        let comm = self.comm();
        let board = if call.may_meet() { self.board()? } else { None };
        if let Some(board) = board {
            let fits = call.fits(board.capacity());
            let has_lists = matches!(call.posted, Posted::Lists(_));
            let fill = |slot: Slot<'_>| {
                if fits || has_lists {
                    operation.post(comm, slot)
                }
            };
            let posts = board.meet(comm, &call, fill)?;
            if fits || (has_lists && posts.are_lists_whole()) {
                return operation.collect(comm, call.fingerprint, &posts);
            }
        }
        self.run_by_messages(operation, call, board.is_none())
    }

    #[inline(never)]
    fn run_by_messages(&self, operation: &impl Algorithm, call: Call, greets: bool) -> Result<()> {
        block_on(self.exchange(operation, call, greets))
    }

    pub(super) async fn exchange(
        &self,
        operation: &impl Algorithm,
        call: Call,
        greets: bool,
    ) -> Result<()> {
        let (comm, greets) = (self.comm(), greets && call.may_meet());
        comm.damage().map_or(Ok(()), Err)?;
        let mut link = Link::new(comm, self.sequence, call.fingerprint, call.fault);
        if greets && !comm.is_inter() {
            link.greet(|rank| !operation.begins_with_next(comm, rank));
        }
        operation.exchange(&mut link).await?;
        link.finish().await
    }

    /// The same call, for the library's own use of it and never on the board.
    pub(super) fn aside(&self) -> Steps<'static> {
        Steps { purpose: Purpose::Library(crate::Errand::Unnamed), ..self.clone() }.nonblocking()
    }

    /// The same for what runs at the same time, on a `twin` of the communicator. It has the number
    /// of a call that lies a billion away.
    pub(super) fn beside(&self, twin: Communicator) -> Steps<'static> {
        let (comm, sequence) = (Cow::Owned(twin), self.sequence ^ 1 << 30);
        Steps { comm, sequence, purpose: Purpose::Library(crate::Errand::Unnamed), blocks: false }
    }
}
