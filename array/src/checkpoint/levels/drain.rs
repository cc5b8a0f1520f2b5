//! The thread that brings the newest local checkpoint to the shared folder, as often as that keeps up.

use std::sync::{Arc, Mutex};

use transom_comm::{Error, Result, host};
use transom_transport::locked;

use super::super::background::Background;
use super::super::{Folder, Manifest, Pieces};

/// This rank's part of a checkpoint that is whole in the hosts' folders.
pub(super) struct Snapshot {
    pub number: u64,
    pub manifest: Manifest,
    pub arrays: Pieces,
    /// How many checkpoints remain once it is drained, unless all do.
    pub keep: Option<usize>,
    /// What holds the arrays' memory.
    pub _memory: Box<dyn Send + Sync>,
}

#[derive(Default)]
struct Queue {
    /// More than one only while the ranks choose, since the others may have heard of a newer one.
    waiting: Vec<Snapshot>,
    is_choosing: bool,
    is_running: bool,
    failure: Option<Error>,
}

#[derive(Default)]
pub(super) struct Drain {
    queue: Arc<Mutex<Queue>>,
    thread: Mutex<Option<Background>>,
}

impl Drain {
    /// All ranks add the same ones.
    pub fn add(&self, folder: &Arc<Folder>, snapshot: Snapshot) {
        let mut queue = locked(&self.queue);
        if !queue.is_choosing {
            queue.waiting.clear();
        }
        queue.waiting.push(snapshot);
        let was_running = std::mem::replace(&mut queue.is_running, true);
        drop(queue);
        if was_running {
            return host().doorbell().ring();
        }
        self.join();
        let (shared, queue) = (folder.clone(), self.queue.clone());
        match Background::start(move || run(&shared, &queue)) {
            Ok(thread) => *locked(&self.thread) = Some(thread),
            // The other ranks' threads are waiting for this one.
            Err(_) => _ = run(folder, &self.queue),
        }
    }

    /// Its error is also in the queue.
    fn join(&self) {
        let thread = locked(&self.thread).take();
        let _ = thread.map(Background::wait);
    }

    /// The first error since the last call.
    pub fn check(&self) -> Result<()> {
        locked(&self.queue).failure.take().map_or(Ok(()), Err)
    }

    pub fn wait(&self) -> Result<()> {
        self.join();
        self.check()
    }
}

fn run(folder: &Folder, queue: &Mutex<Queue>) -> Result<()> {
    loop {
        let newest = {
            let mut queue = locked(queue);
            let newest = queue.waiting.last().map(|snapshot| snapshot.number);
            (queue.is_running, queue.is_choosing) = (newest.is_some(), true);
            let Some(newest) = newest else { return queue.failure.clone().map_or(Ok(()), Err) };
            newest
        };
        let saved = choose(folder, queue, newest)
            .and_then(|it| folder.save(it.manifest.clone(), &it.arrays, it.keep, Some(it.number)));
        if let Err(error) = saved {
            locked(queue).failure.get_or_insert(error);
        }
    }
}

/// Takes the newest that any rank has, and drops the older ones. Collective.
fn choose(folder: &Folder, queue: &Mutex<Queue>, newest: u64) -> Result<Snapshot> {
    let communicator = &folder.communicator;
    let place = communicator.all_gather_value(newest).and_then(|numbers| {
        let (chosen, mut place) = (numbers.into_iter().max(), None);
        communicator.try_wait_until(|| {
            place = locked(queue).waiting.iter().position(|it| Some(it.number) == chosen);
            place.is_some()
        })?;
        Ok(place.unwrap_or_default())
    });
    let mut queue = locked(queue);
    queue.is_choosing = false;
    let end = place.as_ref().map_or(queue.waiting.len(), |place| place + 1);
    let chosen = queue.waiting.drain(..end).next_back();
    place.map(|_| chosen.expect("it is in its place"))
}
