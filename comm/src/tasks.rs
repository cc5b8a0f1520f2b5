//! Nonblocking operations of several steps: boxed futures, polled once they have been woken.
//!
//! Cost: a task that waits for messages costs other calls nothing until one of them has finished.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::task::{Context, Wake, Waker};

use slab::Slab;
use spin::Yield;
use spin::mutex::SpinMutex;
use transom_transport::Doorbell;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

enum Due {
    /// A task may spawn another, so that cannot go straight among the running.
    New(Work),
    Woken(usize),
    All,
}

#[derive(Default)]
struct Running {
    tasks: Slab<(Work, Waker)>,
    /// Kept for their allocations.
    due: Vec<Due>,
    indices: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Tasks {
    /// Held by the one thread that is polling.
    running: SpinMutex<Running, Yield>,
    due: SpinMutex<Vec<Due>, Yield>,
    /// Those, and the ones that have been taken out to be polled.
    due_count: AtomicUsize,
    /// A thread may have found `running` taken, and counts on its holder to ring the bell.
    is_poll_wanted: AtomicBool,
}

struct TaskWaker(&'static Tasks, usize);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.push(Due::Woken(self.1));
    }
}

impl Tasks {
    pub fn add(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.push(Due::New(Box::pin(work)));
    }

    fn push(&self, due: Due) {
        self.due_count.fetch_add(1, SeqCst);
        self.due.lock().push(due);
    }

    #[inline]
    pub fn are_idle(&self) -> bool {
        self.due_count.load(Relaxed) == 0
    }

    /// Has every task polled, so that each says what it waits for.
    pub fn wake_all(&self) {
        if let Some(running) = self.running.try_lock() {
            running.tasks.iter().for_each(|(index, _)| self.push(Due::Woken(index)));
        }
    }

    /// The same, also while another thread is polling.
    pub fn wake_all_soon(&self) {
        self.push(Due::All);
    }

    /// Polls those that are due, unless another thread is at it.
    pub fn poll(&'static self, bell: &Doorbell) {
        self.is_poll_wanted.store(true, SeqCst);
        let Some(mut running) = self.running.try_lock() else { return };
        self.is_poll_wanted.swap(false, SeqCst);
        let Running { tasks, due, indices } = &mut *running;
        std::mem::swap(due, &mut self.due.lock());
        let count = due.len();
        for due in due.drain(..) {
            match due {
                Due::Woken(index) => indices.push(index),
                Due::All => indices.extend(tasks.iter().map(|(index, _)| index)),
                Due::New(work) => {
                    let waker = Arc::new(TaskWaker(self, tasks.vacant_key())).into();
                    indices.push(tasks.insert((work, waker)));
                }
            }
        }
        indices.sort_unstable();
        indices.dedup();
        for index in indices.drain(..) {
            // A wake may come after the task's end.
            let Some((work, waker)) = tasks.get_mut(index) else { continue };
            if work.as_mut().poll(&mut Context::from_waker(waker)).is_ready() {
                drop(tasks.remove(index));
            }
        }
        self.due_count.fetch_sub(count, SeqCst);
        drop(running);
        fence(SeqCst);
        if self.is_poll_wanted.load(SeqCst) {
            bell.ring();
        }
    }
}
