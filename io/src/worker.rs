//! A thread that runs nonblocking file calls one after another, in the order of their starts.
//!
//! So a nonblocking call is the blocking one on another thread: it advances while the program
//! computes, and its ring belongs to a thread that stays. The thread starts at first use, sleeps
//! while it has no work, and ends with the file. If it cannot start, the call runs at once, since
//! other ranks may be waiting for it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;

use transom_comm::{Need, Request, Result, Status, host, lacking, or_abort, wait_until};
use transom_transport::{locked, spawn_thread};

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Worker {
    thread: Mutex<Option<(Sender<Job>, JoinHandle<()>)>>,
    unfinished: Arc<AtomicUsize>,
}

impl Worker {
    /// Starts `call`, which returns the bytes that it moved.
    pub fn start(&self, call: impl FnOnce() -> Result<usize> + Send + 'static) -> Request {
        let mut thread = locked(&self.thread);
        *thread = thread.take().or_else(start_thread);
        let Some((jobs, _)) = &*thread else { return Request::done(call().map(Status::of_bytes)) };
        let ((request, completer), unfinished) =
            (Request::in_background(), self.unfinished.clone());
        unfinished.fetch_add(1, Ordering::Relaxed);
        let job = move || {
            completer.complete(call().map(Status::of_bytes));
            // Pairs with the Acquire load in `wait`.
            unfinished.fetch_sub(1, Ordering::Release);
            host().wake(host().me());
        };
        jobs.send(Box::new(job)).expect("the thread lives as long as its sender");
        request
    }

    /// Waits for every call that has been started.
    pub fn wait(&self) {
        // Pairs with the Release in `start`.
        let is_idle = || self.unfinished.load(Ordering::Acquire) == 0;
        if !is_idle() {
            wait_until(|| {
                is_idle() || lacking(|| Need::thing("its nonblocking calls on the file"))
            });
        }
    }

    /// Waits for every call, then ends the thread.
    pub fn stop(&self) {
        self.wait();
        let thread = locked(&self.thread).take();
        if let Some((jobs, thread)) = thread {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn start_thread() -> Option<(Sender<Job>, JoinHandle<()>)> {
    let (jobs, queue) = channel::<Job>();
    let serve =
        move || or_abort("a nonblocking file call", || queue.into_iter().for_each(|job| job()));
    let warn = |error: &_| {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            eprintln!("transom: warning: nonblocking file calls will block: no thread: {error}")
        })
    };
    Some((jobs, spawn_thread("transom-io", serve).inspect_err(warn).ok()?))
}
