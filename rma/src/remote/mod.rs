//! The route to memory that another process has not shared.
//!
//! Long runs are copied at once with `process_vm_writev` or `readv`. Everything else is written
//! down as commands, which the origin runs with those calls or the target's service thread runs
//! for it. Either way the target's program takes no part.
//!
//! A process has one [`Office`] for all of its windows, for as long as any of them needs it.

mod command;
mod mailbox;
mod outbox;
mod run;
mod server;

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use transom_comm::{Error, ErrorClass, Result, host};
use transom_datatype::{Buffer, Datatype, is_awkward};
use transom_transport::{Process, SharedId, locked};

pub(crate) use command::{Action, LEAST_ROOM, Latches, Order, runs_in};
use mailbox::Mailbox;
pub(crate) use outbox::Delivery;
use outbox::Outbox;
use run::{Direction, Memory, PeerMemory};
pub(crate) use run::{OwnMemory, run_all};
use server::Server;

use crate::wait;

/// Runs at the target must be this long on average to be worth pinning their pages.
const LONG_REMOTE_RUN: usize = 4096;
/// The origin's runs cost the kernel much less.
const LONG_LOCAL_RUN: usize = 256;
/// Bounds the lists of runs for one system call.
const SINGLE_COPY_STEP: usize = 16 << 20;

pub(crate) struct Office {
    server: Arc<Server>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Never held while waiting.
    outbox: Mutex<Outbox>,
}

/// The way from one window to one target.
pub(crate) struct Link {
    office: Arc<Office>,
    target: Arc<Mailbox>,
    latches: Latches,
}

/// The target's mailbox, mapped and served, before its latch is known.
pub(crate) struct Connection(Arc<Office>, Arc<Mailbox>);

impl Office {
    /// This process's office, opened if no window has it open.
    pub fn get() -> Result<Arc<Office>> {
        static CURRENT: Mutex<Weak<Office>> = Mutex::new(Weak::new());
        let mut current = locked(&CURRENT);
        if let Some(office) = current.upgrade() {
            return Ok(office);
        }
        let server = Arc::new(Server::new()?);
        let office =
            Arc::new(Office { server, thread: Mutex::default(), outbox: Mutex::default() });
        *current = Arc::downgrade(&office);
        Ok(office)
    }

    pub fn mailbox_id(&self) -> SharedId {
        self.server.mailbox.id()
    }

    pub fn connect(self: &Arc<Self>, process: Process, mailbox: SharedId) -> Result<Connection> {
        Ok(Connection(self.clone(), self.server.connect(process, mailbox)?))
    }

    /// Must be called before private memory is exposed.
    pub fn start_serving(&self) -> Result<()> {
        let mut thread = locked(&self.thread);
        if thread.is_none() {
            *thread = Some(self.server.start_thread()?);
        }
        Ok(())
    }

    /// Completes what this process has issued to `target`, or to all, at both ends.
    pub fn complete(&self, target: Option<Process>) -> Result<()> {
        self.submit_and_wait(target, false)
    }

    /// Starts the same, but waits only for results.
    pub fn complete_reads(&self, target: Option<Process>) -> Result<()> {
        self.submit_and_wait(target, true)
    }

    /// Waits, and serves this process's mailbox meanwhile.
    pub fn wait(&self, timeout: Option<Duration>, mut ready: impl FnMut() -> bool) {
        if !ready() {
            self.server.help_during(|| {
                wait::until(timeout, || {
                    self.server.serve();
                    ready()
                });
            });
        }
    }

    fn submit_and_wait(&self, target: Option<Process>, only_reads: bool) -> Result<()> {
        let own = &self.server.mailbox;
        let (submitted, last) = {
            let mut outbox = locked(&self.outbox);
            (outbox.submit(own, target), outbox.last_sent(target, only_reads))
        };
        if let Some(serial) = last {
            self.wait(None, || locked(&self.outbox).has_served(own, target, serial));
        }
        submitted.map_err(unreachable_memory)
    }
}

impl Drop for Office {
    fn drop(&mut self) {
        if let Some(thread) = locked(&self.thread).take() {
            self.server.stop_thread(thread);
        }
    }
}

impl Connection {
    pub fn into_link(self, latches: Latches) -> Link {
        Link { office: self.0, target: self.1, latches }
    }
}

impl Link {
    /// Issues `action` on the `packed` part of the items of `datatype` at the target's `base`.
    /// The origin's data has been read by the time this returns; results come later.
    ///
    /// # Safety
    /// The target exposes those bytes, and does so until the office has completed the action.
    pub unsafe fn issue(
        &self,
        action: Action,
        base: usize,
        datatype: &Datatype,
        packed: Range<usize>,
    ) -> Result<()> {
        let direct = match action {
            Action::Put(source) => Some((Direction::In, source)),
            Action::Get(result) => Some((Direction::Out, result)),
            _ => None,
        };
        if let Some((direction, local)) = direct
            && packed.len() >= LONG_REMOTE_RUN
            && (datatype.layout().is_dense() || datatype.layout().average_run() >= LONG_REMOTE_RUN)
            && local.average_run() >= LONG_LOCAL_RUN
            && !crawls(direction, local, base.wrapping_add_signed(datatype.true_lower_bound()))
            && host().can_single_copy(self.target.owner)
        {
            // SAFETY: the caller's promise.
            return unsafe { self.single_copy(direction, local, base, datatype, packed) }
                .map_err(unreachable_memory);
        }
        let (office, own) = (&self.office, &self.office.server.mailbox);
        let cursor = datatype.layout().cursor_at(packed.start);
        let mut order = Order { action, base, cursor, left: packed, latches: self.latches };
        loop {
            locked(&office.outbox)
                .append(own, &self.target, &mut order)
                .map_err(unreachable_memory)?;
            if order.left.is_empty() {
                return Ok(());
            }
            office.wait(None, || locked(&office.outbox).has_room(own));
        }
    }

    pub fn complete(&self) -> Result<()> {
        self.office.complete(Some(self.target.owner))
    }

    /// # Safety
    /// As for [`issue`](Self::issue).
    unsafe fn single_copy(
        &self,
        direction: Direction,
        local: &Buffer,
        base: usize,
        datatype: &Datatype,
        packed: Range<usize>,
    ) -> io::Result<()> {
        let mut memory = PeerMemory::new(self.target.owner);
        for start in packed.clone().step_by(SINGLE_COPY_STEP) {
            let step = start..packed.end.min(start + SINGLE_COPY_STEP);
            let remote = datatype
                .layout()
                .runs(step.clone())
                .map(|(offset, len)| (base.wrapping_add_signed(offset), len));
            // SAFETY: the local runs are a buffer's, and the caller vouches for the others.
            unsafe { memory.queue(direction, local.runs(step), remote) }?;
            memory.settle()?;
        }
        Ok(())
    }
}

/// Whether the kernel would be slow to copy between `local` and data that starts at `remote`.
fn crawls(direction: Direction, local: &Buffer, remote: usize) -> bool {
    local.contiguous().is_some_and(|local| match direction {
        Direction::In => is_awkward(remote, local),
        Direction::Out => is_awkward(local, remote),
    })
}

#[cold]
fn unreachable_memory(cause: io::Error) -> Error {
    Error::new(
        ErrorClass::Buffer,
        format!("cannot copy between the origin's buffer and the target's window: {cause}"),
    )
}
