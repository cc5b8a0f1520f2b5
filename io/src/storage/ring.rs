//! The io_uring of one thread.
//!
//! A ring never leaves its thread and is empty between file calls, so no request outlives the
//! thread that submitted it. It holds fewer operations than its completion queue, which
//! therefore cannot overflow.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::time::Duration;

use io_uring::{IoUring, opcode, types};
use nix::errno::Errno;

use super::faults::{self, SystemCall};
use super::{Direction, Operation};

pub(super) const ENTRIES: usize = 128;

/// Why the kernel will never give this process a ring.
static REFUSAL: OnceLock<Errno> = OnceLock::new();

thread_local! {
    static IDLE: Idle = const { Idle(Cell::new(None)) };
}

struct Idle(Cell<Option<Box<Ring>>>);

/// A forked child runs this in `exit`. It has not inherited the ring's mappings, and may have
/// put its own at their addresses.
impl Drop for Idle {
    fn drop(&mut self) {
        std::mem::forget(self.0.take().filter(|ring| ring.process != std::process::id()));
    }
}

pub(super) struct Ring {
    kernel: IoUring,
    process: u32,
    /// Indexed by `user_data`. Entries stay in place, since the kernel reads their vectors.
    operations: [Option<Operation>; ENTRIES],
    vacant: Vec<usize>,
}

impl Ring {
    /// Takes this thread's ring, making it at first use.
    pub fn take() -> nix::Result<Box<Ring>> {
        if let Ok(Some(ring)) = IDLE.try_with(|idle| idle.0.take()) {
            return Ok(ring);
        }
        if let Some(&errno) = REFUSAL.get() {
            return Err(errno);
        }
        let setup = || IoUring::builder().dontfork().build(ENTRIES as u32).map_err(errno_of);
        let kernel = faults::retrying(SystemCall::RingSetup, setup).inspect_err(|&errno| {
            if matches!(errno, Errno::EPERM | Errno::ENOSYS) {
                REFUSAL.get_or_init(|| errno);
            }
        })?;
        let (process, vacant) = (std::process::id(), (0..ENTRIES).collect());
        Ok(Box::new(Ring { kernel, process, operations: [const { None }; ENTRIES], vacant }))
    }

    /// Keeps an empty ring for this thread's next call.
    pub fn put_back(self: Box<Ring>) {
        debug_assert!(self.is_empty());
        // A thread that is ending just closes it.
        let _ = IDLE.try_with(|idle| idle.0.set(Some(self)));
    }

    pub fn is_empty(&self) -> bool {
        self.vacant.len() == ENTRIES
    }

    pub fn is_full(&self) -> bool {
        self.vacant.is_empty()
    }

    /// Queues an operation for the next [`Ring::enter`]. The ring must not be full.
    pub fn push(&mut self, fd: RawFd, direction: Direction, operation: Operation) {
        let index = self.vacant.pop().expect("a full ring takes no operation");
        let operation = self.operations[index].insert(operation);
        let (fd, offset) = (types::Fd(fd), operation.offset);
        let (pieces, count) = (operation.pieces().as_ptr(), operation.pieces().len() as u32);
        let entry = match direction {
            Direction::Read => opcode::Readv::new(fd, pieces, count).offset(offset).build(),
            Direction::Write => opcode::Writev::new(fd, pieces, count).offset(offset).build(),
        };
        // SAFETY: the vector stays in `operations`, inside a box, until its completion is taken,
        // and the operation's maker promised the same for the memory that it names.
        let pushed = unsafe { self.kernel.submission().push(&entry.user_data(index as u64)) };
        pushed.expect("the submission queue has an entry for each operation");
    }

    /// Submits what is queued and waits for `completions`, or for a signal.
    pub fn enter(&mut self, completions: usize) -> nix::Result<()> {
        loop {
            if completions == 0 && self.kernel.submission().is_empty() {
                return Ok(());
            }
            let enter = || self.kernel.submit_and_wait(completions).map_err(errno_of);
            match faults::once(SystemCall::RingEnter, enter) {
                Ok(_) if self.kernel.submission().is_empty() => return Ok(()),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno),
            }
        }
    }

    /// Takes one completed operation, with the bytes that it moved.
    pub fn completed(&mut self) -> Option<(Operation, nix::Result<usize>)> {
        let entry = self.kernel.completion().next()?;
        let index = entry.user_data() as usize;
        self.vacant.push(index);
        let moved = usize::try_from(entry.result()).map_err(|_| Errno::from_raw(-entry.result()));
        Some((self.operations[index].take()?, moved))
    }

    /// Closes a ring that can no longer be entered, and returns all its operations. Those that
    /// the kernel never saw count as cancelled.
    #[cold]
    pub fn abandon(mut self: Box<Ring>) -> Vec<(Operation, nix::Result<usize>)> {
        let unseen = self.kernel.submission().len();
        let mut operations = Vec::new();
        while ENTRIES - self.vacant.len() > unseen {
            match self.completed() {
                Some(completed) => operations.push(completed),
                None => std::thread::sleep(Duration::from_micros(100)),
            }
        }
        let rest = self.operations.iter_mut().filter_map(Option::take);
        operations.extend(rest.map(|operation| (operation, Err(Errno::ECANCELED))));
        operations
    }
}

fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO))
}
