//! Sends, receives and probes (chapter 3).

use transom_datatype::Buffer;

use crate::completion::Operation;
use crate::engine::{Arrival, Envelope, Outgoing};
use crate::fault::{OnFailure, is_wary};
use crate::state::engine;
use crate::{
    Communicator, Context, Error, ErrorClass, Process, Rank, Request, Result, Status, Tag, bail,
    blocked, check, profile, progress, wait_unless,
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
        let send = match is_wary() {
            true => self.send_warily(outgoing, buffer, mode, true)?,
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
        if mode == SendMode::Standard
            && let Some(address) = buffer.contiguous()
            // SAFETY: that run is the buffer.
            && unsafe { self.try_send_run(address, buffer.len(), to, tag) }
        {
            return Ok(None.into());
        }
        self.start_any_send(buffer, to, tag, mode)
    }

    #[inline(never)]
    fn start_any_send(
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
        if is_wary() {
            return self.send_warily(self.outgoing(to, tag)?, buffer, mode, false);
        }
        let outgoing =
            Outgoing { synchronous: mode == SendMode::Synchronous, ..self.outgoing(to, tag)? };
        Ok(engine().start_send(outgoing, buffer, Vec::new()).into())
    }

    /// Sends a private copy of `buffer`, which is free at once. The request finishes when the copy has left.
    pub fn start_send_of_copy(&self, buffer: &Buffer, to: Rank, tag: Tag) -> Result<Request> {
        let outgoing = self.outgoing(to, tag)?;
        if is_wary() {
            return self.send_warily(outgoing, buffer, SendMode::Buffered, false);
        }
        start_copy(outgoing, buffer)
    }

    /// A fault is the request's error, unless nobody will look at that.
    #[cold]
    fn send_warily(
        &self,
        outgoing: Outgoing,
        buffer: &Buffer,
        mode: SendMode,
        blocks: bool,
    ) -> Result<Request> {
        let outgoing = Outgoing { synchronous: mode == SendMode::Synchronous, ..outgoing };
        profile::note_send(outgoing, buffer.len());
        match (self.fault_with(Some(outgoing.to)), mode) {
            (Some(error), SendMode::Buffered) => Err(error),
            (Some(error), _) => Ok(Request::done(Err(error))),
            _ if check::is_on() => check::send(outgoing, buffer, mode, blocks),
            (_, SendMode::Buffered) => start_copy(outgoing, buffer),
            _ => Ok(engine().start_send(outgoing, buffer, Vec::new()).into()),
        }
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
        self.post(buffer, pattern, OnFailure::Fail)
    }

    /// The same as C has it: if it is from any source, it is still pending after the error
    /// `ProcFailedPending`, and its buffer still in use.
    #[inline]
    pub fn start_lasting_receive(&self, buffer: &Buffer, pattern: Pattern) -> Result<Request> {
        self.post(buffer, pattern, OnFailure::Stay)
    }

    #[inline]
    fn post(&self, buffer: &Buffer, pattern: Pattern, on_failure: OnFailure) -> Result<Request> {
        let (from, envelope) = self.incoming(pattern)?;
        let start = || engine().start_receive(from, envelope, buffer).into();
        Ok(if is_wary() {
            self.post_warily(buffer, from.is_none().then_some(on_failure), start)
        } else {
            start()
        })
    }

    #[cold]
    fn post_warily(
        &self,
        buffer: &Buffer,
        wildcard: Option<OnFailure>,
        start: impl FnOnce() -> Request,
    ) -> Request {
        let receive = match self.fault_with(None) {
            Some(error) => return Request::done(Err(error)),
            None => watched(self.context(), buffer, start),
        };
        match wildcard {
            Some(on_failure) => self.heeding_failures(receive, on_failure),
            None => receive,
        }
    }

    /// The status of the message that a receive would take, if one has arrived.
    pub fn try_probe(&self, pattern: Pattern) -> Result<Option<Status>> {
        self.attempt(pattern, |envelope| engine().probe(envelope))
    }

    /// Waits for a message and gives its status.
    pub fn probe(&self, pattern: Pattern) -> Result<Status> {
        self.insist(pattern, |envelope| engine().probe(envelope), || None)
    }

    /// Takes a message that has arrived out of reach of other receives.
    pub fn try_claim(&self, pattern: Pattern) -> Result<Option<Message>> {
        Ok(self.attempt(pattern, |envelope| engine().claim(envelope))?.map(Message::new))
    }

    /// Waits for a message and takes it out of reach of other receives.
    pub fn claim(&self, pattern: Pattern) -> Result<Message> {
        self.claim_unless(pattern, || None)
    }

    pub(crate) fn claim_unless(
        &self,
        pattern: Pattern,
        obstacle: impl Fn() -> Option<Error>,
    ) -> Result<Message> {
        self.insist(pattern, |envelope| engine().claim(envelope), obstacle).map(Message::new)
    }

    fn attempt<T>(
        &self,
        pattern: Pattern,
        look: impl Fn(Envelope) -> Option<T>,
    ) -> Result<Option<T>> {
        let (from, envelope) = self.incoming(pattern)?;
        self.check_peer(None)?;
        let found = look(envelope).or_else(|| {
            progress();
            look(envelope)
        });
        if found.is_none() && blocked::is_asked() {
            blocked::explain_operation(Operation::Receive(from, envelope));
        }
        found.map_or_else(|| self.silence_of(from).map_or(Ok(None), Err), |found| Ok(Some(found)))
    }

    fn insist<T>(
        &self,
        pattern: Pattern,
        look: impl Fn(Envelope) -> Option<T>,
        obstacle: impl Fn() -> Option<Error>,
    ) -> Result<T> {
        let ((from, envelope), mut found) = (self.incoming(pattern)?, None);
        self.check_peer(None)?;
        let has_come = || {
            found = look(envelope);
            if blocked::is_asked() {
                blocked::explain_operation(Operation::Receive(from, envelope));
            }
            found.is_some()
        };
        wait_unless(has_come, || self.silence_of(from).or_else(&obstacle))?;
        Ok(found.expect("the wait ends once something is found"))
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

/// Starts a receive that the checks or a trace may want to follow.
fn watched(context: Context, buffer: &Buffer, start: impl FnOnce() -> Request) -> Request {
    profile::note_receive(
        context,
        if check::is_on() { check::receive(context, buffer, start) } else { start() },
    )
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
        match self.arrival.as_ref().map(Arrival::context).filter(|_| is_wary()) {
            Some(context) => watched(context, buffer, || self.start_unchecked(buffer)),
            None => self.start_unchecked(buffer),
        }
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
