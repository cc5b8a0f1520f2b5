//! Sends, receives and probes (chapter 3).

use std::fmt;

use transom_comm::{self as raw, bail};
use transom_datatype::Buffer;

use super::envelope::pattern;
use super::transfer::{Incoming, Outgoing, Swap, Transfer};
use super::values::zeroed_vec;
use super::{Communicator, Peer, SourcePattern, TagPattern};
use crate::buffer::Lease;
use crate::form::{Form, Lent, Outcome};
use crate::{Destination, Element, Request, Result, SendMode, Source, Status, Tag};

impl<F> Communicator<F> {
    /// Sends `buffer`. A long message is done only once it has been received.
    #[inline]
    pub fn send<B: Source>(&self, buffer: B, to: impl Into<Peer>, tag: Tag) -> Outcome<F, B>
    where
        F: Form<B>,
    {
        self.send_with(SendMode::Standard, buffer, to, tag)
    }

    /// Sends `buffer` in another mode. A buffered send needs no buffer to be attached, and a ready
    /// send is harmless if the receive is late.
    #[inline]
    pub fn send_with<B: Source>(
        &self,
        mode: SendMode,
        buffer: B,
        to: impl Into<Peer>,
        tag: Tag,
    ) -> Outcome<F, B>
    where
        F: Form<B>,
    {
        let _call = raw::Call::enter("Communicator::send");
        self.form.perform(buffer, |buffer, lease| {
            Ok(Transfer(
                self.raw(),
                Outgoing { buffer: buffer.lend(lease), to: to.into().0, tag, mode },
            ))
        })
    }

    /// Receives a message into the start of `buffer`. One that does not fit is an error.
    #[inline]
    pub fn receive<B: Destination>(
        &self,
        buffer: B,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Outcome<F, B, Status>
    where
        F: Form<B>,
    {
        let _call = raw::Call::enter("Communicator::receive");
        self.form.perform(buffer, |buffer, lease| {
            Ok(Transfer(
                self.raw(),
                Incoming { buffer: buffer.lend(lease), pattern: pattern(from, tag) },
            ))
        })
    }

    /// Sends and receives at the same time, both with `tag`, so that a ring of ranks cannot deadlock.
    pub fn send_receive<S: Source, D: Destination>(
        &self,
        send: S,
        to: impl Into<Peer>,
        receive: D,
        from: impl Into<SourcePattern>,
        tag: Tag,
    ) -> Outcome<F, (S, D), Status>
    where
        F: Form<(S, D)>,
    {
        let _call = raw::Call::enter("Communicator::send_receive");
        self.form.perform((send, receive), |(send, receive), lease| {
            let outgoing = Outgoing {
                buffer: send.lend(lease),
                to: to.into().0,
                tag,
                mode: SendMode::Standard,
            };
            let incoming = Incoming { buffer: receive.lend(lease), pattern: pattern(from, tag) };
            Ok(Transfer(self.raw(), Swap(outgoing, incoming)))
        })
    }

    /// Sends `buffer`, and replaces it by the message received.
    pub fn send_receive_in_place<B: Destination>(
        &self,
        buffer: B,
        to: impl Into<Peer>,
        from: impl Into<SourcePattern>,
        tag: Tag,
    ) -> Outcome<F, B, Status>
    where
        F: Form<B>,
    {
        let _call = raw::Call::enter("Communicator::send_receive_in_place");
        self.form.perform(buffer, |buffer, lease| {
            let buffer = buffer.lend(lease);
            let outgoing =
                Outgoing { buffer: buffer.clone(), to: to.into().0, tag, mode: SendMode::Buffered };
            Ok(Transfer(
                self.raw(),
                Swap(outgoing, Incoming { buffer, pattern: pattern(from, tag) }),
            ))
        })
    }
}

impl Communicator {
    /// Receives a message of exactly one element.
    pub fn receive_value<T: Element>(
        &self,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Result<(T, Status)> {
        let mut value = [T::zeroed()];
        let status = self.receive(&mut value, from, tag)?;
        if status.bytes() != T::datatype().size() {
            bail!(
                Count,
                "{} bytes arrived, but a {} has {}",
                status.bytes(),
                std::any::type_name::<T>(),
                T::datatype().size()
            );
        }
        Ok((value[0], status))
    }

    /// Receives a message of any length.
    pub fn receive_vec<T: Element>(
        &self,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Result<(Vec<T>, Status)> {
        let message = self.claim(from, tag)?;
        let status = message.status();
        Ok((message.receive_vec()?, status))
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(
        &self,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Result<Status> {
        let _call = raw::Call::enter("Communicator::probe");
        let Some(pattern) = pattern(from, tag) else { return Ok(Status::default()) };
        Ok(Status::from_raw(self.raw().probe(pattern)?, true))
    }

    /// Like [`probe`](Self::probe), if such a message has arrived.
    pub fn try_probe(
        &self,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Result<Option<Status>> {
        let _call = raw::Call::enter("Communicator::try_probe");
        let Some(pattern) = pattern(from, tag) else { return Ok(Some(Status::default())) };
        Ok(self.raw().try_probe(pattern)?.map(|status| Status::from_raw(status, true)))
    }

    /// Waits for a message, and takes it out of the reach of other threads' receives.
    pub fn claim(
        &self,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Result<Message> {
        let _call = raw::Call::enter("Communicator::claim");
        pattern(from, tag).map(|pattern| self.raw().claim(pattern)).transpose().map(Message)
    }

    /// Like [`claim`](Self::claim), if such a message has arrived.
    pub fn try_claim(
        &self,
        from: impl Into<SourcePattern>,
        tag: impl Into<TagPattern>,
    ) -> Result<Option<Message>> {
        let _call = raw::Call::enter("Communicator::try_claim");
        let Some(pattern) = pattern(from, tag) else { return Ok(Some(Message(None))) };
        Ok(self.raw().try_claim(pattern)?.map(|message| Message(Some(message))))
    }
}

/// A message that has been [claimed](Communicator::claim). Dropping it discards the data.
#[must_use = "dropping a message discards it"]
pub struct Message(Option<raw::Message>);

impl Message {
    /// Its source, tag and length.
    pub fn status(&self) -> Status {
        self.0
            .as_ref()
            .map_or_else(Status::default, |message| Status::from_raw(message.status(), true))
    }

    fn accept(self, buffer: &Buffer) -> raw::Request {
        match self.0 {
            Some(message) => message.start_receive(buffer),
            None => raw::Request::done(Ok(raw::Status::default())),
        }
    }

    /// Receives it into the start of `buffer`.
    pub fn receive(self, mut buffer: impl Destination) -> Result<()> {
        let _call = raw::Call::enter("Message::receive");
        // SAFETY: the receive is over before `buffer` is dropped.
        self.accept(&buffer.lend(unsafe { Lease::new() })).wait().map(drop)
    }

    /// Starts to receive it into the start of `buffer`.
    pub fn start_receive<B: Destination + 'static>(self, buffer: B) -> Request<'static, B> {
        let _call = raw::Call::enter("Message::start_receive");
        let (has_source, mut buffer) = (self.0.is_some(), Lent::new(buffer));
        // SAFETY: the request keeps the buffer, which borrows nothing, until the receive is over.
        let request = self.accept(&buffer.get().lend(unsafe { Lease::new() }));
        Request::new(request, buffer, has_source)
    }

    /// Receives it into a new vector.
    pub fn receive_vec<T: Element>(self) -> Result<Vec<T>> {
        let (status, size) = (self.status(), T::datatype().size());
        if status.count::<T>() * size != status.bytes() {
            bail!(
                Count,
                "{} bytes arrived, which is no whole number of {} with {size} each",
                status.bytes(),
                std::any::type_name::<T>()
            );
        }
        let mut elements = zeroed_vec(status.count::<T>())?;
        self.receive(&mut elements)?;
        Ok(elements)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.status()).finish()
    }
}
