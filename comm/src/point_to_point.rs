//! Sends, receives and probes (chapter 3).

use transom_datatype::Buffer;

use crate::completion::Operation;
use crate::engine::{Arrival, Envelope, Outgoing};
use crate::state::engine;
use crate::{
    Communicator, Error, ErrorClass, Process, Rank, Request, Result, Status, Tag, bail, blocked,
    check, progress, try_wait_until,
};

/// When a send may finish (section 3.4).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SendMode {
    /// At once if the message is short, otherwise once it is received.
    #[default]
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
    /// The caller knows that the receive is posted. It is sent as `Standard` is.
    Ready,
    /// At once, from a private copy.
    Buffered,
}

/// Which messages a receive or probe takes. `None` is the wildcard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    /// The sender.
    pub source: Option<Rank>,
    /// The tag.
    pub tag: Option<Tag>,
}

/// Refuses a tag that no message can have.
#[inline]
pub fn check_tag(tag: Tag) -> Result<()> {
    if tag < 0 {
        bail!(Tag, "tag {tag} is negative; tags run from 0 to {}", Tag::MAX);
    }
    Ok(())
}

impl Communicator {
    /// Sends `buffer`, and returns when it may be used again.
    #[inline(always)]
    pub fn send(&self, buffer: &Buffer, to: Rank, tag: Tag, mode: SendMode) -> Result<()> {
        if mode == SendMode::Standard
            && let Some(address) = buffer.contiguous()
            // SAFETY: that run is the buffer.
            && unsafe { self.try_send_run(address, buffer.len(), to, tag) }
        {
            return Ok(());
        }
        self.send_any(buffer, to, tag, mode)
    }

    #[inline(never)]
    fn send_any(&self, buffer: &Buffer, to: Rank, tag: Tag, mode: SendMode) -> Result<()> {
        if mode == SendMode::Buffered {
            return self.start_send_of_copy(buffer, to, tag).map(drop);
        }
        let synchronous = mode == SendMode::Synchronous;
        let outgoing = Outgoing { synchronous, is_cancellable: false, ..self.outgoing(to, tag)? };
        let send = match check::is_on() {
            true => check::send(outgoing, buffer, mode, true)?,
            false => engine().start_send(outgoing, buffer, Vec::new()).into(),
        };
        send.wait().map(drop)
    }

    /// Starts to send `buffer`.
    #[inline]
    pub fn start_send(
        &self,
        buffer: &Buffer,
        to: Rank,
        tag: Tag,
        mode: SendMode,
    ) -> Result<Request> {
        if mode == SendMode::Buffered {
            return self
                .start_send_of_copy(buffer, to, tag)
                .map(|_| Request::done(Ok(Status::default())));
        }
        if check::is_on() {
            return check::send(self.outgoing(to, tag)?, buffer, mode, false);
        }
        let outgoing =
            Outgoing { synchronous: mode == SendMode::Synchronous, ..self.outgoing(to, tag)? };
        Ok(engine().start_send(outgoing, buffer, Vec::new()).into())
    }

    /// Sends a private copy of `buffer`, which is free at once. The request finishes when the copy has left.
    pub fn start_send_of_copy(&self, buffer: &Buffer, to: Rank, tag: Tag) -> Result<Request> {
        let outgoing = self.outgoing(to, tag)?;
        if check::is_on() {
            return check::send(outgoing, buffer, SendMode::Buffered, false);
        }
        start_copy(outgoing, buffer)
    }

    /// Receives into `buffer`.
    #[inline]
    pub fn receive(&self, buffer: &Buffer, pattern: Pattern) -> Result<Status> {
        if let Some(status) = self.try_receive_into(buffer, pattern) {
            return Ok(status);
        }
        self.start_receive(buffer, pattern)?.wait()
    }

    /// Tries a receive that needs no request, for as long as a wait would poll.
    #[inline(always)]
    pub fn try_receive_into(
        &self,
        buffer: &Buffer,
        Pattern { source, tag }: Pattern,
    ) -> Option<Status> {
        match buffer.contiguous() {
            // SAFETY: that run is the buffer.
            Some(address) => unsafe { self.try_receive_run(address, buffer.len(), source?, tag) },
            None => self.try_receive_scattered(buffer, source?, tag),
        }
    }

    #[inline(never)]
    fn try_receive_scattered(
        &self,
        buffer: &Buffer,
        from: Rank,
        tag: Option<Tag>,
    ) -> Option<Status> {
        self.try_receive(from, tag, buffer.len(), |payload| buffer.unpack(0, payload))
    }

    /// Starts to receive into `buffer`.
    #[inline]
    pub fn start_receive(&self, buffer: &Buffer, pattern: Pattern) -> Result<Request> {
        let (from, envelope) = self.incoming(pattern)?;
        Ok(post(from, envelope, buffer))
    }

    /// The status of the message that a receive would take, if one has arrived.
    pub fn try_probe(&self, pattern: Pattern) -> Result<Option<Status>> {
        let (_, envelope) = self.incoming(pattern)?;
        Ok(attempt(|| engine().probe(envelope)))
    }

    /// Waits for a message and gives its status.
    pub fn probe(&self, pattern: Pattern) -> Result<Status> {
        let (from, envelope) = self.incoming(pattern)?;
        insist(Operation::Receive(from, envelope), || engine().probe(envelope))
    }

    /// Takes a message that has arrived out of reach of other receives.
    pub fn try_claim(&self, pattern: Pattern) -> Result<Option<Message>> {
        let (_, envelope) = self.incoming(pattern)?;
        Ok(attempt(|| engine().claim(envelope)).map(Message::new))
    }

    /// Waits for a message and takes it out of reach of other receives.
    pub fn claim(&self, pattern: Pattern) -> Result<Message> {
        let (from, envelope) = self.incoming(pattern)?;
        insist(Operation::Receive(from, envelope), || engine().claim(envelope)).map(Message::new)
    }

    #[inline]
    pub(crate) fn outgoing(&self, to: Rank, tag: Tag) -> Result<Outgoing> {
        check_tag(tag)?;
        let envelope = Envelope::new(self.context(), Some(self.rank()), Some(tag));
        Ok(Outgoing { is_cancellable: true, ..Outgoing::new(self.peer(to)?, envelope) })
    }

    #[inline]
    fn incoming(&self, Pattern { source, tag }: Pattern) -> Result<(Option<Process>, Envelope)> {
        tag.map_or(Ok(()), check_tag)?;
        let from = source.map(|source| self.peer(source)).transpose()?;
        Ok((from, Envelope::new(self.context(), source, tag)))
    }
}

pub(crate) fn start_copy(outgoing: Outgoing, buffer: &Buffer) -> Result<Request> {
    let mut copy = Vec::new();
    if copy.try_reserve_exact(buffer.len()).is_err() {
        bail!(NoMem, "there is no memory for a copy of the {} bytes to send", buffer.len());
    }
    copy.resize(buffer.len(), 0);
    buffer.pack(0, &mut copy);
    // SAFETY: the send owns `copy` until it has finished, and moving a `Vec` leaves its bytes in place.
    let packed = unsafe { Buffer::of_bytes(copy.as_ptr().expose_provenance(), copy.len()) };
    Ok(engine().start_send(outgoing, &packed, copy).into())
}

#[inline]
fn post(from: Option<Process>, envelope: Envelope, buffer: &Buffer) -> Request {
    let start = || engine().start_receive(from, envelope, buffer).into();
    if check::is_on() { check::receive(buffer, start) } else { start() }
}

fn attempt<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    look().or_else(|| {
        progress();
        look()
    })
}

fn insist<T>(operation: Operation, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let mut found = None;
    try_wait_until(|| {
        found = look();
        if blocked::is_asked() {
            blocked::explain_operation(operation);
        }
        found.is_some()
    })?;
    Ok(found.expect("the wait ends once something is found"))
}

/// A message that a matched probe has claimed (section 3.8.2). Dropping it discards the data.
pub struct Message {
    status: Status,
    arrival: Option<Arrival>,
}

impl Message {
    fn new(arrival: Arrival) -> Self {
        Self { status: arrival.status(), arrival: Some(arrival) }
    }

    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Starts to receive it into `buffer`.
    pub fn start_receive(self, buffer: &Buffer) -> Request {
        let start = || self.start_unchecked(buffer);
        if check::is_on() { check::receive(buffer, start) } else { start() }
    }

    pub(crate) fn start_unchecked(mut self, buffer: &Buffer) -> Request {
        self.accept(buffer)
    }

    fn accept(&mut self, buffer: &Buffer) -> Request {
        match self.arrival.take() {
            Some(arrival) => engine().accept(arrival, buffer).into(),
            None => {
                Request::done(Err(Error::new(ErrorClass::Request, "the message has been received")))
            }
        }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        if self.arrival.is_some() {
            // The sender of a long message waits for an answer.
            self.accept(&Buffer::empty());
        }
    }
}
