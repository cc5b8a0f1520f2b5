//! Nonblocking operations of several steps: boxed futures, polled once they have been woken.
//!
//! Cost: a task that waits for messages costs other calls nothing until one of them has finished.

use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use slab::Slab;
use transom_transport::{Doorbell, Lock};

use crate::state::state;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

enum Due {
    /// A task may spawn another, so that cannot go straight among the running.
    New(Work),
    Woken(usize),
    All,
}

#[derive(Default)]
struct Running {
    tasks: Slab<Work>,
    /// Kept for their allocations.
    due: Vec<Due>,
    indices: Vec<usize>,
}

struct Agenda {
    /// Taken by the one thread that is polling.
    running: Option<Box<Running>>,
    due: Vec<Due>,
    /// Another has come meanwhile, and counts on that one to ring the bell.
    is_poll_wanted: bool,
}

pub(crate) struct Tasks {
    agenda: Lock<Agenda>,
    /// Some task is due or being polled.
    are_busy: AtomicBool,
}

impl Tasks {
    pub fn new() -> Tasks {
        let agenda =
            Agenda { running: Some(Box::default()), due: Vec::new(), is_poll_wanted: false };
        Tasks { agenda: Lock::new(agenda), are_busy: false.into() }
    }

    pub fn add(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.push(Due::New(Box::pin(work)));
    }

    fn push(&self, due: Due) {
        let mut agenda = self.agenda.lock();
        agenda.due.push(due);
        self.are_busy.store(true, Relaxed);
    }

    #[inline]
    pub fn are_idle(&self) -> bool {
        !self.are_busy.load(Relaxed)
    }

    /// Has every task polled, so that each says what it waits for, unless a thread is at it.
    pub fn wake_all(&self) {
        let has_tasks = self.agenda.lock().running.as_ref().is_some_and(|it| !it.tasks.is_empty());
        if has_tasks {
            self.wake_all_soon();
        }
    }

    /// The same in any case.
    pub fn wake_all_soon(&self) {
        self.push(Due::All);
    }

    /// Polls those that are due, unless another thread is at it.
    pub fn poll(&self, bell: &Doorbell) {
        let mut agenda = self.agenda.lock();
        agenda.is_poll_wanted = agenda.running.is_none();
        let Some(mut running) = agenda.running.take() else { return };
        std::mem::swap(&mut running.due, &mut agenda.due);
        drop(agenda);
        running.poll();
        let mut agenda = self.agenda.lock();
        agenda.running = Some(running);
        self.are_busy.store(!agenda.due.is_empty(), Relaxed);
        if agenda.is_poll_wanted {
            bell.ring();
        }
    }
}

impl Running {
    fn poll(&mut self) {
        let Running { tasks, due, indices } = self;
        for due in due.drain(..) {
            match due {
                Due::Woken(index) => indices.push(index),
                Due::All => indices.extend(tasks.iter().map(|(index, _)| index)),
                Due::New(work) => indices.push(tasks.insert(work)),
            }
        }
        indices.sort_unstable();
        indices.dedup();
        for index in indices.drain(..) {
            // A wake may come after the task's end.
            let Some(work) = tasks.get_mut(index) else { continue };
            let poll = || work.as_mut().poll(&mut Context::from_waker(&waker(index)));
            // Unwinding would leave some other call while its buffers are in use.
            if crate::or_abort("a nonblocking operation", poll).is_ready() {
                drop(tasks.remove(index));
            }
        }
    }
}

/// It is only a number, which is not zero, so it needs no counting.
fn waker(index: usize) -> Waker {
    static ACTIONS: RawWakerVTable =
        RawWakerVTable::new(|it| RawWaker::new(it, &ACTIONS), wake, wake, |_| {});
    fn wake(number: *const ()) {
        state().tasks.push(Due::Woken(number.addr() - 1));
    }
    // SAFETY: it owns nothing, and any thread may push.
    unsafe { Waker::new(std::ptr::without_provenance(index + 1), &ACTIONS) }
}
