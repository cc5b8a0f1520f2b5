//! A send, a receive, or both at once, as work for any form.

use transom_comm::{self as raw, Pattern, Request, SendMode};
use transom_datatype::Buffer;

use crate::form::{Restart, Work};
use crate::{Rank, Result, Status, Tag};

/// What is to be done, apart from the communicator.
pub(super) trait Traffic: Send + Sync + 'static {
    type Outcome;

    fn has_source(&self) -> bool;

    fn check(&self, comm: &raw::Communicator) -> Result<()>;

    fn run(&self, comm: &raw::Communicator) -> Result<Self::Outcome>;

    fn start(&self, comm: &raw::Communicator) -> Result<Request>;
}

pub(super) struct Transfer<'c, H>(pub &'c raw::Communicator, pub H);

impl<H: Traffic> Work for Transfer<'_, H> {
    type Outcome = H::Outcome;

    #[inline]
    fn has_source(&self) -> bool {
        self.1.has_source()
    }

    #[inline]
    fn run(self) -> Result<H::Outcome> {
        self.1.run(self.0)
    }

    #[inline]
    fn start(self) -> Result<Request> {
        self.1.start(self.0)
    }

    fn keep(self) -> Result<Restart> {
        let (comm, traffic) = (self.0.clone(), self.1);
        traffic.check(&comm)?;
        Ok(Box::new(move || traffic.start(&comm)))
    }
}

fn nothing() -> Result<Request> {
    Ok(Request::done(Ok(raw::Status::default())))
}

fn check_envelope(comm: &raw::Communicator, peer: Option<Rank>, tag: Option<Tag>) -> Result<()> {
    peer.map(|rank| comm.peer(rank)).transpose()?;
    tag.map_or(Ok(()), raw::check_tag)
}

pub(super) struct Outgoing {
    pub buffer: Buffer,
    pub to: Option<Rank>,
    pub tag: Tag,
    pub mode: SendMode,
}

impl Traffic for Outgoing {
    type Outcome = ();

    fn has_source(&self) -> bool {
        false
    }

    fn check(&self, comm: &raw::Communicator) -> Result<()> {
        check_envelope(comm, self.to, Some(self.tag))
    }

    #[inline]
    fn run(&self, comm: &raw::Communicator) -> Result<()> {
        self.to.map_or(Ok(()), |to| comm.send(&self.buffer, to, self.tag, self.mode))
    }

    #[inline]
    fn start(&self, comm: &raw::Communicator) -> Result<Request> {
        self.to.map_or_else(nothing, |to| comm.start_send(&self.buffer, to, self.tag, self.mode))
    }
}

pub(super) struct Incoming {
    pub buffer: Buffer,
    /// `None` for no source.
    pub pattern: Option<Pattern>,
}

impl Traffic for Incoming {
    type Outcome = Status;

    fn has_source(&self) -> bool {
        self.pattern.is_some()
    }

    fn check(&self, comm: &raw::Communicator) -> Result<()> {
        self.pattern.map_or(Ok(()), |pattern| check_envelope(comm, pattern.source, pattern.tag))
    }

    #[inline]
    fn run(&self, comm: &raw::Communicator) -> Result<Status> {
        let Some(pattern) = self.pattern else { return Ok(Status::default()) };
        Ok(Status::from_raw(comm.receive(&self.buffer, pattern)?, true))
    }

    #[inline]
    fn start(&self, comm: &raw::Communicator) -> Result<Request> {
        self.pattern.map_or_else(nothing, |pattern| comm.start_receive(&self.buffer, pattern))
    }
}

pub(super) struct Swap(pub Outgoing, pub Incoming);

impl Traffic for Swap {
    type Outcome = Status;

    fn has_source(&self) -> bool {
        self.1.has_source()
    }

    fn check(&self, comm: &raw::Communicator) -> Result<()> {
        self.0.check(comm).and(self.1.check(comm))
    }

    fn run(&self, comm: &raw::Communicator) -> Result<Status> {
        self.check(comm)?;
        let sending = self.0.start(comm)?;
        let received = self.1.run(comm);
        sending.wait().and(received)
    }

    fn start(&self, comm: &raw::Communicator) -> Result<Request> {
        self.check(comm)?;
        let sending = self.0.start(comm)?;
        // The send is using its buffer now, so an error has to wait for it.
        let receiving = self.1.start(comm).unwrap_or_else(|error| Request::done(Err(error)));
        Ok(Request::pair(sending, receiving))
    }
}
