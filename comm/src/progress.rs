//! The one way to wait: make progress, spin for a while, then sleep on this rank's doorbell.
//!
//! Invariant: whoever makes a waited-for condition true then rings the waiter's
//! bell. Records in rings do so by themselves; flags in shared memory need a
//! `host().wake(..)`.
//!
//! Every wait ends when a peer is lost: a request that needs the peer fails, and a wait for
//! anything else returns the error.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use transom_transport::spin::{SpinWait, busy_wait, leave_core};

use crate::blocked::BlockedThread;
use crate::completion::{Completion, Operation};
use crate::engine::Haste;
use crate::state::{State, engine, state};
use crate::{Error, Result, host};

/// A program that polls this often in vain is waiting, and may share its core with what it waits for.
const IDLE_POLLS_PER_YIELD: u32 = 1024;

/// One pass over the engine and the tasks, which never yields. Says whether the engine found work.
pub fn advance() -> bool {
    advance_as(Haste::Thorough)
}

fn advance_as(haste: Haste) -> bool {
    let worked = engine().step_as(haste);
    if !state().tasks.are_idle() {
        state().tasks.poll(host().doorbell());
    }
    worked
}

/// Advances whatever can be advanced without waiting. This is what a test or a nonblocking probe calls.
pub fn progress() {
    if advance() {
        while engine().is_copying() && advance() {}
        state().idle_polls.store(0, Relaxed);
        return;
    }
    let idle_polls = state().idle_polls.load(Relaxed).wrapping_add(1);
    state().idle_polls.store(idle_polls, Relaxed);
    if host().is_oversubscribed() || idle_polls.is_multiple_of(IDLE_POLLS_PER_YIELD) {
        std::thread::yield_now();
    }
}

/// Blocks, making progress, until `ready` returns true or a peer is lost. It is not called again after that.
#[inline]
pub fn try_wait_until(ready: impl FnMut() -> bool) -> Result<()> {
    wait_unless(ready, || host().loss().map(Error::from))
}

/// Blocks, making progress, until `ready` returns true or there is an `obstacle`.
#[inline]
pub fn wait_unless(
    mut ready: impl FnMut() -> bool,
    obstacle: impl Fn() -> Option<Error>,
) -> Result<()> {
    let mut error = None;
    wait_until(|| {
        ready() || {
            error = obstacle();
            error.is_some()
        }
    });
    error.map_or(Ok(()), Err)
}

/// The same for what has requests, which fail by themselves. To leave earlier would leave their buffers in use.
#[inline]
pub fn wait_until(mut ready: impl FnMut() -> bool) {
    if !ready() {
        spin_then_sleep(&mut ready);
    }
}

/// [`wait_until`] that gives up after `limit`, and says whether `ready` held. It does not spin.
pub fn wait_at_most(limit: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let (bell, deadline) = (host().doorbell(), Instant::now() + limit);
    loop {
        let ticket = bell.arm();
        let worked = advance();
        if ready() {
            return true;
        }
        let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
        if !worked {
            engine().prepare_to_sleep();
            bell.sleep_at_most(ticket, Some(left));
        }
    }
}

/// See [`Request::await_briefly`](crate::Request::await_briefly).
pub(crate) fn watch_peer_of(completion: &Completion) -> bool {
    let State { host, engine, tasks, .. } = state();
    let Operation::Receive(Some(peer), _) = completion.operation else { return false };
    if !tasks.are_idle() || host.is_oversubscribed() {
        return false;
    }
    let arrival = engine.lock().step_and_watch(peer);
    if let Some(has_arrived) = arrival.filter(|_| completion.outcome().is_none()) {
        host.set_polling(true);
        if busy_wait(has_arrived) {
            engine.lock().take_in(peer);
        }
        host.set_polling(false);
    }
    completion.outcome().is_some()
}

fn spin_then_sleep(ready: &mut dyn FnMut() -> bool) {
    let (mut spinning, mut thread) = (SpinWait::default(), BlockedThread::default());
    host().set_polling(true);
    loop {
        let worked = advance_as(Haste::Brief);
        if ready() {
            break;
        }
        if worked {
            spinning = SpinWait::default();
        } else if !spinning.lasts(host()) {
            host().set_asleep();
            if sleep_unless(ready, &mut thread) {
                break;
            }
            host().set_polling(true);
            spinning = SpinWait::default();
        }
    }
    host().set_polling(false);
    thread.leave();
}

/// Sleeps until the bell rings, unless there is work to do. Says whether `ready` has held.
fn sleep_unless(ready: &mut dyn FnMut() -> bool, thread: &mut BlockedThread) -> bool {
    let ticket = host().doorbell().arm();
    let worked = advance();
    if ready() {
        return true;
    }
    !worked && {
        engine().prepare_to_sleep();
        leave_core();
        thread.sleep(ticket, ready)
    }
}

/// Runs a future to its end on this thread.
#[inline]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let mut future = pin!(future.into_future());
    let mut output = None;
    wait_until(|| {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            output = Some(value);
        }
        output.is_some()
    });
    output.expect("`wait_until` returns once there is an output")
}

/// [`wait_until`] for async code. A task that awaits it is polled on every pass.
pub async fn until(mut ready: impl FnMut() -> bool) {
    std::future::poll_fn(|context| {
        if ready() {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
