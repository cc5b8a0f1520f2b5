//! The books of each target: its open batch, and those that have left.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Instant;

use transom_comm::{Error, Process, Rank, Request, Result, host};
use transom_transport::Remote;

use super::Flush;
use crate::remote::command::Batch;
use crate::route::{Address, Route};

/// This many targets keep their queue, with its allocations, while nothing is under way.
pub(super) const KEPT_QUEUES: usize = 8;

pub(super) struct Sent {
    pub serial: u64,
    /// For its answer, or else for its leaving.
    pub request: Request,
    pub uses_buffers: bool,
    /// Later queries may overtake it.
    pub is_stream: bool,
    pub held: usize,
}

pub(super) struct Queue {
    pub target: Rank,
    pub process: Process,
    pub is_near: bool,
    /// The size to which a batch may grow.
    pub limit: usize,
    pub batch: Batch,
    /// The batch's serial number, while it is open.
    pub open: Option<u64>,
    /// Where the part starts in the target, unless something in the open batch cannot be copied.
    pub base: Option<Address>,
    /// The same for its region, unless something cannot go by RDMA.
    pub region: Option<Remote>,
    pub sent: VecDeque<Sent>,
    pub held: usize,
    /// What has been sent since the last batch that asked for an answer.
    pub unconfirmed: usize,
    /// The serial number of the last batch that uses the program's buffers.
    pub last_with_buffers: u64,
    pub last_copy: Option<Instant>,
    /// The first since the last completing call.
    pub error: Option<Error>,
}

#[derive(Default)]
pub(super) struct Queues {
    pub by_target: BTreeMap<Rank, Box<Queue>>,
    /// Counts the batches that have been opened.
    pub serial: u64,
}

pub(super) fn ranks(target: Option<Rank>) -> RangeInclusive<Rank> {
    target.map_or(0..=Rank::MAX, |rank| rank..=rank)
}

impl Sent {
    #[inline]
    fn holds_up(&self, flush: Flush) -> bool {
        (self.uses_buffers || flush == Flush::Remote) && !self.request.is_complete()
    }
}

impl Queues {
    /// Visits the queue of `target`, or all, with the count of batches.
    #[inline(always)]
    pub fn for_each(&mut self, target: Option<Rank>, mut visit: impl FnMut(&mut Queue, &mut u64)) {
        let Queues { by_target, serial } = self;
        match target {
            Some(target) => by_target.get_mut(&target).into_iter().for_each(|it| visit(it, serial)),
            None => by_target.values_mut().for_each(|queue| visit(queue, serial)),
        }
    }

    /// Whether the batches up to `serial` have, for all of `left`, which loses the ranks that are done.
    #[inline]
    pub fn have_completed(
        &mut self,
        left: &mut RangeInclusive<Rank>,
        serial: u64,
        flush: Flush,
    ) -> bool {
        if left.start() == left.end() {
            return self
                .by_target
                .get_mut(left.start())
                .is_none_or(|it| it.has_completed(serial, flush));
        }
        let mut queues = self.by_target.range_mut(left.clone());
        let late =
            queues.find_map(|(&rank, it)| (!it.has_completed(serial, flush)).then_some(rank));
        late.inspect(|&rank| *left = rank..=*left.end()).is_none()
    }

    /// Gives the first error of `target`, or of any.
    #[inline]
    pub fn settle(&mut self, target: Option<Rank>) -> Result<()> {
        let mut error = None;
        self.for_each(target, |queue, _| {
            queue.collect();
            error = error.take().or_else(|| queue.error.take());
        });
        if self.by_target.len() > KEPT_QUEUES {
            self.by_target.extract_if(ranks(target), |_, queue| queue.is_settled()).for_each(drop);
        }
        error.map_or(Ok(()), Err)
    }
}

impl Queue {
    pub fn new(target: Rank, process: Process, limit: usize) -> Queue {
        Queue {
            target,
            process,
            is_near: host().capabilities(process).shares_memory,
            limit,
            batch: Batch::default(),
            open: None,
            base: None,
            region: None,
            sent: VecDeque::new(),
            held: 0,
            unconfirmed: 0,
            last_with_buffers: 0,
            last_copy: None,
            error: None,
        }
    }

    /// The open batch, for a command that may take `route`.
    #[inline]
    pub fn batch_for(&mut self, serial: &mut u64, route: Route, uses_buffers: bool) -> &mut Batch {
        let base = if let Route::Copied { base } = route { Some(base) } else { None };
        self.base = base.filter(|_| self.open.is_none() || self.base.is_some());
        let region = if let Route::Registered(region) = route { Some(region) } else { None };
        self.region = region.filter(|_| self.open.is_none() || self.region.is_some());
        let open = *self.open.get_or_insert_with(|| {
            *serial += 1;
            *serial
        });
        if uses_buffers {
            self.last_with_buffers = open;
        }
        &mut self.batch
    }

    /// Takes in the answers that have come.
    #[inline(always)]
    pub fn collect(&mut self) -> &Queue {
        while let Some(sent) = self.sent.front().filter(|it| it.request.is_complete()) {
            if sent.request.success().is_none() {
                self.error = self.error.take().or(sent.request.result().and_then(Result::err));
            }
            self.held -= sent.held;
            self.sent.pop_front();
        }
        self
    }

    /// Whether the batches up to `serial` have got as far as `flush`.
    #[inline]
    pub fn has_completed(&mut self, serial: u64, flush: Flush) -> bool {
        let mut earlier = self.collect().sent.iter().take_while(|it| it.serial <= serial);
        !earlier.any(|it| it.holds_up(flush))
    }

    fn is_settled(&self) -> bool {
        self.open.is_none() && self.sent.is_empty() && self.unconfirmed == 0 && self.error.is_none()
    }
}
