//! Nonblocking collectives on a [board](super::board) of their own, in the order of their starts.
//!
//! A start posts, and whoever looks at a request collects. A task is needed only to set the board
//! up, for calls that find too many turns open, and for `v` forms, whose turn may show that another
//! rank needs messages. A call whose data does not fit goes by messages at once, but still takes
//! its turn, so that a rank in a smaller one sees that.
//!
//! Cost: that of the blocking call, and a lock. A request is a number, and allocates nothing.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use transom_transport::Lock;

use super::board::{self, Board, OPEN_TURNS};
use super::link::Link;
use super::operation::{Algorithm, Call, Posted};
use super::plan::Prepared;
use super::reduce::Run;
use super::steps::Steps;
use crate::completion::{BLANK, Operation, Outcome};
use crate::request::{spawn_detached, spawn_later};
use crate::{Communicator, Error, Rank, Request, Result, Status, blocked, host, spawn, until};

/// What a call does in its turn.
pub(super) enum Work {
    /// Nothing, since it goes by messages.
    Elsewhere,
    /// It only meets. This and the next need the board to be there.
    Barrier,
    Run(Run),
    Any(Arc<Prepared>),
    /// Its lists have not all fitted. Later calls finish after these messages.
    Exchange(Request),
}

struct Entry {
    call: Call,
    sequence: u32,
    work: Work,
}

impl Entry {
    #[inline(always)]
    fn has_lists(&self) -> bool {
        matches!((&self.work, self.call.posted), (Work::Any(_), Posted::Lists(_)))
    }

    #[inline(always)]
    fn needs_messages(&self, board: &Board, turn: u64, me: Rank) -> bool {
        self.has_lists()
            && board.verdict(turn, me, &self.call).is_ok_and(|it| !it.are_lists_whole())
    }
}

#[derive(Default)]
struct Queue {
    /// The unfinished calls, the oldest first.
    entries: VecDeque<Entry>,
    /// How many of them have been posted.
    posted: usize,
    /// How many are `v` forms that have yet to be collected.
    lists: usize,
    has_task: bool,
}

/// A call that has failed, and any later ones.
struct Failure {
    ticket: u32,
    outcome: Outcome,
    next: OnceLock<Box<Failure>>,
}

pub(crate) struct Lane {
    /// A twin of the communicator, which may own this lane.
    comm: Communicator,
    capacity: usize,
    /// Set to `None` if there is no memory for one.
    board: OnceLock<Option<Board>>,
    queue: Lock<Queue>,
    /// Calls have tickets from zero on. These count the ones that have been given and have finished.
    started: AtomicU32,
    finished: AtomicU32,
    failures: OnceLock<Box<Failure>>,
}

impl Lane {
    /// Begins to set up a board, beside the call `steps`.
    pub(super) fn new(steps: &Steps<'_>) -> Arc<Lane> {
        let parent = steps.comm();
        let comm = parent.twin(parent.context());
        let steps = steps.beside(comm.clone());
        let lane = Arc::new(Lane {
            capacity: board::capacity(comm.size()),
            comm,
            board: OnceLock::new(),
            queue: Lock::new(Queue { has_task: true, ..Queue::default() }),
            started: 0.into(),
            finished: 0.into(),
            failures: OnceLock::new(),
        });
        let driven = lane.clone();
        spawn(async move {
            let board = Board::set_up(&steps).await.ok().flatten();
            driven.board.get_or_init(|| board);
            driven.drive().await;
            Ok(Status::default())
        });
        lane
    }

    #[inline(always)]
    pub(super) fn board(&self) -> Option<&Board> {
        self.board.get()?.as_ref()
    }

    /// Whether `call` is tried on the board. But for lists, all ranks in the same call say the same.
    #[inline]
    pub(super) fn takes(&self, call: &Call) -> bool {
        // A program's operation must not run under the lock.
        matches!(call.posted, Posted::Bytes(it) | Posted::Lists(it) if it <= self.capacity)
            && !call.fingerprint.has_user_operator()
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        matches!(self.board.get(), Some(None))
    }

    #[inline(always)]
    pub(super) fn start(self: &Arc<Self>, call: Call, sequence: u32, work: Work) -> Request {
        let (entry, mut queue) = (Entry { call, sequence, work }, self.queue.lock());
        let mut is_posted = false;
        if let Some(board) = self.board() {
            if !queue.entries.is_empty() {
                self.advance(board, &mut queue);
            }
            is_posted = queue.entries.len() < OPEN_TURNS;
            if is_posted {
                self.post(board, &entry);
                queue.posted += 1;
            }
        }
        queue.lists += usize::from(entry.has_lists());
        queue.entries.push_back(entry);
        let ticket = self.started.load(Relaxed);
        self.started.store(ticket.wrapping_add(1), Relaxed);
        if (!is_posted || queue.lists > 0) && !std::mem::replace(&mut queue.has_task, true) {
            drop(queue);
            spawn_detached(self.clone().drive());
        }
        Request::in_lane(self.clone(), ticket)
    }

    /// The outcome of the call with this `ticket`, if it has finished or can now.
    #[inline]
    pub(crate) fn outcome(&self, ticket: u32) -> Option<&Outcome> {
        if self.is_pending(ticket) {
            match self.board() {
                Some(board) => self.advance(board, &mut self.queue.lock()),
                None if blocked::is_asked() => blocked::explain_operation(Operation::Task),
                None => {}
            }
            if self.is_pending(ticket) {
                return None;
            }
        }
        let mut failures = std::iter::successors(self.failures.get(), |it| it.next.get());
        Some(failures.find(|it| it.ticket == ticket).map_or(&BLANK, |it| &it.outcome))
    }

    #[inline(always)]
    fn is_pending(&self, ticket: u32) -> bool {
        // Pairs with the Release store in `finish`.
        let finished = self.finished.load(Acquire);
        ticket.wrapping_sub(finished) < self.started.load(Relaxed).wrapping_sub(finished)
    }

    /// Posts and collects what can be. Afterwards as many calls are posted as may be.
    fn advance(&self, board: &Board, queue: &mut Queue) {
        loop {
            while let Some(entry) = queue.entries.get(queue.posted)
                && queue.posted < OPEN_TURNS
            {
                self.post(board, entry);
                queue.posted += 1;
            }
            let Some(entry) = queue.entries.front() else { return };
            let turn = board.turn() + 1 - queue.posted as u64;
            let result = match &entry.work {
                Work::Exchange(request) => match request.result() {
                    Some(result) => result.map(drop),
                    None => return,
                },
                _ if !board.has_everybody(&self.comm, turn) => {
                    match board.obstacle(&self.comm, turn) {
                        Some(error) => Err(error),
                        None => return,
                    }
                }
                Work::Any(prepared) if entry.needs_messages(board, turn, self.comm.rank()) => {
                    let prepared = prepared.clone();
                    let exchange =
                        async move { prepared.exchange().await.map(|()| Status::default()) };
                    queue.entries[0].work = Work::Exchange(spawn_later(Box::pin(exchange)));
                    queue.lists -= 1;
                    return;
                }
                _ => self.collect(board, turn, entry),
            };
            queue.posted -= 1;
            self.finish(queue, result);
        }
    }

    #[inline(always)]
    fn post(&self, board: &Board, Entry { call, work, .. }: &Entry) {
        board.post(&self.comm, call, |slot| match work {
            Work::Elsewhere if matches!(call.posted, Posted::Lists(_)) => slot.decline(),
            Work::Elsewhere | Work::Barrier | Work::Exchange(_) => {}
            Work::Run(run) => run.post(slot),
            Work::Any(prepared) => prepared.operation.post(&self.comm, slot),
        });
    }

    #[inline(always)]
    fn collect(&self, board: &Board, turn: u64, entry: &Entry) -> Result<()> {
        let (comm, call) = (&self.comm, &entry.call);
        let verdict =
            || board.verdict(turn, comm.rank(), call).inspect_err(|it| self.give_up(entry, it));
        match &entry.work {
            Work::Elsewhere | Work::Exchange(_) => Ok(()),
            Work::Barrier => verdict().map(drop),
            Work::Run(run) => {
                verdict().map(|posts| run.collect(comm.rank(), board.ranks(), &posts))
            }
            Work::Any(prepared) => prepared.operation.collect(comm, call.fingerprint, &verdict()?),
        }
    }

    /// A rank in a larger call is waiting for messages.
    #[cold]
    fn give_up(&self, entry: &Entry, error: &Error) {
        Link::new(&self.comm, entry.sequence, entry.call.fingerprint, None).tell_to_give_up(error);
    }

    /// Ends the oldest call.
    #[inline(always)]
    fn finish(&self, queue: &mut Queue, result: Result<()>) {
        let ticket = self.finished.load(Relaxed);
        if let Err(error) = result {
            let mut place = &self.failures;
            while let Some(failure) = place.get() {
                place = &failure.next;
            }
            let (outcome, next) = (Err(error).into(), OnceLock::new());
            place.get_or_init(|| Box::new(Failure { ticket, outcome, next }));
        }
        queue.lists -= usize::from(queue.entries.pop_front().is_some_and(|it| it.has_lists()));
        // Pairs with the Acquire load in `is_pending`.
        self.finished.store(ticket.wrapping_add(1), Release);
    }

    /// Sees to it that every call gets posted, or with no board, done by messages.
    async fn drive(self: Arc<Self>) {
        if let Some(board) = self.board() {
            until(|| {
                let queue = &mut *self.queue.lock();
                self.advance(board, queue);
                queue.has_task = queue.posted < queue.entries.len() || queue.lists > 0;
                !queue.has_task
            })
            .await;
            return;
        }
        while let Some(next) = self.oldest_unless_idle() {
            let result = match next {
                Some(prepared) => prepared.exchange().await,
                None => Ok(()),
            };
            self.finish(&mut self.queue.lock(), result);
            host().doorbell().ring();
        }
    }

    fn oldest_unless_idle(&self) -> Option<Option<Arc<Prepared>>> {
        let mut queue = self.queue.lock();
        queue.has_task = !queue.entries.is_empty();
        queue.entries.front().map(|entry| match &entry.work {
            Work::Any(prepared) => Some(prepared.clone()),
            _ => None,
        })
    }
}
