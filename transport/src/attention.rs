//! Who will serve a request: a thread of the target that is waiting anyway, or its service thread.
//!
//! A record rings only the target's doorbell, so ordinary messages never wake the service thread.
//! The origin of a request looks whether the target is polling, and otherwise rings its service
//! bell. It keeps looking while it waits and rings before it sleeps, so the word need only be a
//! hint, and a wait pays two plain stores for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Doorbell, Host, Process};

#[repr(C, align(128))]
pub(crate) struct Attention {
    pub service_bell: Doorbell,
    /// One of the three below.
    is_polling: AtomicU32,
}

const AWAY: u32 = 0;
const POLLING: u32 = 1;
const ASLEEP: u32 = 2;

impl Host {
    #[inline(always)]
    fn attention(&self, process: Process) -> &Attention {
        &self.segment.slot(process).attention
    }

    /// Says whether a thread of the program is looking for records.
    #[inline(always)]
    pub fn set_polling(&self, is_polling: bool) {
        self.attention(self.me())
            .is_polling
            .store(if is_polling { POLLING } else { AWAY }, Relaxed);
    }

    /// Says that one is about to sleep until a record comes.
    pub fn set_asleep(&self) {
        self.attention(self.me()).is_polling.store(ASLEEP, Relaxed);
    }

    /// Whether `process` has last said either, and so has nothing better to do than to serve.
    #[inline]
    pub fn is_waiting(&self, process: Process) -> bool {
        self.attention(process).is_polling.load(Relaxed) != AWAY
    }

    /// What `process`, which shares memory with this one, has last said of that.
    #[inline]
    pub fn is_polling(&self, process: Process) -> bool {
        self.attention(process).is_polling.load(Relaxed) == POLLING
    }

    /// The bell on which the service thread of `process` sleeps.
    #[inline]
    pub fn service_bell(&self, process: Process) -> &Doorbell {
        &self.attention(process).service_bell
    }

    /// Makes every rank of this host look again at whatever it waits for.
    pub fn wake_all(&self) {
        self.wake_others(&Vec::from_iter((0..self.segment.size).map(Process::new)));
    }

    /// Announces something that may concern the program or the service.
    pub(crate) fn ring_both_bells(&self) {
        self.doorbell().ring();
        self.service_bell(self.me()).ring();
    }
}
