//! The target's half of the [service](crate::Service): queries in, answers out.

use std::borrow::Cow;
use std::time::Instant;

use rustc_hash::FxHashMap;
use transom_datatype::Buffer;
use transom_transport::{Header, Host, ONE_LINE};

use super::client::UNANSWERED;
use super::outbox::{Outbox, Payload};
use super::wire::Kind;
use crate::{Context, Error, ErrorClass, Group, Process, Rank, Result};

/// What a rank does for others, under the engine's lock: it must neither wait nor call MPI.
pub trait Handler: Send {
    /// Takes a query, whose bytes may be anything. It is answered now or later, or by the error.
    fn serve(&mut self, origin: Requester, query: &[u8], answers: &mut Answers<'_>) -> Result<()>;

    /// Whether it must be [resumed](Self::resume), because an answer depends on something else than queries.
    fn is_waiting(&self) -> bool {
        false
    }

    /// Looks at that again. It is called after each ring of the service bell, and by the time it returns.
    fn resume(&mut self, _: &mut Answers<'_>) -> Option<Instant> {
        None
    }
}

/// Who has sent a query, and the right to answer it.
pub struct Requester {
    /// Its rank in the service's communicator.
    pub rank: Rank,
    /// The query's.
    pub tag: u32,
    process: Process,
    context: Context,
    number: u32,
}

impl Requester {
    fn header(&self) -> Header {
        Header { note: self.number, context: self.context.0, ..Header::default() }
    }
}

/// Where a handler puts its answers.
pub struct Answers<'a>(&'a mut Outbox);

impl Answers<'_> {
    /// Answers with `bytes`.
    #[inline(always)]
    pub fn send<'b>(&mut self, origin: Requester, bytes: impl Into<Cow<'b, [u8]>>) {
        match bytes.into() {
            _ if origin.number == UNANSWERED => {}
            bytes if bytes.len() <= ONE_LINE => {
                self.0.push_short(origin.process, Kind::Answer, origin.header(), &bytes)
            }
            bytes => self.push(origin, Kind::Answer, bytes.into_owned(), Buffer::empty()),
        }
    }

    /// Answers with the data that `buffer` has when it leaves, which may be after later queries.
    pub fn stream(&mut self, origin: Requester, buffer: Buffer) {
        self.push(origin, Kind::Answer, Vec::new(), buffer);
    }

    fn refuse(&mut self, origin: Requester, error: &Error) {
        self.push(origin, Kind::Refusal, error.to_bytes(), Buffer::empty());
    }

    fn push(&mut self, origin: Requester, kind: Kind, head: Vec<u8>, body: Buffer) {
        let more = if kind == Kind::Answer { Kind::AnswerPiece } else { Kind::ServicePiece };
        let pending = Payload::new([more, kind], origin.header(), 0..body.len(), body);
        self.0.push_in_order(origin.process, Payload { head, ..pending });
    }
}

/// Who may ask a handler.
pub struct Members {
    pub needs_network: bool,
    pub group: Group,
}

#[derive(Default)]
pub struct Server {
    handlers: FxHashMap<Context, (Members, Box<dyn Handler>)>,
    with_network: usize,
    /// The process has left MPI, and the service thread stands in for it.
    pub is_lingering: bool,
    waiting: Vec<Context>,
    alarm: Option<Instant>,
}

impl Server {
    pub fn open(&mut self, context: Context, members: Members, handler: Box<dyn Handler>) {
        self.with_network += usize::from(members.needs_network);
        self.handlers.insert(context, (members, handler));
    }

    pub fn close(&mut self, context: Context) -> Option<Box<dyn Handler>> {
        let (members, handler) = self.handlers.remove(&context)?;
        self.with_network -= usize::from(members.needs_network);
        Some(handler)
    }

    pub fn is_empty(&self) -> bool {
        self.handlers.is_empty()
    }

    pub fn needs_network(&self) -> bool {
        self.with_network > 0 || self.is_lingering
    }

    /// When some handler wants to be resumed at the latest.
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn on_query(
        &mut self,
        from: Process,
        header: Header,
        query: &[u8],
        outbox: &mut Outbox,
    ) {
        let (context, rank) = (Context(header.context), header.source as Rank);
        let (tag, number) = (header.tag as u32, header.note);
        let origin = || Requester { rank, tag, process: from, context, number };
        let answers = &mut Answers(outbox);
        let found = self.handlers.get_mut(&context);
        let Some((_, handler)) =
            found.filter(|(members, _)| members.group.processes().get(rank) == Some(&from))
        else {
            let cause = "the target has freed the window or closed the file";
            // After a fault, ranks let go of these without waiting for each other.
            let class = match crate::host() {
                host if host.deaths().0 > 0 => ErrorClass::ProcFailed,
                host if host.is_troubled() => ErrorClass::Revoked,
                _ => ErrorClass::Other,
            };
            return answers.refuse(origin(), &Error::new(class, cause));
        };
        if let Err(error) = handler.serve(origin(), query, answers) {
            answers.refuse(origin(), &error);
        }
        if handler.is_waiting() && !self.waiting.contains(&context) {
            self.waiting.push(context);
        }
    }

    #[inline(never)]
    pub(super) fn resume(&mut self, host: &Host, outbox: &mut Outbox) {
        let before = self.alarm.take();
        self.waiting.retain(|context| {
            let Some((_, handler)) = self.handlers.get_mut(context) else { return false };
            self.alarm = self.alarm.into_iter().chain(handler.resume(&mut Answers(outbox))).min();
            handler.is_waiting()
        });
        if self.alarm.is_some() && self.alarm != before {
            host.service_bell(host.me()).ring();
        }
    }
}
