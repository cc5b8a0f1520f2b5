//! The threads that save while the program goes on.

use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

use transom_comm::{Communicator, Error, ErrorClass, Helper, Request, Result, Status, or_abort};
use transom_transport::locked;

pub(super) struct Background {
    thread: JoinHandle<()>,
    /// Has the outcome. Waited for before the join, which no hang report would see.
    ended: Arc<Request>,
}

/// The `ended` of every one that nobody has waited for.
static UNAWAITED: Mutex<Vec<Weak<Request>>> = Mutex::new(Vec::new());

impl Background {
    pub fn start(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<Background> {
        let (ended, completer) = Request::in_background();
        let run = move || completer.complete(or_abort("a save", work).map(|()| Status::default()));
        let thread = Helper::Save.spawn(run).map_err(|cause| {
            Error::new(ErrorClass::Other, format!("cannot start a thread: {cause}"))
        })?;
        let (ended, mut unawaited) = (Arc::new(ended), locked(&UNAWAITED));
        unawaited.retain(|ended| ended.strong_count() > 0);
        unawaited.push(Arc::downgrade(&ended));
        Ok(Background { thread, ended })
    }

    /// Starts collective `work` on all ranks or on none. Collective.
    pub fn start_on_all(
        communicator: &Communicator,
        work: Result<impl FnOnce() -> Result<()> + Send + 'static>,
    ) -> Result<Background> {
        let (start, started) = std::sync::mpsc::channel();
        let background = work
            .and_then(|work| Background::start(move || started.recv().map_or(Ok(()), |()| work())));
        match communicator.agree(background.as_ref().map(drop).map_err(Error::clone)) {
            Ok(()) => background.inspect(|_| start.send(()).unwrap_or_default()),
            Err(error) => {
                drop(start);
                let _ = background.map(Background::wait);
                Err(error)
            }
        }
    }

    pub fn wait(self) -> Result<()> {
        let outcome = self.ended.wait();
        let _ = self.thread.join();
        outcome.map(drop)
    }
}

/// Waits for all of them, and for those that they start, and gives the first error.
pub(super) fn wait_for_all() -> Result<()> {
    let next = || locked(&UNAWAITED).pop();
    let saves = std::iter::from_fn(next).filter_map(|ended| ended.upgrade());
    saves.map(|ended| ended.wait().map(drop)).fold(Ok(()), Result::and)
}
