//! A thread that runs nonblocking file calls one after another, in the order of their starts.
//!
//! So a nonblocking call is the blocking one on another thread: it advances while the program
//! computes, and its ring belongs to a thread that stays. The thread starts at first use, sleeps
//! while it has no work, and ends with the file. If it cannot start, the call runs at once, since
//! other ranks may be waiting for it.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, Once};
use std::thread::JoinHandle;

use transom_comm::{Request, Result, Status, or_abort};
use transom_transport::{Helper, locked};

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Worker {
    thread: Mutex<Option<(Sender<Job>, JoinHandle<()>)>>,
    /// The call that was started last, and so ends last.
    last: Mutex<Option<Request>>,
}

impl Worker {
    /// Starts `call`, which returns the bytes that it moved.
    pub fn start(&self, call: impl FnOnce() -> Result<usize> + Send + 'static) -> Request {
        let (request, completer) = Request::in_background();
        let job = move || completer.complete(call().map(Status::of_bytes));
        let mut thread = locked(&self.thread);
        *thread = thread.take().or_else(start_thread);
        match &*thread {
            Some((jobs, _)) => jobs.send(Box::new(job)).expect("the thread outlives its sender"),
            None => job(),
        }
        locked(&self.last).insert(request).clone()
    }

    /// Waits for every call that has been started. Their errors are for whoever started them.
    pub fn wait(&self) {
        let last = locked(&self.last).clone();
        last.as_ref().map(Request::wait);
    }

    /// Waits for every call, then ends the thread.
    pub fn stop(&self) {
        self.wait();
        if let Some((jobs, thread)) = locked(&self.thread).take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn start_thread() -> Option<(Sender<Job>, JoinHandle<()>)> {
    static WARNED: Once = Once::new();
    let (jobs, queue) = channel::<Job>();
    let serve = || queue.into_iter().for_each(|job| or_abort("a nonblocking file call", job));
    let thread = Helper::File.spawn(serve).inspect_err(|error| {
        let warning = "nonblocking file calls will block, since their thread cannot start";
        WARNED.call_once(|| eprintln!("transom: warning: {warning}: {error}"))
    });
    Some((jobs, thread.ok()?))
}
