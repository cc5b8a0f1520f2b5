//! Runs the reads or writes of one file call, on a ring or with plain system calls.
//!
//! An operation counts as complete only when every byte has moved, a read has met the end of the
//! file, or it has failed for good: short transfers and interruptions are resumed here. After
//! the first failure nothing new starts. Dropping a queue waits for the kernel, so that no
//! memory is touched after the call that lent it.

use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use transom_comm::{Error, Result, host};

use super::bounce::Bounce;
use super::faults::{self, Fault, SystemCall};
use super::ring::{ENTRIES, Ring};
use super::scatter::Scatter;
use super::{Backend, Direction, Operation, Storage, write_back};
use crate::hints::BLOCKS_PER_AGGREGATOR;
use crate::report::{Counter, Phase};

/// The state of the operations that share a group number.
#[derive(Clone, Copy, Default)]
struct Group {
    pending: usize,
    end_of_file: Option<u64>,
}

pub(crate) struct Queue<'a> {
    storage: &'a Storage,
    direction: Direction,
    ring: Option<Box<Ring>>,
    scatter: Option<Scatter>,
    bounce: Bounce,
    groups: [Group; BLOCKS_PER_AGGREGATOR],
    failure: Option<Error>,
    /// Known from the first write on.
    size_limit: Option<u64>,
    /// Whether operations go around a weak cache.
    avoids_cache: bool,
    refusals_left: usize,
}

impl<'a> Queue<'a> {
    /// `overlaps` says that the caller has other work to do while operations run. Only then does
    /// a ring repay the kernel thread that it hands buffered writes to.
    pub fn new(storage: &'a Storage, direction: Direction, overlaps: bool) -> Queue<'a> {
        let wants_ring = match storage.backend {
            Backend::Automatic => overlaps,
            Backend::Uring => true,
            Backend::Sync => false,
        };
        let avoids_cache = storage.avoids_cache.load(Relaxed);
        Queue {
            storage,
            direction,
            ring: wants_ring.then(Ring::take).and_then(nix::Result::ok),
            scatter: None,
            bounce: Bounce::default(),
            groups: Default::default(),
            failure: None,
            size_limit: None,
            avoids_cache,
            refusals_left: if avoids_cache { ENTRIES } else { 0 },
        }
    }

    /// Lets streams of short writes go through a mapping. That dirties whole folios, so no rank
    /// may be writing the file directly.
    pub fn allow_mapping(&mut self) {
        let applies =
            self.direction == Direction::Write && self.storage.backend == Backend::Automatic;
        self.scatter = applies.then(Scatter::default);
    }

    /// Says whether the operations' memory is, all together, too large for the caches.
    pub fn set_vast(&mut self, is_vast: bool) {
        self.bounce.is_vast = is_vast;
    }

    /// Adds an operation. Without a ring it is complete after the next poll.
    pub fn push(&mut self, operation: Operation) {
        if self.direction == Direction::Write
            && operation.end()
                > *self.size_limit.get_or_insert_with(|| self.storage.prepare_change())
        {
            self.fail_with(Errno::EFBIG);
        }
        if let Some(scatter) = &mut self.scatter
            && scatter.wants(&operation)
            && self.failure.is_none()
            && self.storage.mappable().is_some()
        {
            if scatter.is_closed_to(&operation) {
                self.write_held();
            }
            if self.scatter.as_mut().is_some_and(|scatter| scatter.hold(&operation)) {
                return;
            }
        }
        self.issue(operation);
    }

    #[cold]
    fn write_held(&mut self) {
        let Some(scatter) = self.scatter.take() else { return };
        // SAFETY: the queue is drained before the scatter changes.
        let mut operations = unsafe { scatter.operations() };
        // The last piece makes the file long enough. Unlike a truncation, it races with nobody.
        if let Some(last) = operations.next() {
            self.issue(last);
        }
        while self.wait() {}
        let (storage, report) = (self.storage, &self.storage.report);
        let file =
            storage.mappable().filter(|_| self.failure.is_none() && scatter.is_worth_mapping());
        let stored = file.map(|file| report.time(Phase::FileSystem, || scatter.store(file)));
        match stored {
            Some(Ok(bytes)) => {
                report.count(Counter::MappedBytes, bytes);
                storage.note_cached(bytes);
            }
            _ => operations.by_ref().for_each(|operation| self.issue(operation)),
        }
        drop(operations);
        while self.wait() {}
        // A mapping that has been refused is not tried again.
        self.scatter = stored.transpose().is_ok().then(|| scatter.cleared());
    }

    fn issue(&mut self, operation: Operation) {
        while self.ring.as_ref().is_some_and(|ring| ring.is_full()) {
            self.wait();
        }
        self.groups[operation.group].pending += 1;
        let _timer = self.storage.report.timer(Phase::FileSystem);
        self.start(operation);
    }

    /// Starts what has been pushed and takes note of what has completed.
    pub fn poll(&mut self) {
        if self.scatter.as_ref().is_some_and(|scatter| !scatter.is_empty()) {
            self.write_held();
        }
        self.enter(0);
    }

    /// Sleeps until something completes. Returns false at once if nothing is running.
    pub fn wait(&mut self) -> bool {
        let is_busy = self.ring.as_ref().is_some_and(|ring| !ring.is_empty());
        self.enter(is_busy.into());
        is_busy
    }

    pub fn is_complete(&self, group: usize) -> bool {
        self.groups[group].pending == 0
    }

    /// The lowest offset at which a read of this complete group found nothing. Resets the group.
    pub fn take_end_of_file(&mut self, group: usize) -> Option<u64> {
        self.groups[group].end_of_file.take()
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Lets nothing more start.
    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    fn fail_with(&mut self, errno: Errno) {
        self.failure.get_or_insert_with(|| self.storage.failure(self.direction.verb(), errno));
    }

    /// Waits for every operation.
    pub fn finish(&mut self) -> Result<()> {
        self.poll();
        while self.wait() {}
        self.check()
    }

    /// Ends a call whose operations are complete: lets other hosts see what it has written.
    pub fn publish(&self) -> Result<()> {
        self.check()?;
        self.size_limit.map_or(Ok(()), |_| self.storage.publish())
    }

    /// A long write returns now and then, so that its start can leave for the disk.
    fn longest_call(&self, operation: &Operation) -> usize {
        let is_cut = self.direction == Direction::Write
            && !operation.is_direct
            && operation.pieces().len() == 1
            && self.storage.write_back.is_on.load(Relaxed)
            && host().has_spare_core();
        if is_cut { write_back::LEAST_BYTES } else { usize::MAX }
    }

    fn start(&mut self, mut operation: Operation) {
        let call = match self.direction {
            Direction::Read => SystemCall::Read,
            Direction::Write => SystemCall::Write,
        };
        let report = &self.storage.report;
        while self.failure.is_none() {
            let fd = self.storage.descriptor(operation.is_direct);
            let (may_wait, backend) = (self.ring.is_none(), self.storage.backend);
            let longest = self.longest_call(&operation);
            let moved = match (faults::before(call), &mut self.ring) {
                (None, _)
                    if backend != Backend::Uring
                        && !self.avoids_cache
                        && let Some(moved) =
                            self.bounce.call(&operation, fd, self.direction, may_wait) =>
                {
                    moved
                }
                (None, Some(ring)) => {
                    report.count(Counter::RingOperations, 1);
                    return ring.push(fd, self.direction, operation);
                }
                (None, None) => operation.call(fd, self.direction, longest),
                (Some(Fault::Short(limit)), _) => operation.call(fd, self.direction, limit),
                (Some(Fault::Fail(errno)), _) => Err(Errno::from_raw(errno)),
            };
            report.count(Counter::SystemCalls, 1);
            if self.settle(&mut operation, moved) {
                break;
            }
        }
        self.groups[operation.group].pending -= 1;
    }

    /// Takes note of one attempt and says whether it was the last.
    fn settle(&mut self, operation: &mut Operation, moved: nix::Result<usize>) -> bool {
        // The rest of a short transfer is misaligned, so only the first attempt is direct.
        let was_direct = std::mem::take(&mut operation.is_direct);
        match moved {
            Ok(0) if self.direction == Direction::Read => {
                let end = &mut self.groups[operation.group].end_of_file;
                *end = Some(end.map_or(operation.offset, |end| end.min(operation.offset)));
                true
            }
            Ok(bytes @ 1..) => {
                if was_direct || self.avoids_cache {
                    self.storage.report.count(Counter::DirectBytes, bytes);
                } else if self.direction == Direction::Write {
                    self.storage.note_cached(bytes);
                }
                if bytes == operation.len() {
                    return true;
                }
                operation.advance(bytes);
                false
            }
            Err(Errno::EINTR | Errno::ECANCELED) => false,
            Err(Errno::EAGAIN) => {
                std::thread::yield_now();
                false
            }
            Err(Errno::EINVAL) if was_direct => false,
            // Those that were under way beside the first may be refused too.
            Err(Errno::EINVAL) if self.refusals_left > 0 => {
                self.storage.avoid_cache(false);
                (self.avoids_cache, self.refusals_left) = (false, self.refusals_left - 1);
                false
            }
            Ok(0) | Err(_) => {
                self.fail_with(moved.err().unwrap_or(Errno::EIO));
                true
            }
        }
    }

    fn enter(&mut self, completions: usize) {
        let Some(ring) = &mut self.ring else { return };
        let _timer = self.storage.report.timer(Phase::FileSystem);
        if ring.enter(completions).is_err() {
            let abandoned = self.ring.take().map(Ring::abandon).unwrap_or_default();
            return abandoned.into_iter().for_each(|(rest, moved)| self.resume(rest, moved));
        }
        while let Some((operation, moved)) = self.ring.as_mut().and_then(|ring| ring.completed()) {
            self.resume(operation, moved);
        }
    }

    fn resume(&mut self, mut operation: Operation, moved: nix::Result<usize>) {
        if self.settle(&mut operation, moved) {
            self.groups[operation.group].pending -= 1;
        } else {
            self.start(operation);
        }
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        while self.wait() {}
        if self.size_limit.is_some() {
            self.storage.note_change();
            self.storage.write_back.catch_up(&self.storage.fd);
        }
        if let Some(ring) = self.ring.take() {
            ring.put_back();
        }
    }
}
