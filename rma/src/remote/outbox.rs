//! An origin's books on the slots of its mailbox.
//!
//! Commands for one target collect in a slot until it is full or they must complete. A short
//! list is then run from here with single copy, if that is allowed; any other goes to the target.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use transom_comm::host;
use transom_datatype::Buffer;
use transom_transport::Process;

use super::command::{Action, LEAST_ROOM, Order};
use super::mailbox::{Mailbox, SLOT_BYTES, SLOTS};
use super::run::{PeerMemory, run_all};

/// Work is counted in runs, for each of which single copy pins a page. Waking the target's
/// thread costs about this many; see the `private` rows of `transom bench rma`.
const WAKE_UP: usize = 96;
/// An atomic command takes two system calls of its own.
const ATOMIC_COMMAND: usize = 12;
const BYTES_PER_RUN: usize = 512;

#[derive(Default)]
pub(super) struct Outbox {
    slots: [Slot; SLOTS],
    /// Counts the slots that have been sent.
    serial: u64,
}

#[derive(Default)]
struct Slot {
    /// `None` while the slot is free.
    target: Option<Arc<Mailbox>>,
    /// Its serial number, once it has been sent.
    sent: Option<u64>,
    used: usize,
    work: usize,
    deliveries: Vec<Delivery>,
}

/// Results that will lie in a slot, and where they go.
pub(crate) struct Delivery {
    pub data: usize,
    pub packed: Range<usize>,
    pub result: Buffer,
}

impl Delivery {
    pub fn take_from(&self, commands: &[u8]) {
        self.result.unpack(self.packed.start, &commands[self.data..][..self.packed.len()]);
    }
}

impl Slot {
    /// Whether it holds commands for `target`, or for anyone if that is `None`.
    fn is_for(&self, target: Option<Process>) -> bool {
        self.target
            .as_ref()
            .is_some_and(|mailbox| target.is_none_or(|target| mailbox.owner == target))
    }
}

impl Outbox {
    /// Writes down `order` until it is done or all slots are taken.
    pub fn append(
        &mut self,
        own: &Mailbox,
        target: &Arc<Mailbox>,
        order: &mut Order,
    ) -> io::Result<()> {
        while !order.left.is_empty() {
            let filling = self
                .slots
                .iter()
                .position(|slot| slot.sent.is_none() && slot.is_for(Some(target.owner)));
            let Some(index) = filling.or_else(|| self.free_slot(own)) else {
                return self.submit(own, None);
            };
            let slot = &mut self.slots[index];
            slot.target.get_or_insert_with(|| target.clone());
            // SAFETY: the slot has not been sent, and the outbox is borrowed exclusively.
            let written = order.write_command(&mut unsafe { own.slot(index) }[slot.used..]);
            let is_copy = matches!(order.action, Action::Put(_) | Action::Get(_));
            slot.work += written.bytes / BYTES_PER_RUN
                + if is_copy { written.runs } else { ATOMIC_COMMAND + 2 * written.runs };
            if let Some(result) = order.action.result() {
                let data = slot.used + written.data;
                slot.deliveries.push(Delivery {
                    data,
                    packed: written.packed,
                    result: result.clone(),
                });
            }
            slot.used += written.bytes;
            if SLOT_BYTES - slot.used < LEAST_ROOM {
                self.submit_slot(own, index)?;
            }
        }
        Ok(())
    }

    /// Starts all that has collected for `target`.
    pub fn submit(&mut self, own: &Mailbox, target: Option<Process>) -> io::Result<()> {
        let mut outcome = Ok(());
        for index in 0..SLOTS {
            if self.slots[index].sent.is_none() && self.slots[index].is_for(target) {
                outcome = outcome.and(self.submit_slot(own, index));
            }
        }
        outcome
    }

    /// The serial number of the last slot still out with `target`, of all or of those with results.
    pub fn last_sent(&self, target: Option<Process>, only_reads: bool) -> Option<u64> {
        let wanted =
            |slot: &&Slot| slot.is_for(target) && !(only_reads && slot.deliveries.is_empty());
        self.slots.iter().filter(wanted).filter_map(|slot| slot.sent).max()
    }

    /// Whether `target` has served everything up to `serial`, and the results are in place.
    pub fn has_served(&mut self, own: &Mailbox, target: Option<Process>, serial: u64) -> bool {
        self.collect(own);
        !self
            .slots
            .iter()
            .any(|slot| slot.is_for(target) && slot.sent.is_some_and(|sent| sent <= serial))
    }

    /// Whether `append` could go on, or at least send something.
    pub fn has_room(&mut self, own: &Mailbox) -> bool {
        self.collect(own);
        self.slots.iter().any(|slot| slot.sent.is_none())
    }

    fn free_slot(&mut self, own: &Mailbox) -> Option<usize> {
        self.collect(own);
        self.slots.iter().position(|slot| slot.target.is_none())
    }

    fn submit_slot(&mut self, own: &Mailbox, index: usize) -> io::Result<()> {
        let slot = &self.slots[index];
        let target = slot.target.as_ref().expect("only filled slots are submitted");
        // Accumulates must not overtake those that the target has yet to run.
        let overtakes = self.slots.iter().enumerate().any(|(other, slot)| {
            slot.sent.is_some() && slot.is_for(Some(target.owner)) && !own.is_back(other)
        });
        if slot.work <= WAKE_UP && !overtakes && host().can_single_copy(target.owner) {
            // SAFETY: the slot has not been sent. Its commands were checked against windows that
            // cannot be freed before they have run.
            let outcome = unsafe { run_all(own.slot(index), &mut PeerMemory::new(target.owner)) };
            if outcome.is_err() {
                self.slots[index].deliveries.clear();
            }
            self.finish(own, index);
            return outcome;
        }
        self.serial += 1;
        own.send(index, self.serial, target);
        self.slots[index].sent = Some(self.serial);
        Ok(())
    }

    /// Takes back the slots that have been served.
    fn collect(&mut self, own: &Mailbox) {
        for index in 0..SLOTS {
            if self.slots[index].sent.is_some() && own.is_back(index) {
                self.finish(own, index);
            }
        }
    }

    fn finish(&mut self, own: &Mailbox, index: usize) {
        let slot = &mut self.slots[index];
        for delivery in slot.deliveries.drain(..) {
            // SAFETY: the slot is back, and the outbox is borrowed exclusively.
            delivery.take_from(unsafe { own.slot(index) });
        }
        (slot.target, slot.sent, slot.used, slot.work) = (None, None, 0, 0);
    }
}
