//! What an origin has issued to each target and not yet seen complete.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex};

use transom_comm::{Communicator, Error, Query, Rank, Request, Result, Service, wait_until};
use transom_datatype::Datatype;
use transom_transport::locked;

use super::command::{Action, Batch, Command, Order, SyncOp};
use super::run::{Memory, PeerMemory, run};
use crate::control::ControlBlock;
use crate::route::{self, Address, Route};

/// From this length on, an operation's data is not copied into its batches.
pub(crate) const LONG: usize = 64 << 10;
const LONGEST_STREAM: usize = 1 << 30;
/// Bounds the memory that one target's unanswered batches take, here and there.
const MOST_HELD: usize = 2 << 20;
/// What a batch takes besides its bytes.
const OVERHEAD: usize = 256;

/// How far operations must have got.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flush {
    /// The origin's buffers are free, and hold their results.
    Local,
    /// They are done at the target too.
    Remote,
}

struct Sent {
    serial: u64,
    answer: Request,
    uses_buffers: bool,
    is_stream: bool,
    held: usize,
}

#[derive(Default)]
struct Queue {
    /// With its serial number.
    open: Option<(u64, Batch)>,
    /// Where the part starts in the target, unless something in the open batch cannot be copied.
    base: Option<Address>,
    sent: VecDeque<Sent>,
    held: usize,
    /// The serial number of the last batch that uses the program's buffers.
    last_with_buffers: u64,
    /// The first since the last completing call.
    error: Option<Error>,
}

#[derive(Default)]
struct Queues {
    by_target: BTreeMap<Rank, Queue>,
    /// Counts the batches that have been opened.
    serial: u64,
}

pub(crate) struct Origin {
    communicator: Communicator,
    service: Service,
    control: Arc<ControlBlock>,
    /// Never held while waiting.
    queues: Mutex<Queues>,
}

impl Origin {
    pub fn new(communicator: &Communicator, control: Arc<ControlBlock>) -> Origin {
        let (service, queues) = (Service::of(communicator), Mutex::default());
        Origin { communicator: communicator.clone(), service, control, queues }
    }

    /// Issues `action` on the `packed` part of the items of `datatype` at `offset`, which the caller
    /// has checked. A [`LONG`] source is in use until the action has completed locally.
    pub fn issue(
        &self,
        target: Rank,
        route: Route,
        action: Action,
        offset: usize,
        datatype: &Datatype,
        packed: Range<usize>,
    ) {
        let is_long = packed.len() >= LONG;
        if let Action::Get(result) = action
            && is_long
            && datatype.layout().is_dense()
        {
            let first = offset.wrapping_add_signed(datatype.true_lower_bound());
            self.with_queue(target, |queue, serial| {
                for start in packed.clone().step_by(LONGEST_STREAM) {
                    self.submit(target, queue);
                    let part = (result.clone(), start..packed.end.min(start + LONGEST_STREAM));
                    queue.batch(serial, Route::Served).add_stream(first + start, part);
                    self.submit(target, queue);
                    queue.sent.back_mut().expect("a served batch").is_stream = true;
                }
            });
            return;
        }
        let (limit, borrows) =
            (self.service.longest_query(target), is_long && action.source().is_some());
        let cursor = datatype.layout().cursor_at(packed.start);
        let mut order = Order { action, offset, cursor, left: packed };
        while !order.left.is_empty() {
            let has_room = self.with_queue(target, |queue, serial| {
                let batch = queue.batch(serial, if is_long { Route::Served } else { route });
                batch.add(&mut order, limit, borrows);
                let is_full = batch.is_full(limit);
                if borrows || action.result().is_some() {
                    queue.last_with_buffers = *serial;
                }
                if is_full {
                    self.submit(target, queue);
                }
                queue.held <= MOST_HELD
            });
            if !has_room {
                wait_until(|| {
                    self.with_queue(target, |queue, _| queue.collect().held <= MOST_HELD / 2)
                });
            }
        }
    }

    /// Has `target` do `op` after all that has been issued to it. The next completing call covers it.
    pub fn tell(&self, target: Rank, op: SyncOp) {
        // What a stream reads must not change before it has left.
        let has_stream =
            |queue: &mut Queue, _: &mut u64| queue.collect().sent.iter().any(|sent| sent.is_stream);
        wait_until(|| !self.with_queue(target, has_stream));
        self.with_queue(target, |queue, serial| {
            queue.batch(serial, Route::Served).add_sync(op);
            self.submit(target, queue);
        });
    }

    /// Asks `target` for a lock. Other operations do not wait for the answer.
    pub fn ask(&self, target: Rank, op: SyncOp) -> Request {
        let mut batch = Batch::default();
        batch.add_sync(op);
        self.service.ask(target, batch.query)
    }

    /// Completes what has been issued to `target`, or to all, and gives its first error.
    pub fn complete(&self, target: Option<Rank>, flush: Flush) -> Result<()> {
        let targets = target.map_or(0..=Rank::MAX, |rank| rank..=rank);
        let serial = {
            let queues = &mut *locked(&self.queues);
            queues
                .by_target
                .range_mut(targets.clone())
                .for_each(|(&rank, queue)| self.submit(rank, queue));
            queues.serial
        };
        let mut outcome = None;
        wait_until(|| {
            outcome = self.poll(targets.clone(), serial, flush);
            outcome.is_some()
        });
        outcome.expect("the wait ends with an outcome")
    }

    /// A request for the local completion of what has been issued to `target`. Its batch goes on
    /// collecting until somebody looks at the request.
    pub fn request(self: &Arc<Self>, target: Rank) -> Option<Request> {
        let last = locked(&self.queues).by_target.get(&target)?.last_with_buffers;
        let serial = Some(last).filter(|&it| it > 0)?;
        let origin = self.clone();
        Some(Request::polled(move || {
            Some(origin.poll(target..=target, serial, Flush::Local)?.map(|()| Default::default()))
        }))
    }

    /// The outcome of the batches up to `serial`, once they have got far enough.
    fn poll(&self, targets: RangeInclusive<Rank>, serial: u64, flush: Flush) -> Option<Result<()>> {
        let queues = &mut locked(&self.queues).by_target;
        let mut is_done = true;
        for (&target, queue) in queues.range_mut(targets.clone()) {
            if queue.open.as_ref().is_some_and(|&(open, _)| open <= serial) {
                self.submit(target, queue);
            }
            let mut earlier = queue.collect().sent.iter().take_while(|sent| sent.serial <= serial);
            is_done &= !earlier.any(|sent| sent.uses_buffers || flush == Flush::Remote);
        }
        is_done.then(|| {
            let error = queues.range_mut(targets.clone()).find_map(|(_, queue)| queue.error.take());
            queues.extract_if(targets, |_, queue| queue.is_settled()).for_each(drop);
            error.map_or(Ok(()), Err)
        })
    }

    fn with_queue<T>(&self, target: Rank, action: impl FnOnce(&mut Queue, &mut u64) -> T) -> T {
        let Queues { by_target, serial } = &mut *locked(&self.queues);
        action(by_target.entry(target).or_default(), serial)
    }

    /// Starts the open batch, if there is one.
    fn submit(&self, target: Rank, queue: &mut Queue) {
        let Some((serial, Batch { query, size, work })) = queue.open.take() else { return };
        let process = self.communicator.group().process(target);
        // Accumulates must not overtake those that the target has yet to run.
        let is_first = queue.collect().sent.is_empty();
        if let Some(base) = queue.base.filter(|_| is_first && route::copies_batch(process, work)) {
            let copied = self.copy(target, PeerMemory::new(process, base), query);
            queue.error = queue.error.take().or(copied.err());
            return;
        }
        let uses_buffers = query.body.is_some() || !query.results.is_empty();
        let held = OVERHEAD + if query.results.is_empty() { query.head.len() } else { size };
        if uses_buffers {
            queue.last_with_buffers = serial;
        }
        let answer = self.service.ask(target, query);
        queue.sent.push_back(Sent { serial, answer, uses_buffers, is_stream: false, held });
        queue.held += held;
    }

    fn copy(&self, target: Rank, mut memory: PeerMemory, query: Query) -> Result<()> {
        let mut results =
            Vec::with_capacity(query.results.iter().map(|(_, part)| part.len()).sum());
        let (mut commands, latch) = (&query.head[..], &self.control.header(target).accumulating);
        while !commands.is_empty() {
            // SAFETY: `issue`'s caller has checked the pieces against a window that cannot be freed
            // before they have run. The results have all their room, and the query outlasts the loop.
            unsafe { run(&Command::read(&mut commands)?, &mut memory, latch, &mut results) }?;
        }
        memory.settle()?;
        let mut results = &results[..];
        for (buffer, part) in query.results {
            buffer.unpack(
                part.start,
                results.split_off(..part.len()).expect("a result for each part"),
            );
        }
        Ok(())
    }
}

impl Queue {
    /// The open batch, for a command that may take `route`.
    fn batch(&mut self, serial: &mut u64, route: Route) -> &mut Batch {
        let base = if let Route::Copied { base } = route { Some(base) } else { None };
        self.base = base.filter(|_| self.open.is_none() || self.base.is_some());
        let open = || {
            *serial += 1;
            (*serial, Batch::default())
        };
        &mut self.open.get_or_insert_with(open).1
    }

    /// Takes in the answers that have come.
    fn collect(&mut self) -> &Queue {
        while let Some(result) = self.sent.front().and_then(|sent| sent.answer.result()) {
            self.held -= self.sent.pop_front().map_or(0, |sent| sent.held);
            self.error = self.error.take().or(result.err());
        }
        self
    }

    fn is_settled(&self) -> bool {
        self.open.is_none() && self.sent.is_empty() && self.error.is_none()
    }
}
