//! Reads and writes of a peer's registered memory, a part at a time.
//!
//! A short one passes through slots, which costs less than registering its buffer. A long one
//! uses the buffer itself, which is registered, if the provider needs that, until it has ended.

use std::ptr::{copy_nonoverlapping, with_exposed_provenance, with_exposed_provenance_mut};
use std::time::{Duration, Instant};

use super::carrier::{Arrival, Carrier, Errand, Frame};
use super::port::{Local, Registration};
use crate::{Access, Direction, MAX_PAYLOAD, Process, STAGED_BELOW, Span, Transfer};

/// Frames to the same peer may have to wait behind a few of these.
const LONGEST_PART: usize = 4 << 20;

/// A waiting thread stays awake for a nanosecond a byte, but no longer than this.
const LONGEST_VIGIL: Duration = Duration::from_millis(20);

pub struct Moving {
    transfer: Transfer,
    /// The source of a short write.
    copy: Vec<u8>,
    registration: Option<Registration>,
    // Counts of bytes.
    posted: usize,
    completed: usize,
}

/// What one operation moves.
#[derive(Clone, Copy)]
pub struct Part {
    /// The number of its transfer.
    number: usize,
    offset: usize,
    len: usize,
}

impl Transfer {
    fn is_staged(&self) -> bool {
        self.local.len < STAGED_BELOW
    }
}

impl Carrier {
    /// A transfer shows no progress before its end. To sleep through it, and leave the copying to
    /// the tender, would cost a third of the rate in `transom bench hosts`.
    pub fn expect_transfer(&mut self, len: usize) {
        if !self.host.is_oversubscribed() {
            let time = Duration::from_nanos(len as u64).min(LONGEST_VIGIL);
            self.busy_until = self.busy_until.max(Some(Instant::now() + time));
        }
    }

    #[inline]
    pub fn is_busy(&mut self) -> bool {
        self.busy_until.take_if(|end| *end <= Instant::now());
        self.busy_until.is_some()
    }

    /// # Safety
    /// As for [`Endpoint::start_transfer`](crate::Endpoint::start_transfer).
    pub unsafe fn start_transfer(&mut self, transfer: Transfer) -> bool {
        let Transfer { peer, direction, local, .. } = transfer;
        let (mut copy, mut registration) = (Vec::new(), None);
        let is_on_gpu = !transom_gpu::is_of_host(local.address);
        if self.link(peer).end.is_some() || (is_on_gpu && transfer.is_staged()) {
            return false;
        }
        if transfer.is_staged() && direction == Direction::Write {
            let source = with_exposed_provenance(local.address);
            // SAFETY: the caller's promise.
            copy = unsafe { std::slice::from_raw_parts(source, local.len) }.to_vec();
        } else if !transfer.is_staged() && (is_on_gpu || self.port.needs_descriptors()) {
            // SAFETY: the same, and `on_part` closes it before it reports the end.
            match unsafe { self.port.register(local, Access::Own(direction)) } {
                Ok(made) => registration = Some(made),
                Err(_) => return false,
            }
        }
        self.expect_transfer(local.len);
        let moving = Moving { transfer, copy, registration, posted: 0, completed: 0 };
        let number = self.moving.insert(moving);
        self.link(peer).transfers.push_back(number);
        if self.post_transfers(peer) {
            self.list(peer);
        }
        true
    }

    /// Posts the parts that wait for `peer`, and says whether any is left.
    pub fn post_transfers(&mut self, peer: Process) -> bool {
        while let Some(&number) = self.link(peer).transfers.front() {
            let link = &self.links[&peer];
            let Some((address, slot)) = link.address.zip(self.free_slot(peer)) else {
                return link.end.is_none();
            };
            if link.end.is_some() || !self.post_part(number, address, slot) {
                return self.link(peer).end.is_none();
            }
            if self.moving[number].posted == self.moving[number].transfer.local.len {
                self.link(peer).transfers.pop_front();
            }
        }
        false
    }

    fn post_part(&mut self, number: usize, address: u64, slot: usize) -> bool {
        let Moving { transfer, ref copy, ref registration, posted: offset, .. } =
            self.moving[number];
        let left = transfer.local.len - offset;
        let mut local = self.slots.local(slot, left.min(MAX_PAYLOAD));
        if !transfer.is_staged() {
            let len = left.min(LONGEST_PART).min(self.port.longest_message);
            let span = Span { address: transfer.local.address + offset, len };
            let descriptor = registration.as_ref().map_or(0, |it| it.descriptor);
            local = Local { span, descriptor, ..local };
        }
        let part = Part { number, offset, len: local.span.len };
        // SAFETY: the slot is free, and `settle` keeps it until it has completed. Any other memory
        // is lent until the transfer has ended.
        let posted = unsafe {
            if !copy.is_empty() {
                self.slots.bytes(slot, part.len).copy_from_slice(&copy[offset..][..part.len]);
            }
            self.port.transfer(transfer.direction, local, (address, transfer.remote.plus(offset)))
        };
        let errand = Errand { peer: transfer.peer, part: Some(part) };
        let is_posted = self.settle(posted, Some(slot), errand);
        if is_posted {
            self.moving[number].posted += part.len;
        }
        is_posted
    }

    /// Takes the completion of the operation in `slot`.
    pub fn on_part(&mut self, slot: usize, Part { number, offset, len }: Part) {
        let transfer = self.moving[number].transfer;
        self.link(transfer.peer).note_life();
        // A loss has given the buffer back to the program.
        if self.host.loss().is_some_and(|loss| loss.peer == transfer.peer) {
            return;
        }
        if transfer.is_staged() && transfer.direction == Direction::Read {
            let to = with_exposed_provenance_mut(transfer.local.address + offset);
            // SAFETY: the provider has given the slot back, and the buffer is still lent.
            unsafe { copy_nonoverlapping(self.slots.bytes(slot, len).as_ptr(), to, len) };
        }
        self.moving[number].completed += len;
        if self.moving[number].completed == transfer.local.len {
            self.moving.remove(number).registration.into_iter().for_each(|it| self.port.close(it));
            let (kind, header) = transfer.ending;
            self.arrived.push(Arrival { from: transfer.peer, kind, header, frame: Frame::None });
        }
    }
}
