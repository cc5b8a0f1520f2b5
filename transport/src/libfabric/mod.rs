//! Records and transfers between the hosts of a job, through libfabric, which is loaded at run time.
//!
//! A rank has one reliable unconnected endpoint, its [`port`]. A record is one message, which the
//! [`carrier`] writes into one of its [`slots`] and the peer's [`link`] puts back in order. Long data
//! moves by [`transfers`]. The rank's own threads drive the provider, and the [`tender`] does when
//! they are elsewhere. Processes of other jobs are reached by sockets all the same.
//!
//! Invariant: no registration is cached here. Each ends with the message, transfer or window that
//! lends its pages. No atomic operation of the network is used, so none meets the processor's.
//!
//! Cost: 4 MiB of slots, and some 300 bytes for each peer in use.

mod abi;
mod carrier;
mod link;
mod lookout;
mod port;
mod provider;
mod slots;
mod tender;
mod transfers;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Duration;

use nix::sys::eventfd::{EfdFlags, EventFd};

pub use abi::CqEntry;
use carrier::{Arrival, Carrier, Frame};
use link::{End, FAREWELL, HEAD, REJOIN};
pub use port::{Context, Local, Port, PortName, Registration};
pub use provider::{Choice, Provider, choose};
use slots::Slots;

use crate::contact::Contact;
use crate::fabric::Fabric;
use crate::net::patiently;
use crate::{Error, Header, Helper, Host, Process, Record, Result, Transfer, Urgency, locked};

/// What any thread may do with the provider.
pub(crate) struct Libfabric {
    host: &'static Host,
    carrier: Mutex<Carrier>,
    /// Wakes the tender.
    alarm: EventFd,
    /// The endpoint has polled since the tender last looked, and no thread has gone to sleep since.
    is_attended: AtomicBool,
    /// The tender sleeps for long, and must be told of anything that is posted.
    is_dormant: AtomicBool,
}

static OPEN: OnceLock<Libfabric> = OnceLock::new();

/// Runs after the program's exit handlers, which may call MPI, and before libfabric's destructor,
/// which frees what the tender uses.
#[used]
#[unsafe(link_section = ".fini_array")]
static STOP: extern "C" fn() = stop;

extern "C" fn stop() {
    let Some(fabric) = OPEN.get() else { return };
    // In a forked child, or in a signal's handler, the lock may never be released.
    for _ in 0..1000 {
        match fabric.carrier.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(100)),
            held => return std::mem::forget(held),
        }
    }
}

impl Libfabric {
    pub fn start(host: &'static Host, port: Port, contact: Contact) -> Result<&'static Libfabric> {
        let alarm = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        let alarm = alarm.map_err(Error::trying_to("start the network"))?;
        let carrier = Carrier::new(host, port, contact)?.into();
        let (is_attended, is_dormant) = Default::default();
        let fabric =
            OPEN.get_or_init(|| Libfabric { host, carrier, alarm, is_attended, is_dormant });
        let tender = Helper::Fabric.spawn(|| tender::run(fabric));
        tender.map(|_| fabric).map_err(Error::trying_to("start the network"))
    }

    #[inline]
    pub fn carrier(&self) -> MutexGuard<'_, Carrier> {
        locked(&self.carrier)
    }

    /// Has the bells rung when something arrives.
    pub fn watch_for_input(&self) {
        if self.is_attended.swap(false, Relaxed) || !self.is_dormant.load(Relaxed) {
            self.wake_tender();
        }
    }

    fn wake_tender(&self) {
        if let Err(cause) = patiently(|| self.alarm.write(1)) {
            self.host.life_cycle().fail(&format!("cannot wake its network thread: {cause}"))
        }
    }

    /// Rings for whatever a thread may be waiting for.
    fn announce(&self, mut carrier: MutexGuard<'_, Carrier>) {
        let has_news = std::mem::take(&mut carrier.has_news) || !carrier.arrived.is_empty();
        drop(carrier);
        if has_news {
            self.host.ring_both_bells();
        }
    }

    /// Runs what may post operations, which the tender then sees through.
    #[inline]
    fn posting<T>(&self, work: impl FnOnce(&mut Carrier) -> T) -> T {
        let mut carrier = self.carrier();
        let callees = carrier.wanted.len();
        let outcome = work(&mut carrier);
        let is_calling = carrier.wanted.len() > callees;
        drop(carrier);
        if is_calling || (self.is_dormant.load(Relaxed) && self.is_dormant.swap(false, SeqCst)) {
            self.wake_tender();
        }
        outcome
    }
}

/// The endpoint's half: records out, records in.
pub(crate) struct Messages {
    fabric: &'static Libfabric,
    slots: &'static Slots,
    /// Those of the last call. Their slots go back at the next, so that an answer leaves first.
    taken: Vec<Arrival>,
}

impl Messages {
    pub fn new(fabric: &'static Libfabric) -> Messages {
        Messages { fabric, slots: fabric.carrier().slots, taken: Vec::new() }
    }

    /// # Safety
    /// As for [`Endpoint::start_transfer`](crate::Endpoint::start_transfer).
    pub unsafe fn start_transfer(&mut self, transfer: Transfer) -> bool {
        // SAFETY: the caller's promise.
        self.fabric.posting(|carrier| unsafe { carrier.start_transfer(transfer) })
    }

    /// Says `kind` to every peer for whom that is news.
    fn say_to_all(carrier: &mut Carrier, kind: u8) {
        for peer in carrier.rota.clone() {
            if carrier.link(peer).is_leaving != (kind == FAREWELL) {
                carrier.say(peer, kind);
            }
        }
    }
}

impl Fabric for Messages {
    fn try_send(
        &mut self,
        to: Process,
        head: (u8, Header),
        _: Urgency,
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> bool {
        self.fabric.posting(|carrier| carrier.send(to, head, len, fill))
    }

    fn receive(&mut self, take: &mut dyn FnMut(Process, Record<'_>)) -> bool {
        let Messages { fabric, slots, taken } = self;
        fabric.is_attended.store(true, Relaxed);
        let mut carrier = fabric.carrier();
        for arrival in taken.drain(..) {
            if let Frame::InSlot { slot, .. } = arrival.frame {
                carrier.empty.push(slot);
            }
        }
        carrier.progress(true);
        carrier.take_arrivals(taken);
        let has_news = std::mem::take(&mut carrier.has_news);
        let is_busy = carrier.is_busy();
        // A record's handler may end a registration, which takes the lock.
        drop(carrier);
        for &Arrival { from, kind, header, ref frame } in &*taken {
            let payload = match frame {
                // SAFETY: the slot is the endpoint's until its next call.
                &Frame::InSlot { slot, len } => unsafe { &slots.bytes(slot, len)[HEAD..] },
                Frame::Copied(bytes) => &bytes[HEAD..],
                Frame::None => &[],
            };
            take(from, Record { kind, header, payload });
        }
        let worked = has_news || !taken.is_empty();
        if worked {
            // Another thread may sleep on these records, which the tender can no longer see.
            fabric.host.doorbell().ring();
        }
        worked || is_busy
    }

    fn has_departed(&self, peer: Process) -> bool {
        let carrier = self.fabric.carrier();
        carrier.links.get(&peer).is_some_and(|link| link.end == Some(End::Departed))
            && carrier.arrived.is_empty()
    }

    fn awaits_departure(&self) -> bool {
        let carrier = self.fabric.carrier();
        carrier.links.values().any(|link| link.has_said_farewell && link.end.is_none())
    }

    fn is_connecting(&self) -> bool {
        self.fabric.carrier().links.values().any(|link| link.is_calling)
    }

    fn take_leave(&mut self) -> bool {
        self.fabric.posting(|carrier| {
            Messages::say_to_all(carrier, FAREWELL);
            carrier.links.values().all(link::Link::is_delivered)
        })
    }

    fn rejoin(&mut self) {
        self.fabric.posting(|carrier| Messages::say_to_all(carrier, REJOIN));
    }
}
