//! What an origin has issued to each target and not yet seen complete.
//!
//! Between hosts an answer costs as much as the query, so a batch asks for one only if it has
//! results, if somebody waits for its effect, or if much has gone unconfirmed.

mod queue;
mod transfers;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Communicator, Query, Rank, Request, Result, Service};
use transom_comm::{advance, host, wait_until};
use transom_datatype::Datatype;
use transom_transport::{Lock, ONE_LINE, Span};

use self::queue::{KEPT_QUEUES, Queue, Queues, Sent, ranks};
use super::command::{
    Action, Batch, Command, Description, Order, SyncOp, copy_by_target, counter_in, describe,
    notifying,
};
use super::run::{Memory, PeerMemory, run};
use crate::control::ControlBlock;
use crate::peers::Part;
use crate::route::{self, Address, Route};

/// From this length on, an operation's data is not copied into its batches.
pub(crate) const LONG: usize = 64 << 10;
/// The same for a put of one run to a target that is waiting, if the program leaves its buffers
/// alone. Strided faces go faster several to a batch; see `bench/run own_memory`.
const WORTH_BORROWING: usize = 4 << 10;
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

pub(crate) struct Origin {
    communicator: Communicator,
    service: Service,
    control: Arc<ControlBlock>,
    /// Whether the source of any put is in use until that has completed locally.
    pub may_borrow: AtomicBool,
    /// Never held for longer than a target that polls takes to answer.
    queues: Lock<Queues>,
}

impl Origin {
    pub fn new(communicator: &Communicator, control: Arc<ControlBlock>) -> Origin {
        let (service, queues) = (Service::of(communicator), Lock::default());
        Origin {
            communicator: communicator.clone(),
            service,
            control,
            may_borrow: false.into(),
            queues,
        }
    }

    /// Issues `action` on the `packed` part of the items of `datatype` at `offset`, which the caller
    /// has checked. A [`LONG`] source is in use until the action has completed locally.
    #[inline]
    pub fn issue(
        &self,
        target: Rank,
        route: Route,
        action: Action,
        offset: usize,
        datatype: &Datatype,
        packed: Range<usize>,
    ) {
        let first = offset.wrapping_add_signed(datatype.true_lower_bound());
        let is_run = datatype.layout().is_dense();
        if let Route::Registered(region) = route
            && is_run
            && self.transfer_run(target, action, region.plus(first), packed.clone())
        {
            return;
        }
        let borrows = packed.len() >= WORTH_BORROWING && self.borrows(target, action, packed.len());
        if is_run && !borrows && self.issue_run(target, route, action, first, packed.clone()) {
            return;
        }
        match action {
            Action::Get(result) if is_run && packed.len() >= LONG => {
                for start in packed.clone().step_by(LONGEST_STREAM) {
                    let part = (result.clone(), start..packed.end.min(start + LONGEST_STREAM));
                    self.with_queue(target, |queue, serial| {
                        self.submit(queue, Flush::Local);
                        queue
                            .batch_for(serial, Route::Served, true)
                            .add_stream(first + start, part);
                        self.submit(queue, Flush::Local);
                        queue.sent.back_mut().expect("a served batch").is_stream = true;
                    });
                }
            }
            _ => {
                let cursor = datatype.layout().cursor_at(packed.start);
                let order = Order { action, offset, cursor, left: packed };
                self.issue_in_batches(target, route, order, borrows)
            }
        }
    }

    /// The same for items that are one run from `first` on, if the open batch has room for them.
    #[inline(always)]
    pub fn issue_run(
        &self,
        target: Rank,
        route: Route,
        action: Action,
        first: usize,
        packed: Range<usize>,
    ) -> bool {
        self.with_queue(target, |queue, serial| {
            let fits = queue.batch.has_room_for(packed.len(), queue.limit.min(LONG));
            if fits {
                let batch = queue.batch_for(serial, route, action.result().is_some());
                batch.add_run(action, first.wrapping_add(packed.start), packed);
            }
            fits
        })
    }

    /// Whether the source of `action` is read only as its batches leave, which saves a copy.
    #[inline(never)]
    fn borrows(&self, target: Rank, action: Action, len: usize) -> bool {
        let process = self.communicator.group().process(target);
        let is_waiting =
            || host().capabilities(process).shares_memory && host().is_waiting(process);
        match action {
            _ if len >= LONG => action.source().is_some(),
            Action::Put(source) => {
                self.may_borrow.load(Relaxed) && source.contiguous().is_some() && is_waiting()
            }
            _ => false,
        }
    }

    /// The last batch stays open, so that a flush or a notification can ride with it.
    #[inline(never)]
    fn issue_in_batches(&self, target: Rank, route: Route, mut order: Order, borrows: bool) {
        let route = if borrows || order.left.len() >= LONG { Route::Served } else { route };
        // In an exchange each end serves the other between its own batches. That keeps the data in
        // the caches, and neither has to wake the other's service thread.
        let serves = order.left.len() >= LONG && self.with_queue(target, |queue, _| queue.is_near);
        host().set_polling(true);
        let uses_buffers = borrows || order.action.result().is_some();
        while !order.left.is_empty() {
            let held = self.with_queue(target, |queue, serial| {
                let limit = queue.limit;
                if queue.batch.is_full(limit) {
                    self.submit(queue, Flush::Local);
                }
                queue.batch_for(serial, route, uses_buffers).add(&mut order, limit, borrows);
                queue.held
            });
            self.wait_for_room(target, held);
            if serves {
                host().set_polling(true);
                advance();
            }
        }
        host().set_polling(false);
    }

    fn wait_for_room(&self, target: Rank, held: usize) {
        if held > MOST_HELD {
            let has_room = |queue: &mut Queue, _: &mut u64| queue.collect().held <= MOST_HELD / 2;
            wait_until(|| self.with_queue(target, has_room));
        }
    }

    /// Starts to have `target` do a put or a get on one run by single copy, apart from its queue.
    pub fn delegate(&self, target: Rank, action: Action, offset: usize, local: Span) -> Request {
        self.service.ask(target, &mut copy_by_target(action, offset, local))
    }

    /// Has `target` do `op` after all that has been issued to it. The next completing call covers it.
    pub fn tell(&self, target: Rank, op: SyncOp) {
        self.wait_for_streams(target);
        self.with_queue(target, |queue, serial| {
            if queue.batch.is_full(queue.limit) {
                self.submit(queue, Flush::Local);
            }
            queue.batch_for(serial, Route::Served, false).add_sync(op);
            self.submit(queue, Flush::Remote);
        });
    }

    /// Has the counter `index` of `target` go up after all that has been issued to it. Says whether
    /// it will: otherwise that is done, and the counter within the caller's reach.
    pub fn notify(&self, target: Rank, index: usize) -> bool {
        self.wait_for_streams(target);
        let (is_sent, held) = self.with_queue(target, |queue, serial| {
            let is_sent =
                !queue.is_near || queue.open.is_some() || !queue.collect().sent.is_empty();
            if is_sent {
                if queue.open.is_none() {
                    queue.batch_for(serial, Route::Served, false);
                }
                queue.batch.query.tag = notifying(index);
                self.submit(queue, Flush::Local);
            }
            (is_sent, queue.held)
        });
        self.wait_for_room(target, held);
        is_sent
    }

    /// What a stream reads must not change before it has left, and a transfer has no order at all.
    fn wait_for_streams(&self, target: Rank) {
        let has_stream =
            |queue: &mut Queue, _: &mut u64| queue.collect().sent.iter().any(|sent| sent.is_stream);
        wait_until(|| !self.with_queue(target, has_stream));
    }

    pub fn ask_for_part(&self, target: Rank) -> Result<Part> {
        let Description { len, unit, is_registered, remote } =
            self.service.ask_value(target, &describe())?;
        // A rank of another job is reached by sockets.
        let has_rdma = host().capabilities(self.communicator.group().process(target)).has_rdma;
        let route =
            if has_rdma && is_registered != 0 { Route::Registered(remote) } else { Route::Served };
        Ok(Part { len, unit, route })
    }

    /// Asks `target` for a lock. Other operations do not wait for the answer.
    pub fn ask(&self, target: Rank, op: SyncOp) -> Request {
        let mut batch = Batch::default();
        batch.add_sync(op);
        self.service.ask(target, &mut batch.query)
    }

    /// Completes what has been issued to `target`, or to all, and gives its first error.
    pub fn complete(&self, target: Option<Rank>, flush: Flush) -> Result<()> {
        let (mut queues, mut is_done) = (self.queues.lock(), true);
        queues.for_each(target, |queue, serial| {
            if flush == Flush::Remote && queue.unconfirmed > 0 {
                queue.batch_for(serial, Route::Served, false);
            }
            if queue.is_near && target.is_some() && self.exchange(queue) {
                return;
            }
            self.transfer_batch(queue);
            self.submit(queue, flush);
            is_done &= queue.collect().sent.is_empty() && queue.error.is_none();
        });
        if is_done && queues.by_target.len() <= KEPT_QUEUES {
            return Ok(());
        }
        let (serial, mut left) = (queues.serial, ranks(target));
        if !queues.have_completed(&mut left, serial, flush) {
            drop(queues);
            wait_until(|| self.queues.lock().have_completed(&mut left, serial, flush));
            queues = self.queues.lock();
        }
        queues.settle(target)
    }

    /// A request for the local completion of what has been issued to `target`. Its batch goes on
    /// collecting until somebody looks at the request.
    pub fn request(self: &Arc<Self>, target: Rank) -> Option<Request> {
        let last = self.queues.lock().by_target.get(&target)?.last_with_buffers;
        let serial = Some(last).filter(|&it| it > 0)?;
        let origin = self.clone();
        Some(Request::polled(move || {
            let (mut queues, mut is_done) = (origin.queues.lock(), true);
            queues.for_each(Some(target), |queue, _| {
                if queue.open.is_some_and(|open| open <= serial) {
                    origin.transfer_batch(queue);
                    origin.submit(queue, Flush::Local);
                }
                is_done = queue.has_completed(serial, Flush::Local);
            });
            is_done.then(|| queues.settle(Some(target)).map(|()| Default::default()))
        }))
    }

    #[inline(always)]
    fn with_queue<T>(&self, target: Rank, action: impl FnOnce(&mut Queue, &mut u64) -> T) -> T {
        let Queues { by_target, serial } = &mut *self.queues.lock();
        action(by_target.entry(target).or_insert_with(|| self.new_queue(target)), serial)
    }

    #[cold]
    fn new_queue(&self, target: Rank) -> Box<Queue> {
        let process = self.communicator.group().process(target);
        Queue::new(target, process, self.service.longest_query(target)).into()
    }

    /// Starts an open batch of one line that a target is polling for, and says whether it is done.
    #[inline(always)]
    fn exchange(&self, queue: &mut Queue) -> bool {
        let query = &mut queue.batch.query;
        let is_alone =
            query.head.len() <= ONE_LINE && query.body.is_none() && queue.sent.is_empty();
        let is_ready = !host().is_oversubscribed() && host().is_polling(queue.process);
        let Some(serial) = queue.open.take_if(|_| is_alone && is_ready) else { return false };
        let uses_buffers = !query.results.is_empty();
        query.is_awaited = true;
        let request = self.service.ask(queue.target, query);
        (query.is_awaited, queue.batch.size, queue.batch.work) = (false, 0, 0);
        if request.success().is_some() {
            return queue.error.is_none();
        }
        queue.sent.push_back(Sent { serial, request, uses_buffers, is_stream: false, held: 0 });
        false
    }

    /// Starts the open batch, if there is one, so that it can be waited for as far as `flush`.
    fn submit(&self, queue: &mut Queue, flush: Flush) {
        let Some(serial) = queue.open.take() else { return };
        let (size, work) = (queue.batch.size, queue.batch.work);
        (queue.batch.size, queue.batch.work) = (0, 0);
        // Accumulates must not overtake those that the target has yet to run.
        let is_first = queue.collect().sent.is_empty();
        if let Some(base) = queue.base
            && is_first
            && route::copies_batch(queue.process, work)
        {
            let copied = self.copy(queue, base);
            queue.error = queue.error.take().or(copied.err());
            return;
        }
        let query = &mut queue.batch.query;
        let has_results = !query.results.is_empty();
        let uses_buffers = has_results || query.body.is_some();
        queue.unconfirmed += OVERHEAD + if has_results { size } else { query.head.len() };
        let needs_answer = queue.is_near
            || has_results
            || flush == Flush::Remote
            || queue.unconfirmed > MOST_HELD / 4;
        let (request, held) = match needs_answer {
            true => (self.service.ask(queue.target, query), std::mem::take(&mut queue.unconfirmed)),
            false => (self.service.tell(queue.target, query), 0),
        };
        queue.sent.push_back(Sent { serial, request, uses_buffers, is_stream: false, held });
        queue.held += held;
    }

    #[inline(never)]
    fn copy(&self, queue: &mut Queue, base: Address) -> Result<()> {
        route::rouse(queue.process, &mut queue.last_copy);
        let Query { tag, mut head, results: parts, .. } = std::mem::take(&mut queue.batch.query);
        let mut memory = PeerMemory::new(queue.process, base);
        let mut results = Vec::with_capacity(parts.iter().map(|(_, part)| part.len()).sum());
        let (mut commands, latch) = (&head[..], &self.control.header(queue.target).accumulating);
        while !commands.is_empty() {
            // SAFETY: `issue`'s caller has checked the pieces against a window that cannot be freed
            // before they have run. The results have all their room, and the query outlasts the loop.
            unsafe { run(&Command::read(&mut commands)?, &mut memory, latch, &mut results) }?;
        }
        memory.settle()?;
        head.clear();
        queue.batch.query.head = head;
        let mut results = &results[..];
        for (buffer, part) in parts {
            let result = results.split_off(..part.len()).expect("a result for each part");
            buffer.unpack(part.start, result);
        }
        counter_in(tag).map_or(Ok(()), |index| self.control.count(queue.target, index))
    }
}
