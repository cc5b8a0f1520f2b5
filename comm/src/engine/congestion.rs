//! Who holds too many messages that nobody has received, and so gets offers instead of data.
//!
//! A process says so in shared memory. It tells any other sender that adds to the pile, and
//! takes that back at the first offer after the pile has shrunk.

use rustc_hash::FxHashSet;
use transom_transport::{Header, Host};

use super::outbox::Outbox;
use super::wire::{Handshake, Kind};
use crate::Process;

pub struct Congestion {
    host: &'static Host,
    warned_by: FxHashSet<Process>,
    warned: FxHashSet<Process>,
}

impl Congestion {
    pub fn new(host: &'static Host) -> Self {
        Congestion { host, warned_by: FxHashSet::default(), warned: FxHashSet::default() }
    }

    #[inline]
    pub fn is_at(&self, receiver: Process) -> bool {
        self.host.is_congested(receiver) || self.warned_by.contains(&receiver)
    }

    pub fn note(&mut self, receiver: Process, is_congested: bool) {
        match is_congested {
            true => self.warned_by.insert(receiver),
            false => self.warned_by.remove(&receiver),
        };
    }

    #[cold]
    pub fn warn(&mut self, sender: Process, outbox: &mut Outbox) {
        if !self.host.capabilities(sender).shares_memory && self.warned.insert(sender) {
            outbox.push_control(sender, Kind::Congested, Header::default(), Handshake::default());
        }
    }

    pub fn relieve(&mut self, sender: Process, outbox: &mut Outbox) {
        if self.warned.remove(&sender) {
            outbox.push_control(sender, Kind::Relieved, Header::default(), Handshake::default());
        }
    }
}
