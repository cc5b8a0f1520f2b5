//! The seam for networks: what an [`Endpoint`](crate::Endpoint) needs of one, and what the layers
//! above may ask about a peer in place of where it is.

use crate::net::{MAX_FRAME, MAX_RUN};
use crate::{Header, Host, MAX_PAYLOAD, Process, Record, Span};

/// What a peer can do.
pub struct Capabilities {
    /// It can map this process's [`SharedMemory`](crate::SharedMemory), and ring its bells.
    pub shares_memory: bool,
    /// The longest payload that can reach it as one record.
    pub longest_record: usize,
    /// The longest run that it takes [from where that lies](crate::Endpoint::try_send_run), or 0.
    pub longest_run: usize,
    /// It can [transfer](crate::Endpoint::start_transfer) to and from this process's regions.
    pub has_rdma: bool,
}

/// Consecutive bytes of the program's, to be sent from where they lie.
#[derive(Clone, Copy)]
pub struct SourceRun<'a> {
    /// Where that is.
    pub span: Span,
    /// Fills a slice with those from an offset on, for what the network does not take at once.
    pub copy: &'a dyn Fn(usize, &mut [u8]),
}

/// When a record for a far process must leave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Before the call returns, if there is room.
    Now,
    /// The same, unless it is one of a burst. Then it leaves with the others: when the endpoint
    /// next receives, and after 0.1 ms at the latest.
    Soon,
}

const BY_RING: Capabilities = Capabilities {
    shares_memory: true,
    longest_record: MAX_PAYLOAD,
    longest_run: 0,
    has_rdma: false,
};
const BY_SOCKET: Capabilities = Capabilities {
    shares_memory: false,
    longest_record: MAX_FRAME,
    longest_run: MAX_RUN,
    has_rdma: false,
};
const BY_LIBFABRIC: Capabilities = Capabilities { shares_memory: false, has_rdma: true, ..BY_RING };

impl Host {
    /// What `peer` can do. [`can_single_copy`](Self::can_single_copy) has to be found by trial.
    #[inline]
    pub fn capabilities(&self, peer: Process) -> &'static Capabilities {
        match self.is_near(peer) {
            true => &BY_RING,
            false if self.has_rdma() && peer.index() < self.first_outsider() => &BY_LIBFABRIC,
            false => &BY_SOCKET,
        }
    }
}

/// Carries records, in order for each pair, between processes that share no memory.
///
/// No method waits. One that declines has this rank's bells rung when it is worth trying again,
/// and a peer that cannot be reached becomes the host's [loss](Host::loss).
pub(crate) trait Fabric: Send {
    /// As [`Endpoint::try_send`](crate::Endpoint::try_send).
    fn try_send(
        &mut self,
        to: Process,
        head: (u8, Header),
        urgency: Urgency,
        len: usize,
        fill: &mut dyn FnMut(&mut [u8]),
    ) -> bool;

    /// Hands over the records that have arrived, and says whether anything had.
    fn receive(&mut self, take: &mut dyn FnMut(Process, Record<'_>)) -> bool;

    /// Whether `peer` has ended in good order. Records for it are dropped.
    fn has_departed(&self, peer: Process) -> bool;

    /// Whether a peer has said farewell whose end only a timer will show.
    fn awaits_departure(&self) -> bool {
        false
    }

    /// Whether records wait for a peer that has not yet been reached.
    fn is_connecting(&self) -> bool;

    /// Tells every peer that this process may end, and says whether all that it sent has arrived.
    fn take_leave(&mut self) -> bool;

    /// Takes that back.
    fn rejoin(&mut self);
}
