//! The origin's half of the [service](crate::Service): queries out, answers in.
//!
//! It is the origin that sees to it that the target serves: each time that records have moved, it
//! rings the target's service bell, unless the target is polling and for as long as it is.

use std::ops::Range;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;
use transom_datatype::Buffer;
use transom_transport::spin::busy_wait;
use transom_transport::{Header, Host};

use super::outbox::Payload;
use super::wire::Kind;
use crate::completion::{Completion, Operation, Outcome, Spares};
use crate::{Context, Error, Process, Rank};

/// The number of every notice.
pub const UNANSWERED: u32 = u32::MAX;

/// Some of a buffer's data, by packed offsets.
pub type Stretch = (Buffer, Range<usize>);

/// What an origin sends a handler. The buffers are in use until its request has finished.
#[derive(Default)]
pub struct Query {
    /// A number for the handler, which takes no room.
    pub tag: u32,
    /// The origin has nothing to do until the answer comes, and nothing earlier is unanswered.
    pub is_awaited: bool,
    /// The first bytes.
    pub head: Vec<u8>,
    /// The rest, which are read when they leave.
    pub body: Option<Stretch>,
    /// What the answer's bytes fill, in order.
    pub results: SmallVec<[Stretch; 1]>,
}

impl Query {
    /// This takes the tag.
    #[inline]
    pub(super) fn header(&mut self, number: u32, context: Context, rank: Rank) -> Header {
        let tag = std::mem::take(&mut self.tag) as i32;
        Header { note: number, context: context.0, source: rank as u32, tag }
    }

    pub(super) fn take_payload(&mut self, kind: Kind, header: Header) -> Payload {
        let (buffer, left) = self.body.take().unwrap_or((Buffer::empty(), 0..0));
        let payload = Payload::new([Kind::ServicePiece, kind], header, left, buffer);
        Payload { head: std::mem::take(&mut self.head), ..payload }
    }
}

struct Unanswered {
    to: Process,
    results: SmallVec<[Stretch; 1]>,
    /// How many of those are full.
    filled: usize,
    completion: Completion,
}

/// A target whose bell this process can ring.
#[derive(Clone, Default)]
struct Target {
    unanswered: u32,
    is_alerted: bool,
    is_listed: bool,
}

pub struct Client {
    host: &'static Host,
    open: Slab<Unanswered>,
    pub spares: Spares,
    /// One for each process that shares memory.
    targets: Box<[Target]>,
    /// Those that had unanswered queries at the last alert, or have got some since.
    listed: Vec<Process>,
    /// Why notices were refused.
    refusals: FxHashMap<(Process, Context), Error>,
}

impl Client {
    pub fn new(host: &'static Host) -> Self {
        let targets = vec![Target::default(); host.observer().size()].into();
        let (open, spares, listed, refusals) = Default::default();
        Client { host, open, spares, targets, listed, refusals }
    }

    #[inline]
    pub fn has_targets(&self) -> bool {
        !self.listed.is_empty()
    }

    /// The number by which the answer to the next query will come.
    #[inline]
    pub fn next_number(&self) -> u32 {
        self.open.vacant_key() as u32
    }

    #[inline]
    pub fn begin(&mut self, to: Process, results: SmallVec<[Stretch; 1]>, completion: Completion) {
        if let Some(target) = self.targets.get_mut(to.index()) {
            (target.unanswered, target.is_alerted) = (target.unanswered + 1, false);
            // This process serves itself whenever it looks for the answer.
            if to != self.host.me() && !std::mem::replace(&mut target.is_listed, true) {
                self.listed.push(to);
            }
        }
        self.open.insert(Unanswered { to, results, filled: 0, completion });
    }

    #[inline]
    pub fn note_traffic(&mut self, with: Process) {
        if let Some(target) = self.targets.get_mut(with.index()) {
            target.is_alerted = false;
        }
    }

    /// Rings for the targets that may not know of their work; with `even_if_polling`, for all of them.
    #[inline]
    pub fn alert(&mut self, even_if_polling: bool) {
        self.listed.retain(|&process| {
            let target = &mut self.targets[process.index()];
            target.is_listed = target.unanswered > 0;
            let is_unaware = target.is_listed && !target.is_alerted;
            // It may be just between two calls.
            if is_unaware && (even_if_polling || !busy_wait(|| self.host.is_waiting(process))) {
                self.host.service_bell(process).ring();
                target.is_alerted = true;
            }
            target.is_listed
        });
    }

    /// Stores the next bytes of an answer, unless nobody has asked for them.
    #[inline]
    pub fn on_piece(&mut self, from: Process, number: u32, mut bytes: &[u8]) -> Option<()> {
        self.note_traffic(from);
        let query = self.open.get_mut(number as usize).filter(|it| it.to == from)?;
        while !bytes.is_empty() {
            let (buffer, left) = query.results.get_mut(query.filled)?;
            let part = bytes.split_off(..bytes.len().min(left.len()))?;
            buffer.unpack(left.start, part);
            left.start += part.len();
            query.filled += usize::from(left.start == left.end);
        }
        Some(())
    }

    #[cold]
    pub fn on_refusal(&mut self, from: Process, header: Header, reason: &[u8]) -> Option<()> {
        let error = Error::from_bytes(reason);
        if header.note != UNANSWERED {
            return self.finish(from, header.note, Some(error));
        }
        self.refusals.entry((from, Context(header.context))).or_insert(error);
        Some(())
    }

    /// Ends a query that has its whole answer, or an `error`.
    #[inline(always)]
    pub fn finish(&mut self, from: Process, number: u32, mut error: Option<Error>) -> Option<()> {
        let is_whole = |it: &&Unanswered| error.is_some() || it.filled == it.results.len();
        let query = self.open.get(number as usize).filter(|it| it.to == from).filter(is_whole)?;
        if !self.refusals.is_empty()
            && let Operation::Query(_, context) = query.completion.operation
        {
            error = self.refusals.remove(&(from, context)).or(error);
        }
        match error {
            // A constant is stored at once, where a value would pass through the stack.
            None => query.completion.finish(Outcome::default()),
            error => query.completion.finish(Outcome { error, ..Outcome::default() }),
        }
        self.spares.keep(self.open.remove(number as usize).completion);
        if let Some(target) = self.targets.get_mut(from.index()) {
            (target.unanswered, target.is_alerted) = (target.unanswered - 1, false);
        }
        Some(())
    }

    pub fn abandon(&mut self, peer: Process, error: &Error) {
        if let Some(target) = self.targets.get_mut(peer.index()) {
            target.unanswered = 0;
        }
        self.open.retain(|_, query| {
            if query.to == peer {
                query.completion.fail(error);
            }
            query.to != peer
        });
    }
}
