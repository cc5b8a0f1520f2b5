//! What a file's ranks share: the shared file pointer and the locks of atomic mode.
//!
//! Rank 0's service keeps them, so a file needs no hidden companion and no lock of the file system.
//! Locks are granted in the order of asking, among those that conflict: ranks whose ranges do not
//! conflict never wait for each other.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use transom_comm::{Answers, Communicator, Handler, Rank, Requester, Result, Service, bail};
use transom_transport::locked;
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

use crate::storage::Direction;

#[derive(Clone, Copy, PartialEq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u64)]
enum Verb {
    /// With the number of a view, and an amount. The answer is the old value.
    Add,
    Set,
    /// With the start and the end of a range.
    LockToRead,
    LockToWrite,
    Unlock,
}

#[derive(TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Question(Verb, [u64; 2]);

pub(crate) struct Control {
    service: Service,
    /// A rank has one lock at a time, so its threads take turns.
    lock_in_use: Mutex<()>,
}

impl Control {
    pub fn new(communicator: &Communicator) -> Control {
        Control { service: Service::of(communicator), lock_in_use: Mutex::new(()) }
    }

    /// For rank 0, before any rank asks.
    pub fn serve(&self) -> Result<()> {
        self.service.open(Server { pointers: [(0, 0); 2], locks: Vec::new() })
    }

    /// Call it once every rank has come to close the file.
    pub fn close(&self) {
        self.service.close();
    }

    /// Moves the shared pointer, which counts in bytes of the view, and returns where it was.
    pub fn advance_pointer(&self, view_number: u64, bytes: usize) -> Result<usize> {
        self.service.ask_value(0, Question(Verb::Add, [view_number, bytes as u64]).as_bytes())
    }

    pub fn pointer(&self, view_number: u64) -> Result<usize> {
        self.advance_pointer(view_number, 0)
    }

    pub fn set_pointer(&self, view_number: u64, position: usize) -> Result<()> {
        self.service.ask_value(0, Question(Verb::Set, [view_number, position as u64]).as_bytes())
    }

    /// Excludes conflicting accesses to `bytes` until the guard is dropped.
    pub fn lock(&self, bytes: Range<u64>, direction: Direction) -> Result<RangeGuard<'_>> {
        let turn = locked(&self.lock_in_use);
        let verb = if direction == Direction::Write { Verb::LockToWrite } else { Verb::LockToRead };
        // After a failure it withdraws the question.
        let guard = RangeGuard { service: &self.service, _turn: turn };
        self.service
            .ask_for_turn(0, Question(verb, [bytes.start, bytes.end]).as_bytes())
            .map(|()| guard)
    }
}

pub(crate) struct RangeGuard<'a> {
    service: &'a Service,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for RangeGuard<'_> {
    fn drop(&mut self) {
        // It fails only if rank 0 is lost, and the lock with it.
        let _ = self.service.ask_value::<()>(0, Question(Verb::Unlock, [0; 2]).as_bytes());
    }
}

struct RangeLock {
    rank: Rank,
    bytes: Range<u64>,
    is_write: bool,
    /// Until it is granted.
    waiter: Option<Requester>,
}

struct Server {
    /// Each with its view's number. Some ranks may have the next view while others still use one.
    pointers: [(u64, u64); 2],
    /// In the order of asking.
    locks: Vec<RangeLock>,
}

impl Handler for Server {
    fn serve(&mut self, origin: Requester, query: &[u8], answers: &mut Answers<'_>) -> Result<()> {
        let Ok(Question(verb, [first, second])) = Question::try_read_from_bytes(query) else {
            bail!(Intern, "a question about a shared file pointer or a lock has arrived garbled");
        };
        let ((view, pointer), rank) = (&mut self.pointers[first as usize % 2], origin.rank);
        if matches!(verb, Verb::Add | Verb::Set) && std::mem::replace(view, first) != first {
            *pointer = 0;
        }
        match verb {
            Verb::Add => {
                answers.send(origin, pointer.as_bytes().to_vec());
                *pointer = pointer.wrapping_add(second);
            }
            Verb::Set => {
                answers.send(origin, Vec::new());
                *pointer = second;
            }
            Verb::LockToRead | Verb::LockToWrite => {
                let (bytes, is_write) = (first..second, verb == Verb::LockToWrite);
                self.locks.push(RangeLock { rank, bytes, is_write, waiter: Some(origin) });
            }
            Verb::Unlock => {
                answers.send(origin, Vec::new());
                self.locks.retain(|lock| lock.rank != rank);
            }
        }
        for index in 0..self.locks.len() {
            let (earlier, [lock, ..]) = self.locks.split_at_mut(index) else { break };
            let conflicts = |other: &RangeLock| {
                (other.is_write || lock.is_write)
                    && other.bytes.start < lock.bytes.end
                    && lock.bytes.start < other.bytes.end
            };
            if lock.waiter.is_some()
                && !earlier.iter().any(conflicts)
                && let Some(origin) = lock.waiter.take()
            {
                answers.send(origin, Vec::new());
            }
        }
        Ok(())
    }
}
