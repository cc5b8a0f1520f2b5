//! One reliable unconnected endpoint with its queue and its addresses: libfabric's calls, each
//! with the provider's modes obeyed.
//!
//! Invariant: `&mut Port` is the lock that `FI_THREAD_DOMAIN` asks for. Nothing but a registration
//! is ever closed.

use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;

use transom_gpu::Allocation;

use super::abi::*;
use super::provider::{Calls, Provider};
use crate::net::random;
use crate::threads::without_signals;
use crate::{Access, Direction, Error, Remote, Result, Span};

/// Whether an operation was taken, or else is to be tried again after a [`Port::poll`].
pub type Posted = std::result::Result<bool, String>;

/// An endpoint's address, padded with zeroes.
pub type PortName = [u8; FI_NAME_MAX];

/// What the provider may use until an operation has completed. Its address names the operation.
#[derive(Default)]
#[repr(C)]
pub struct Context(std::cell::UnsafeCell<[usize; 8]>);

impl Context {
    /// That address.
    pub fn address(&self) -> usize {
        self.0.get().expose_provenance()
    }
}

/// Memory that the provider knows.
pub struct Registration {
    mr: *mut Mr,
    /// For operations of this process.
    pub descriptor: usize,
    /// For those of its peers.
    pub remote: Remote,
}

// SAFETY: only its port uses the pointer.
unsafe impl Send for Registration {}

/// The local side of an operation.
#[derive(Clone, Copy)]
pub struct Local {
    /// Its bytes.
    pub span: Span,
    /// That of their registration, or 0 if the provider [needs none](Port::needs_descriptors).
    pub descriptor: usize,
    /// The address of its [`Context`].
    pub context: usize,
}

/// An operation that has failed.
pub struct Failure {
    /// The address of its [`Context`], or anything if it had none.
    pub context: usize,
    /// In the library's words.
    pub cause: String,
}

/// A process's endpoint.
pub struct Port {
    calls: Calls,
    fabric: *mut FabricObject,
    domain: *mut Domain,
    addresses: *mut AddressVector,
    queue: *mut CompletionQueue,
    endpoint: *mut Ep,
    waker: Option<RawFd>,
    mr_mode: i32,
    takes_gpu_memory: bool,
    next_key: u64,
    key_mask: u64,
    /// What its peers [insert](Self::insert).
    pub name: PortName,
    /// Its provider's.
    pub provider: String,
    /// The most that can be [injected](Self::inject).
    pub longest_inject: usize,
    /// The most that any other operation moves.
    pub longest_message: usize,
}

// SAFETY: libfabric's objects may be used by any one thread at a time.
unsafe impl Send for Port {}

/// # Safety
/// `object` is open, and `argument` is what `command` takes.
unsafe fn control<T>(object: *mut Object<T>, command: i32, argument: Opaque) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { ((*object).fid.ops.control)(object.cast(), command, argument) }
}

/// # Safety
/// Both are open.
unsafe fn bind<T, U>(object: *mut Object<T>, to: *mut Object<U>, flags: u64) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { ((*object).fid.ops.bind)(object.cast(), to.cast(), flags) }
}

impl Port {
    /// With `sleeps` it gets a [`waker`](Self::waker), if the provider has one.
    pub fn open(provider: &Provider, sleeps: bool) -> Result<Port> {
        let key = random().map_err(Error::trying_to("draw a key"))?;
        // SAFETY: a provider's description has all of its attributes.
        let (caps, domain, longest_inject, longest_message) = unsafe {
            let info = &*provider.info;
            (
                info.caps,
                &*info.domain_attr,
                (*info.tx_attr).inject_size,
                (*info.ep_attr).max_msg_size,
            )
        };
        let mut port = Port {
            calls: provider.calls,
            fabric: null_mut(),
            domain: null_mut(),
            addresses: null_mut(),
            queue: null_mut(),
            endpoint: null_mut(),
            waker: None,
            mr_mode: domain.mr_mode,
            takes_gpu_memory: caps & FI_HMEM != 0,
            next_key: u64::from_ne_bytes(key),
            key_mask: u64::MAX >> (65 - 8 * domain.mr_key_size.clamp(1, 8)),
            name: [0; FI_NAME_MAX],
            provider: provider.name.clone(),
            longest_inject,
            longest_message,
        };
        let opened = without_signals(|| port.open_objects(provider.info, sleeps));
        let opened = opened.map_err(Error::trying_to("block signals"))?;
        opened.map(|()| port).map_err(|cause| Error::Libfabric(format!("on {provider}, {cause}")))
    }

    fn open_objects(&mut self, info: *mut Info, sleeps: bool) -> std::result::Result<(), String> {
        let (calls, none) = (self.calls, null_mut());
        let check = |call, status: i32| check(calls, call, status as isize);
        // SAFETY: each object is used only once the call that opens it has succeeded.
        unsafe {
            check("fi_fabric", (calls.fabric)((*info).fabric_attr, &mut self.fabric, none))?;
            let open_domain = (*self.fabric).own.domain;
            check("fi_domain", open_domain(self.fabric, info, &mut self.domain, none))?;
            let (domain, ops) = (self.domain, (*self.domain).own.ops);
            let mut table = AvAttr { kind: (*(*info).domain_attr).av_type, ..AvAttr::default() };
            check("fi_av_open", (ops.av_open)(domain, &mut table, &mut self.addresses, none))?;
            let mut open_queue = |wait_obj| {
                let mut attr = CqAttr { format: FI_CQ_FORMAT_MSG, wait_obj, ..CqAttr::default() };
                (ops.cq_open)(domain, &mut attr, &mut self.queue, none)
            };
            let has_waker = sleeps && open_queue(FI_WAIT_FD) == 0;
            if !has_waker {
                check("fi_cq_open", open_queue(FI_WAIT_NONE))?;
            }
            check("fi_endpoint", (ops.endpoint)(domain, info, &mut self.endpoint, none))?;
            let (endpoint, mut len, mut waker) = (self.endpoint, FI_NAME_MAX, -1);
            check("fi_ep_bind", bind(endpoint, self.addresses, 0))?;
            check("fi_ep_bind", bind(endpoint, self.queue, FI_SEND | FI_RECV))?;
            check("fi_enable", control(endpoint, FI_ENABLE, none))?;
            if has_waker && control(self.queue, FI_GETWAIT, (&raw mut waker).cast()) == 0 {
                self.waker = Some(waker);
            }
            let getname = (*endpoint).own.cm.getname;
            check("fi_getname", getname(endpoint, self.name.as_mut_ptr(), &mut len))
        }
    }

    /// The number by which operations name the port with this name.
    pub fn insert(&mut self, name: &PortName) -> std::result::Result<u64, String> {
        let (table, mut peer) = (self.addresses, FI_ADDR_UNSPEC);
        // SAFETY: it reads one name, and none is longer than this.
        match unsafe { ((*table).own.insert)(table, name.as_ptr(), 1, &mut peer, 0, null_mut()) } {
            1 => Ok(peer),
            _ => Err("fi_av_insert refuses its address".into()),
        }
    }

    /// Whether local memory must be registered too.
    pub fn needs_descriptors(&self) -> bool {
        self.mr_mode & FI_MR_LOCAL != 0
    }

    /// Makes memory known to the provider.
    ///
    /// # Safety
    /// The memory stays valid for `access` until the registration is [closed](Self::close).
    pub unsafe fn register(
        &mut self,
        span: Span,
        access: Access,
    ) -> std::result::Result<Registration, String> {
        let access = match access {
            Access::Slots => FI_SEND | FI_RECV | FI_READ | FI_WRITE,
            Access::Own(Direction::Read) => FI_READ,
            Access::Own(Direction::Write) => FI_WRITE,
            Access::PeersRead => FI_REMOTE_READ,
            Access::PeersReadAndWrite => FI_REMOTE_READ | FI_REMOTE_WRITE,
        };
        self.next_key = self.next_key.wrapping_add(1);
        let requested_key = self.next_key & self.key_mask;
        let mut attr =
            MrAttr { iov: &span, iov_count: 1, access, requested_key, ..MrAttr::default() };
        if let Some(allocation) = Allocation::at(span.address).map_err(|error| error.to_string())? {
            // Managed pages move, so no network can keep them.
            if !self.takes_gpu_memory || allocation.is_managed {
                return Err("the provider does not take this GPU memory".into());
            }
            (attr.interface, attr.device) = (FI_HMEM_CUDA, allocation.device.ordinal() as u64);
        }
        let (domain, mut mr) = (self.domain, null_mut());
        // SAFETY: the caller's promise, and the region is used only once it has been made.
        unsafe {
            let status = ((*domain).own.mr.regattr)(domain, &attr, 0, &mut mr);
            check(self.calls, "fi_mr_regattr", status as isize)?;
            if self.mr_mode & FI_MR_ENDPOINT != 0 {
                let bound = bind(mr, self.endpoint, 0);
                let status = if bound == 0 { control(mr, FI_ENABLE, null_mut()) } else { bound };
                check(self.calls, "fi_mr_enable", status as isize)
                    .inspect_err(|_| _ = ((*mr).fid.ops.close)(mr.cast()))?;
            }
            let address = if self.mr_mode & FI_MR_VIRT_ADDR != 0 { span.address } else { 0 };
            let remote = Remote { address: address as u64, key: (*mr).own.key };
            Ok(Registration { mr, descriptor: (*mr).own.descriptor, remote })
        }
    }

    /// Ends a registration of this port.
    pub fn close(&mut self, Registration { mr, .. }: Registration) {
        // SAFETY: it is open, and this was its only handle.
        unsafe { ((*mr).fid.ops.close)(mr.cast()) };
    }

    /// Posts a buffer for the next message from any peer.
    ///
    /// # Safety
    /// The memory and the context are the provider's until the operation has completed.
    pub unsafe fn receive(&mut self, Local { span, descriptor, context }: Local) -> Posted {
        let (ep, Span { address, len }) = (self.endpoint, span);
        // SAFETY: the caller's promise.
        let status =
            unsafe { ((*ep).own.msg.recv)(ep, address, len, descriptor, FI_ADDR_UNSPEC, context) };
        self.posted("fi_recv", status)
    }

    /// Posts a message.
    ///
    /// # Safety
    /// As for [`receive`](Self::receive), and `peer` comes from [`insert`](Self::insert).
    pub unsafe fn send(&mut self, Local { span, descriptor, context }: Local, peer: u64) -> Posted {
        let (ep, Span { address, len }) = (self.endpoint, span);
        // SAFETY: the caller's promise.
        let status = unsafe { ((*ep).own.msg.send)(ep, address, len, descriptor, peer, context) };
        self.posted("fi_send", status)
    }

    /// Sends a copy, and has no completion.
    ///
    /// # Safety
    /// `peer` comes from [`insert`](Self::insert), and the bytes are few enough.
    pub unsafe fn inject(&mut self, bytes: &[u8], peer: u64) -> Posted {
        let ep = self.endpoint;
        // SAFETY: the caller's promise.
        let status = unsafe { ((*ep).own.msg.inject)(ep, bytes.as_ptr(), bytes.len(), peer) };
        self.posted("fi_inject", status)
    }

    /// Reads or writes the peer's memory. A write completes once it has been delivered.
    ///
    /// # Safety
    /// As for [`send`](Self::send).
    pub unsafe fn transfer(
        &mut self,
        direction: Direction,
        local: Local,
        (peer, Remote { address, key }): (u64, Remote),
    ) -> Posted {
        let (ep, there) = (self.endpoint, RmaIov { address, len: local.span.len, key });
        let message = RmaMessage {
            iov: &local.span,
            descriptors: &local.descriptor,
            iov_count: 1,
            peer,
            rma_iov: &there,
            rma_iov_count: 1,
            context: local.context,
            data: 0,
        };
        // SAFETY: the caller's promise. Without `FI_ASYNC_IOV`, the lists are read during the call.
        unsafe {
            let RmaOps { readmsg, writemsg, .. } = (*ep).own.rma;
            match direction {
                Direction::Read => self.posted("fi_read", readmsg(ep, &message, FI_COMPLETION)),
                Direction::Write => {
                    let flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
                    self.posted("fi_write", writemsg(ep, &message, flags))
                }
            }
        }
    }

    /// Makes progress, and gives what has completed.
    #[inline]
    pub fn poll<'a>(
        &mut self,
        room: &'a mut [CqEntry],
    ) -> std::result::Result<&'a [CqEntry], Failure> {
        // SAFETY: it fills at most so many entries.
        match unsafe { ((*self.queue).own.read)(self.queue, room.as_mut_ptr(), room.len()) } {
            count @ 0.. => Ok(&room[..count as usize]),
            status if is_again(status) => Ok(&[]),
            status => Err(self.failure(status)),
        }
    }

    #[cold]
    fn failure(&mut self, mut status: isize) -> Failure {
        let mut entry = CqError::default();
        // SAFETY: it fills one entry, of which no version is longer than this.
        let mut read = || unsafe { ((*self.queue).own.readerr)(self.queue, &mut entry, 0) };
        if status == -FI_EAVAIL && read() > 0 {
            status = entry.error as isize;
        }
        Failure { context: entry.context, cause: self.calls.words(status) }
    }

    /// What becomes readable when there is work, once [`may_sleep`](Self::may_sleep) has held.
    pub fn waker(&self) -> Option<BorrowedFd<'static>> {
        // SAFETY: the queue is never closed.
        self.waker.map(|waker| unsafe { BorrowedFd::borrow_raw(waker) })
    }

    /// Whether nothing is left to poll for.
    pub fn may_sleep(&mut self) -> bool {
        let (fabric, mut queue) = (self.fabric, self.queue.cast());
        // SAFETY: the list holds one open queue, which has a descriptor.
        let try_wait = |_| unsafe { ((*fabric).own.trywait)(fabric, &mut queue, 1) };
        self.waker.map(try_wait).is_none_or(|status| !is_again(status as isize))
    }

    #[inline]
    fn posted(&self, call: &str, status: isize) -> Posted {
        if is_again(status) { Ok(false) } else { check(self.calls, call, status).map(|()| true) }
    }
}

fn is_again(status: isize) -> bool {
    status == -libc::EAGAIN as isize
}

#[inline]
fn check(calls: Calls, call: &str, status: isize) -> std::result::Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("{call} has failed: {}", calls.words(status))) }
}
