//! One collective call, which may take several operations in turn under one sequence number.

use std::borrow::Cow;

use super::fingerprint::Purpose;
use super::link::Link;
use super::operation::{Algorithm, Call};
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
    fn describe(&self, operation: &impl Algorithm) -> Call {
        let mut call = operation.describe(&self.comm);
        call.fingerprint = call.fingerprint.with_purpose(self.purpose);
        call
    }

    /// Performs `operation`, on the board as far as that goes.
    #[inline]
    pub(super) fn run(&self, operation: &impl Algorithm) -> Result<()> {
        let call = self.describe(operation);
        let comm = self.comm();
        // Neighbourhood collectives exist so that distant ranks need not wait for each other.
        let may_meet = !call.fingerprint.kind().is_neighborly();
        let board = if may_meet { comm.collective_state().board.get(self)? } else { None };
        if let Some(board) = board {
            let fits = call.posted_bytes.is_some_and(|bytes| bytes <= board.capacity());
            let post = if fits { operation.post(comm) } else { None };
            let fill = |address| {
                let Some(data) = post.as_deref() else { return };
                let (start, len) = (
                    std::ptr::with_exposed_provenance_mut(address),
                    data.len().min(board.capacity()),
                );
                // SAFETY: a post has room for the board's capacity, and nobody reads it before its stamp.
                board
                    .store_choice
                    .pack(data, 0, unsafe { std::slice::from_raw_parts_mut(start, len) });
            };
            let posts = board.meet(comm, &call, fill)?;
            if fits {
                return operation.collect(comm, &posts);
            }
        }
        self.run_by_messages(operation, call, board.is_none())
    }

    #[inline(never)]
    fn run_by_messages(&self, operation: &impl Algorithm, call: Call, greets: bool) -> Result<()> {
        block_on(self.exchange(operation, call, greets))
    }

    async fn exchange(&self, operation: &impl Algorithm, call: Call, greets: bool) -> Result<()> {
        let mut link = Link::new(&self.comm, self.sequence, call.fingerprint, call.fault);
        if greets && !self.comm.is_inter() && !call.fingerprint.kind().is_neighborly() {
            link.greet();
        }
        operation.exchange(&mut link).await?;
        link.finish().await
    }

    /// The same call, for the library's own use of it and never on the board.
    pub(super) fn aside(&self) -> Steps<'static> {
        Steps { purpose: Purpose::Library, ..self.clone() }.nonblocking()
    }
}
