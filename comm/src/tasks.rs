//! Nonblocking operations of several steps: boxed futures, polled on every pass of progress.

use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::sync::{Mutex, OnceLock, TryLockError};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};

use spin::Yield;
use spin::mutex::SpinMutex;
use transom_transport::spawn_thread;

use crate::progress::sleep_unless;
use crate::request::Operation;
use crate::witness::Witness;
use crate::{Completer, Request, Result, Status, host};

type Work = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

struct Task {
    work: Work,
    completer: Completer,
    in_background: bool,
}

/// Held by the one thread that is polling.
static RUNNING: Mutex<Vec<Task>> = Mutex::new(Vec::new());
/// Tasks on their way into `RUNNING`. A task may spawn another, so they cannot go straight in.
static SPAWNED: SpinMutex<Vec<Task>, Yield> = SpinMutex::new(Vec::new());
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);
static UNFINISHED_IN_BACKGROUND: AtomicUsize = AtomicUsize::new(0);
/// A thread may have found `RUNNING` taken, and counts on its holder to ring the bell.
static POLL_WANTED: AtomicBool = AtomicBool::new(false);

/// Starts `work`, which then advances whenever this process makes progress.
pub fn spawn(work: impl Future<Output = Result<Status>> + Send + 'static) -> Request {
    let mut work: Work = Box::pin(work);
    match poll(&mut work) {
        Poll::Ready(result) => Request::done(result),
        Poll::Pending => enlist(work, false),
    }
}

/// Hands `work` to a thread that advances it while the program computes.
///
/// If no thread can be started, it advances in the program's own MPI calls.
pub fn spawn_in_background(work: impl Future<Output = Result<Status>> + Send + 'static) -> Request {
    static THREAD: OnceLock<Option<Thread>> = OnceLock::new();
    UNFINISHED_IN_BACKGROUND.fetch_add(1, SeqCst);
    let request = enlist(Box::pin(work), true);
    let start = || spawn_thread("transom-tasks", serve).ok().map(|it| it.thread().clone());
    if let Some(thread) = THREAD.get_or_init(start) {
        thread.unpark();
    }
    request
}

fn serve() {
    loop {
        // Spinning would take the core from the computation that this thread is there to overlap.
        let mut witness = Witness::default();
        while !sleep_unless(&mut || UNFINISHED_IN_BACKGROUND.load(SeqCst) == 0, &mut witness) {}
        thread::park();
    }
}

fn enlist(work: Work, in_background: bool) -> Request {
    let (request, completer) = Request::completed_by_hand(Operation::Task);
    UNFINISHED.fetch_add(1, Relaxed);
    SPAWNED.lock().push(Task { work, completer, in_background });
    // Another thread may have taken in the task's messages and gone to sleep since the first poll.
    host().doorbell().ring();
    request
}

fn poll(work: &mut Work) -> Poll<Result<Status>> {
    let poll = || work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    // Unwinding would leave some other call while its buffers are in use.
    crate::or_abort("a nonblocking operation", poll)
}

#[inline]
pub(crate) fn are_all_finished() -> bool {
    UNFINISHED.load(Relaxed) == 0
}

#[inline]
pub(crate) fn poll_all() {
    if !are_all_finished() {
        poll_unfinished();
    }
}

fn poll_unfinished() {
    POLL_WANTED.store(true, SeqCst);
    let mut running = match RUNNING.try_lock() {
        Ok(running) => running,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => return,
    };
    POLL_WANTED.swap(false, SeqCst);
    running.append(&mut SPAWNED.lock());
    running.retain_mut(|task| {
        let Poll::Ready(result) = poll(&mut task.work) else { return true };
        UNFINISHED.fetch_sub(1, Relaxed);
        UNFINISHED_IN_BACKGROUND.fetch_sub(task.in_background.into(), SeqCst);
        task.completer.complete(result);
        false
    });
    drop(running);
    fence(SeqCst);
    if POLL_WANTED.load(SeqCst) {
        host().doorbell().ring();
    }
}
