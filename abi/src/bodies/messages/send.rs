//! Sends: four modes, each blocking, nonblocking and persistent.

use transom_comm::{Rank, Request as Started, SendMode, Tag, check_tag};

use super::peer;
use crate::prelude::*;

/// A send whose destination and tag are yet to be checked against the communicator.
struct Outgoing {
    data: Buffer,
    dest: i32,
    tag: Tag,
    mode: SendMode,
}

impl Outgoing {
    #[inline(always)]
    fn run(self, comm: Ref<Comm>) -> Result<()> {
        let Some(to) = peer(&comm, self.dest)? else { return Ok(()) };
        match self.mode {
            SendMode::Buffered => SendBuffer::send(&comm.into(), &self.data, to, self.tag),
            mode => Ok(comm.send(&self.data, to, self.tag, mode)?),
        }
    }

    #[inline(always)]
    fn start(self, comm: Ref<Comm>, request: Out<Request>) -> Result<()> {
        let started = match peer(&comm, self.dest)? {
            Some(to) if self.mode != SendMode::Buffered => {
                comm.start_send(&self.data, to, self.tag, self.mode)?
            }
            _ => self.run(comm).map(|()| sent())?,
        };
        request.set_sent(started, comm)
    }

    fn persist(self, comm: Ref<Comm>, request: Out<Request>) -> Result<()> {
        let to: Option<Rank> = peer(&comm, self.dest)?;
        to.map(|to| comm.peer(to)).transpose()?;
        check_tag(self.tag)?;
        let route = Route::from(comm);
        let start = move || match (to, self.mode) {
            (None, _) => Ok(sent()),
            (Some(to), SendMode::Buffered) => {
                SendBuffer::send(&route, &self.data, to, self.tag).map(|()| sent())
            }
            (Some(to), mode) => Ok(route.core.start_send(&self.data, to, self.tag, mode)?),
        };
        request.set_persistent_send(start, comm)
    }
}

#[inline]
pub(super) fn sent() -> Started {
    Started::done(Ok(Status::default()))
}

/// Declines whatever is amiss, and leaves the wording of errors to the general way.
#[inline(always)]
fn send_the_short_way(data: Data, dest: i32, tag: Tag, comm: Handle<Comm>) -> bool {
    let (Some((scalar, count)), Some(comm)) = (data.scalars(), comm.find()) else { return false };
    // SAFETY: an `Address` holds the data that the call describes. A negative rank becomes too high.
    unsafe { comm.try_send_run(data.address.get(), count * scalar.size(), dest as Rank, tag) }
}

#[inline(always)]
pub fn mpi_send(data: Data, dest: i32, tag: Tag, comm: Handle<Comm>) -> Result<()> {
    #[inline(never)]
    fn send(data: Data, dest: i32, tag: Tag, comm: Handle<Comm>) -> Result<()> {
        Outgoing { data: data.buffer()?, dest, tag, mode: SendMode::Standard }.run(comm.get()?)
    }
    if send_the_short_way(data, dest, tag, comm) { Ok(()) } else { send(data, dest, tag, comm) }
}

#[inline(always)]
pub fn mpi_isend(
    data: Data,
    dest: i32,
    tag: Tag,
    comm: Handle<Comm>,
    request: Out<Request>,
) -> Result<()> {
    #[inline(never)]
    fn start(
        data: Data,
        dest: i32,
        tag: Tag,
        comm: Handle<Comm>,
        request: Out<Request>,
    ) -> Result<()> {
        Outgoing { data: data.buffer()?, dest, tag, mode: SendMode::Standard }
            .start(comm.get()?, request)
    }
    if send_the_short_way(data, dest, tag, comm) {
        request.set_finished();
        return Ok(());
    }
    start(data, dest, tag, comm, request)
}

pub fn mpi_send_init(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Standard }.persist(comm, request)
}

pub fn mpi_ssend(data: Buffer, dest: i32, tag: Tag, comm: Ref<Comm>) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Synchronous }.run(comm)
}

pub fn mpi_issend(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Synchronous }.start(comm, request)
}

pub fn mpi_ssend_init(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Synchronous }.persist(comm, request)
}

pub fn mpi_rsend(data: Buffer, dest: i32, tag: Tag, comm: Ref<Comm>) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Ready }.run(comm)
}

pub fn mpi_irsend(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Ready }.start(comm, request)
}

pub fn mpi_rsend_init(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Ready }.persist(comm, request)
}

pub fn mpi_bsend(data: Buffer, dest: i32, tag: Tag, comm: Ref<Comm>) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Buffered }.run(comm)
}

pub fn mpi_ibsend(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Buffered }.start(comm, request)
}

pub fn mpi_bsend_init(
    data: Buffer,
    dest: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Outgoing { data, dest, tag, mode: SendMode::Buffered }.persist(comm, request)
}
