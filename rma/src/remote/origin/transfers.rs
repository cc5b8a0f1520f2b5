//! Puts and gets that go by RDMA, in which the target's processor takes no part.
//!
//! A long run starts at once. Short ones collect in the batch as ever, and go by RDMA if they are
//! still few when somebody waits for them. Accumulates never do, so the target's latch covers all.

use std::ops::Range;

use smallvec::SmallVec;
use transom_comm::{Rank, Request};
use transom_datatype::Grid;
use transom_transport::{Direction, Remote, STAGED_BELOW, Span};

use super::{Flush, LONG, OVERHEAD, Origin, Queue, Sent};
use crate::remote::command::{Action, Batch, Code, Command, grids};

/// A run of this length is worth an operation of the network.
const OWN_TRANSFER: usize = 8 << 10;
/// More short runs than this take less time as one message.
const MOST_SHORT_RUNS: usize = 4;

// A source that is not `LONG` must have been read when its put returns.
const _: () = assert!(LONG <= STAGED_BELOW);

impl Origin {
    /// Starts `action` on the `packed` bytes from `remote` on, if it is worth a transfer and can be one.
    pub(super) fn transfer_run(
        &self,
        target: Rank,
        action: Action,
        remote: Remote,
        packed: Range<usize>,
    ) -> bool {
        let (direction, buffer) = match action {
            Action::Put(source) => (Direction::Write, source),
            Action::Get(result) => (Direction::Read, result),
            _ => return false,
        };
        let len = packed.len();
        let Some(address) = buffer.run().filter(|_| len >= OWN_TRANSFER) else {
            return false;
        };
        let local = Span { address: address + packed.start, len };
        let held = self.with_queue(target, |queue, serial| {
            // SAFETY: a result or a long source is lent until the action has completed locally.
            let request = unsafe {
                self.service.transfer(target, direction, local, remote.plus(packed.start))
            }?;
            self.submit(queue, Flush::Local);
            *serial += 1;
            queue.add_transfer(*serial, request, direction, len);
            Some(queue.held)
        });
        held.map(|held| self.wait_for_room(target, held)).is_some()
    }

    /// Starts and empties the open batch, if it is a few puts and gets.
    #[inline]
    pub(super) fn transfer_batch(&self, queue: &mut Queue) {
        if let Some((serial, region)) = queue.open.zip(queue.region)
            && let Some(runs) = runs_of(&queue.batch)
        {
            for (direction, local, offset) in runs {
                // SAFETY: a source is short and so is read now. A result is lent until the batch
                // has completed locally.
                match unsafe {
                    self.service.transfer(queue.target, direction, local, region.plus(offset))
                } {
                    Some(request) => queue.add_transfer(serial, request, direction, local.len),
                    // The peer is gone, which the query will report.
                    None => return,
                }
            }
            (queue.open, queue.batch) = Default::default();
        }
    }
}

/// Each with its offset at the target.
fn runs_of(batch: &Batch) -> Option<SmallVec<[(Direction, Span, usize); MOST_SHORT_RUNS]>> {
    let (mut commands, mut results) = (&batch.query.head[..], batch.query.results.iter());
    let mut runs = SmallVec::new();
    while !commands.is_empty() {
        let command = Command::read(&mut commands).ok()?;
        let (direction, mut address) = match command.code {
            Code::Put => (Direction::Write, command.data.as_ptr().expose_provenance()),
            Code::Get => {
                let (buffer, part) = results.next()?;
                (Direction::Read, buffer.contiguous()? + part.start)
            }
            _ => return None,
        };
        for run in grids(command.pieces).flat_map(Grid::runs) {
            if runs.len() == MOST_SHORT_RUNS {
                return None;
            }
            runs.push((direction, Span { address, len: run.len() }, run.start));
            address += run.len();
        }
    }
    Some(runs).filter(|runs| !runs.is_empty() && batch.query.body.is_none())
}

impl Queue {
    fn add_transfer(&mut self, serial: u64, request: Request, direction: Direction, len: usize) {
        let uses_buffers = direction == Direction::Read || len >= LONG;
        let held = OVERHEAD + if uses_buffers { 0 } else { len };
        if uses_buffers {
            self.last_with_buffers = serial;
        }
        self.sent.push_back(Sent { serial, request, uses_buffers, is_stream: true, held });
        self.held += held;
    }
}
