//! Receives, probes, and the calls that both send and receive.

use transom_comm::{Communicator, Pattern, Rank, Request as Started, SendMode, Tag};

use super::send::sent;
use super::{checked_pattern, pattern, peer};
use crate::prelude::*;

#[inline(always)]
fn receive(
    comm: &Communicator,
    data: &Buffer,
    pattern: Option<Pattern>,
    status: Statuses,
) -> Result<()> {
    let Some(pattern) = pattern else {
        status.set(CStatus::from_nobody());
        return Ok(());
    };
    match comm.try_receive_into(data, pattern) {
        Some(received) => status.set(received),
        None => receive_by_request(comm, data, pattern, status)?,
    }
    Ok(())
}

/// Gives the status even of a message that did not fit.
#[inline(never)]
fn receive_by_request(
    comm: &Communicator,
    data: &Buffer,
    pattern: Pattern,
    status: Statuses,
) -> Result<()> {
    let request = comm.start_receive(data, pattern)?;
    let result = request.wait();
    status.set(request.status().unwrap_or_default());
    Ok(result.map(drop)?)
}

#[inline]
fn start_receive(comm: &Communicator, data: &Buffer, pattern: Option<Pattern>) -> Result<Started> {
    pattern.map_or_else(
        || Ok(Request::from_nobody()),
        |pattern| Ok(comm.start_lasting_receive(data, pattern)?),
    )
}

#[inline(always)]
pub fn mpi_recv(
    data: Data,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    status: Statuses,
) -> Result<()> {
    #[inline(never)]
    fn any(data: Data, source: i32, tag: Tag, comm: Ref<Comm>, status: Statuses) -> Result<()> {
        receive(&comm, &data.buffer()?, pattern(&comm, source, tag)?, status)
    }
    let (Some((scalar, count)), Ok(from)) = (data.scalars(), Rank::try_from(source)) else {
        return any(data, source, tag, comm, status);
    };
    let tag = (tag != mpi::ANY_TAG).then_some(tag);
    // SAFETY: an `Address` has room for the data that the call describes.
    match unsafe { comm.try_receive_run(data.address.get(), count * scalar.size(), from, tag) } {
        Some(received) => status.set(received),
        None => {
            receive_by_request(&comm, &data.buffer()?, Pattern { source: Some(from), tag }, status)?
        }
    }
    Ok(())
}

#[inline(always)]
pub fn mpi_irecv(
    data: Data,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    #[inline(never)]
    fn any(data: Data, source: i32, tag: Tag, comm: Ref<Comm>) -> Result<Started> {
        start_receive(&comm, &data.buffer()?, pattern(&comm, source, tag)?)
    }
    let (from, address) = (source as Rank, data.address.get());
    let started = match data.scalars() {
        // SAFETY: an `Address` has room for the data that the call describes. A negative rank is too high.
        Some((it, count)) => unsafe {
            comm.try_start_receive_run(address, count * it.size(), from, tag)
        },
        None => None,
    };
    request.set_started(started.map_or_else(|| any(data, source, tag, comm), Ok)?, comm)
}

pub fn mpi_recv_init(
    data: Buffer,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    let (pattern, core) = (checked_pattern(&comm, source, tag)?, Communicator::clone(&comm));
    request.set_persistent(move || start_receive(&core, &data, pattern), comm)
}

/// A send and a receive, of which the send has started.
struct Exchange {
    send: Started,
    pattern: Option<Pattern>,
}

impl Exchange {
    /// Sends `data`, or a copy if the receive will replace it. Nothing starts if an argument is bad.
    fn begin(
        comm: &Comm,
        data: &Buffer,
        is_replaced: bool,
        [dest, send_tag, source, receive_tag]: [i32; 4],
    ) -> Result<Exchange> {
        let pattern = checked_pattern(comm, source, receive_tag)?;
        let send = match peer(comm, dest)? {
            None => sent(),
            Some(to) if is_replaced => comm.start_send_of_copy(data, to, send_tag)?,
            Some(to) => comm.start_send(data, to, send_tag, SendMode::Standard)?,
        };
        Ok(Exchange { send, pattern })
    }

    fn run(self, comm: &Comm, into: &Buffer, status: Statuses) -> Result<()> {
        let received = receive(comm, into, self.pattern, status);
        self.send.wait()?;
        received
    }

    fn start(self, comm: Ref<Comm>, into: &Buffer, request: Out<Request>) -> Result<()> {
        let receive = self.pattern.map(|pattern| comm.start_receive(into, pattern)).transpose()?;
        let receive = receive.unwrap_or_else(Request::from_nobody);
        request.set_started(Started::pair(self.send, receive), comm)
    }
}

pub fn mpi_sendrecv(
    data: Buffer,
    dest: i32,
    send_tag: Tag,
    into: Buffer,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    status: Statuses,
) -> Result<()> {
    Exchange::begin(&comm, &data, false, [dest, send_tag, source, tag])?.run(&comm, &into, status)
}

pub fn mpi_isendrecv(
    data: Buffer,
    dest: i32,
    send_tag: Tag,
    into: Buffer,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Exchange::begin(&comm, &data, false, [dest, send_tag, source, tag])?.start(comm, &into, request)
}

pub fn mpi_sendrecv_replace(
    data: Buffer,
    dest: i32,
    send_tag: Tag,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    status: Statuses,
) -> Result<()> {
    Exchange::begin(&comm, &data, true, [dest, send_tag, source, tag])?.run(&comm, &data, status)
}

pub fn mpi_isendrecv_replace(
    data: Buffer,
    dest: i32,
    send_tag: Tag,
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    request: Out<Request>,
) -> Result<()> {
    Exchange::begin(&comm, &data, true, [dest, send_tag, source, tag])?.start(comm, &data, request)
}

pub fn mpi_probe(source: i32, tag: Tag, comm: Ref<Comm>, status: Statuses) -> Result<()> {
    match pattern(&comm, source, tag)? {
        Some(pattern) => status.set(comm.probe(pattern)?),
        None => status.set(CStatus::from_nobody()),
    }
    Ok(())
}

pub fn mpi_iprobe(
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    flag: OutInt,
    status: Statuses,
) -> Result<()> {
    let found = match pattern(&comm, source, tag)? {
        Some(pattern) => comm.try_probe(pattern)?.map(CStatus::from),
        None => Some(CStatus::from_nobody()),
    };
    if let Some(found) = found {
        status.set(found);
    }
    flag.set(found.is_some())
}

pub fn mpi_mprobe(
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    message: Out<Message>,
    status: Statuses,
) -> Result<()> {
    let claimed = pattern(&comm, source, tag)?.map(|pattern| comm.claim(pattern)).transpose()?;
    hand_over(claimed, comm, message, status)
}

pub fn mpi_improbe(
    source: i32,
    tag: Tag,
    comm: Ref<Comm>,
    flag: OutInt,
    message: Out<Message>,
    status: Statuses,
) -> Result<()> {
    let attempt =
        pattern(&comm, source, tag)?.map(|pattern| comm.try_claim(pattern)).transpose()?;
    if let Some(None) = attempt {
        message.set_null();
        return flag.set(false);
    }
    flag.set(true)?;
    hand_over(attempt.flatten(), comm, message, status)
}

/// `None` is the message from `MPI_PROC_NULL`.
fn hand_over(
    claimed: Option<transom_comm::Message>,
    comm: Ref<Comm>,
    message: Out<Message>,
    status: Statuses,
) -> Result<()> {
    let Some(core) = claimed else {
        status.set(CStatus::from_nobody());
        message.set(Handle::of(mpi::MESSAGE_NO_PROC));
        return Ok(());
    };
    status.set(core.status());
    message.create(Message { core, blame: comm.into() })
}

fn accept(data: &Buffer, message: Out<Message>) -> Result<(Started, Blame)> {
    if message.peek() == Handle::of(mpi::MESSAGE_NO_PROC) {
        message.set_null();
        return Ok((Request::from_nobody(), Blame::Process));
    }
    message.free().map(|Message { core, blame }| (core.start_receive(data), blame))
}

pub fn mpi_mrecv(data: Buffer, message: Out<Message>, status: Statuses) -> Result<()> {
    let (receive, blame) = accept(&data, message)?;
    let result = receive.wait();
    status.set(receive.status().unwrap_or_default());
    result.map(drop).map_err(|error| Failure::from(error).blame(blame))
}

pub fn mpi_imrecv(data: Buffer, message: Out<Message>, request: Out<Request>) -> Result<()> {
    let (receive, blame) = accept(&data, message)?;
    request.set_started(receive, blame)
}
