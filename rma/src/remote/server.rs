//! Serves the commands that other processes address to this one.
//!
//! One thread does it, started when private memory is first exposed and asleep until rung. It
//! never touches the message engine. A thread that is waiting in a window call does the same
//! work meanwhile, which saves the wake-up and the fight for a core.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use transom_comm::{Error, ErrorClass, Result};
use transom_transport::{Process, SharedId, locked, spawn_thread};

use super::mailbox::{Mailbox, SLOTS};
use super::run::{OwnMemory, run_all};
use crate::protocol::set_bits_of;

/// Other processes' mailboxes, grouped by their bit in `Front::senders`.
type Senders = [Vec<Arc<Mailbox>>; 64];

pub(super) struct Server {
    pub mailbox: Mailbox,
    /// Held while serving, so that a sender's slots are run one at a time and in order.
    senders: Mutex<Senders>,
    stopping: AtomicBool,
}

impl Server {
    pub fn new() -> Result<Self> {
        let senders = Mutex::new(std::array::from_fn(|_| Vec::new()));
        Ok(Server { mailbox: Mailbox::create()?, senders, stopping: AtomicBool::new(false) })
    }

    /// Maps the mailbox of `process`, and serves it from now on.
    pub fn connect(&self, process: Process, id: SharedId) -> Result<Arc<Mailbox>> {
        let group = &mut locked(&self.senders)[process.index() % 64];
        if let Some(known) = group.iter().find(|mailbox| mailbox.id() == id) {
            return Ok(known.clone());
        }
        // A process gets a new mailbox only after all windows that used the old one are gone.
        group.retain(|mailbox| mailbox.owner != process);
        let mailbox = Arc::new(Mailbox::map(process, id)?);
        group.push(mailbox.clone());
        Ok(mailbox)
    }

    /// Runs `wait`, which must call [`serve`](Self::serve) whenever this process is woken.
    pub fn help_during(&self, wait: impl FnOnce()) {
        self.mailbox.front().helpers.fetch_add(1, SeqCst);
        wait();
        self.mailbox.front().helpers.fetch_sub(1, SeqCst);
        self.serve();
    }

    #[inline]
    pub fn serve(&self) {
        if self.has_mail() {
            self.serve_senders();
        }
    }

    pub fn start_thread(self: &Arc<Self>) -> Result<JoinHandle<()>> {
        let server = self.clone();
        spawn_thread("transom-rma", move || server.run()).map_err(|cause| {
            let reason = format!("cannot start the thread that serves windows: {cause}");
            Error::new(ErrorClass::Other, reason)
        })
    }

    pub fn stop_thread(&self, thread: JoinHandle<()>) {
        self.stopping.store(true, SeqCst);
        self.mailbox.front().bell.ring();
        // A panic in it has already been reported.
        let _ = thread.join();
    }

    fn run(&self) {
        let bell = &self.mailbox.front().bell;
        loop {
            self.serve();
            let ticket = bell.arm();
            if self.stopping.load(SeqCst) {
                return;
            }
            if !self.has_mail() {
                bell.sleep(ticket);
            }
        }
    }

    fn has_mail(&self) -> bool {
        self.mailbox.front().senders.load(SeqCst) != 0
    }

    fn serve_senders(&self) {
        let senders = locked(&self.senders);
        let marked = self.mailbox.front().senders.swap(0, SeqCst);
        for sender in set_bits_of(marked).flat_map(|group| &senders[group]) {
            // A sender marks itself again for each slot, so a limit loses none and lets others in.
            for _ in 0..SLOTS {
                let Some(index) = sender.next_for(self.mailbox.owner) else { break };
                // SAFETY: the slot is addressed to this process, and `senders` is locked.
                let commands = unsafe { sender.slot(index) };
                // SAFETY: the sender checked each command against a window that this process exposes.
                unsafe { run_all(commands, &mut OwnMemory) }.expect("loads and stores cannot fail");
                sender.give_back(index);
            }
        }
    }
}
