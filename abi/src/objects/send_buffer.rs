//! The buffers of buffered sends (section 3.6).
//!
//! Each message waits in a private copy, so the attached memory is never touched. Its size still
//! limits what may be waiting, as in the standard's model.

use transom_comm::{Rank, Request, Tag};

use crate::prelude::*;

pub trait HasSendBuffer: Kind {
    fn send_buffer(&self) -> &SendBuffer;
}

pub struct SendBuffer(Lock<Option<Attached>>);

struct Attached {
    address: usize,
    size: usize,
    /// Sends that had not finished when last looked at, with the room that each takes.
    waiting: Vec<(Request, usize)>,
    used: usize,
}

impl Attached {
    fn has_room(&self, bytes: usize) -> bool {
        self.address == mpi::BUFFER_AUTOMATIC.size() || self.used + bytes <= self.size
    }

    fn reclaim(&mut self) {
        self.waiting.retain(|(send, _)| !send.is_complete());
        self.used = self.waiting.iter().map(|(_, room)| room).sum();
    }
}

impl SendBuffer {
    pub const fn new() -> SendBuffer {
        SendBuffer(Lock::new(None))
    }

    pub fn of_process() -> &'static SendBuffer {
        static BUFFER: SendBuffer = SendBuffer::new();
        &BUFFER
    }

    pub fn attach(&self, address: usize, size: i64) -> Result<()> {
        let size =
            if address == mpi::BUFFER_AUTOMATIC.size() { 0 } else { usize::from_c(size, "size")? };
        if address == 0 && size > 0 {
            bail!(Buffer, "the buffer of {size} bytes is a null pointer");
        }
        let mut attached = self.0.lock();
        if let Some(Attached { size: present @ 1.., .. }) = *attached {
            bail!(Buffer, "a buffer of {present} bytes is attached already: detach it first");
        } else if attached.as_ref().is_some_and(|present| present.has_room(1)) {
            bail!(Buffer, "MPI_BUFFER_AUTOMATIC is attached already: detach it first");
        }
        *attached = Some(Attached { address, size, waiting: Vec::new(), used: 0 });
        Ok(())
    }

    /// Waits for the messages to leave, and gives the address and size that were attached, or zeros.
    pub fn detach(&self) -> Result<(usize, usize)> {
        let Some(attached) = self.0.lock().take() else { return Ok((0, 0)) };
        attached.waiting.iter().try_for_each(|(send, _)| send.wait().map(drop))?;
        Ok((attached.address, attached.size))
    }

    /// A request that finishes when the messages that are waiting now have left.
    pub fn flush(&self) -> Request {
        let waiting =
            self.0.lock().as_ref().map(|attached| attached.waiting.clone()).unwrap_or_default();
        if waiting.is_empty() {
            return Request::done(Ok(Status::default()));
        }
        transom_comm::spawn(async move {
            for (send, _) in waiting {
                send.await?;
            }
            Ok(Status::default())
        })
    }

    /// Sends through the communicator's buffer, or else its session's, or else that of the process.
    pub fn send(route: &Route, data: &Buffer, to: Rank, tag: Tag) -> Result<()> {
        let (comm, session) = (route.comm.find(), route.session.find());
        let own =
            [comm.as_deref().map(Comm::send_buffer), session.as_deref().map(Session::send_buffer)];
        let buffer = own.into_iter().flatten().find(|buffer| buffer.0.lock().is_some());
        let buffer = buffer.unwrap_or(SendBuffer::of_process());

        let room = data.len() + mpi::BSEND_OVERHEAD.size();
        if buffer.0.lock().as_ref().is_some_and(|attached| !attached.has_room(room)) {
            transom_comm::progress();
        }
        let mut attached = buffer.0.lock();
        let Some(attached) = attached.as_mut() else {
            bail!(
                Buffer,
                "no buffer is attached for a buffered send of {} bytes: call MPI_Buffer_attach",
                data.len()
            );
        };
        // Looking through the list only when it is full keeps the cost per send constant.
        if !attached.has_room(room) || attached.waiting.len() == attached.waiting.capacity() {
            attached.reclaim();
            attached.waiting.reserve(attached.waiting.len());
        }
        if !attached.has_room(room) {
            let Attached { size, used, .. } = attached;
            bail!(
                Buffer,
                "the message needs {room} bytes with MPI_BSEND_OVERHEAD, and {used} of the {size} attached are in use"
            );
        }
        attached.waiting.push((route.core.start_send_of_copy(data, to, tag)?, room));
        attached.used += room;
        Ok(())
    }
}

/// What a send needs of its communicator. A persistent one may outlive the handle.
pub struct Route {
    pub core: transom_comm::Communicator,
    comm: Handle<Comm>,
    session: Handle<Session>,
}

impl From<Ref<Comm>> for Route {
    fn from(comm: Ref<Comm>) -> Route {
        Route {
            core: transom_comm::Communicator::clone(&comm),
            comm: comm.handle(),
            session: comm.session,
        }
    }
}
