//! Reading and writing the memory of a peer on another host, in which its program takes no part.
//!
//! The owner makes a [`Region`], and tells the peer its [`Remote`]. Every registration, of either
//! side, passes through `Port::register`.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::libfabric::{Libfabric, Registration};
use crate::{Header, Host, Process, Span};

/// The source of a shorter write has been read when its transfer has started.
pub const STAGED_BELOW: usize = 64 << 10;

/// What a transfer does to the peer's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    Read,
    Write,
}

/// What memory is registered for.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Access {
    /// Every operation of this process.
    Slots,
    /// The local side of its transfers.
    Own(Direction),
    PeersRead,
    PeersReadAndWrite,
}

/// A place in a region, as its peers name it.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Remote {
    /// A virtual address or an offset, as the provider has it.
    pub address: u64,
    pub key: u64,
}

impl Remote {
    /// The place so many bytes further.
    pub fn plus(self, offset: usize) -> Remote {
        Remote { address: self.address + offset as u64, ..self }
    }
}

/// One read or write.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Transfer {
    pub peer: Process,
    pub direction: Direction,
    /// It is not empty.
    pub local: Span,
    pub remote: Remote,
    /// The kind and header of the record that seems to come from the peer once all has arrived.
    pub ending: (u8, Header),
}

/// Memory that peers can reach until this is dropped.
pub struct Region {
    fabric: &'static Libfabric,
    registration: Option<Registration>,
    /// Its first byte.
    pub remote: Remote,
}

impl Host {
    /// Whether the job's other hosts are reached by a network with transfers.
    pub fn has_rdma(&self) -> bool {
        self.libfabric.get().is_some()
    }

    /// `None` if the network has no transfers, or refuses this memory.
    ///
    /// # Safety
    /// The memory stays valid for `access` as long as the region.
    pub unsafe fn register(&self, span: Span, access: Access) -> Option<Region> {
        let fabric = self.libfabric.get().filter(|_| span.len > 0)?;
        let mut carrier = fabric.carrier();
        // SAFETY: the caller's promise.
        let registration = unsafe { carrier.port.register(span, access) }.ok()?;
        match access {
            Access::PeersRead => carrier.expect_transfer(span.len),
            Access::PeersReadAndWrite => self.stop_counting_news(),
            _ => {}
        }
        Some(Region { fabric, remote: registration.remote, registration: Some(registration) })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if let Some(registration) = self.registration.take() {
            self.fabric.carrier().port.close(registration);
        }
    }
}
