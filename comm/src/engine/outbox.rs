//! Records that wait for room in a ring, in order for each peer.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;
use transom_datatype::{Buffer, Outflow, StoreChoice, move_run};
use transom_transport::{Endpoint, Header, Host, ONE_LINE, SourceRun, Span};
use zerocopy::IntoBytes;

use super::wire::{Handshake, Kind};
use crate::completion::{Completion, Outcome};
use crate::{Error, Process};

/// Bytes on their way to a peer, a record at a time: the `head`, then some of a buffer.
pub struct Payload {
    /// That of the last record comes second.
    pub kinds: [Kind; 2],
    pub header: Header,
    pub head: Vec<u8>,
    pub buffer: Buffer,
    /// The packed offsets that have yet to leave.
    pub left: Range<usize>,
    pub completion: Option<Completion>,
    /// For long data of a GPU, from its first record on.
    pub outflow: Option<Box<Outflow>>,
}

impl Payload {
    pub fn new(kinds: [Kind; 2], header: Header, left: Range<usize>, buffer: Buffer) -> Payload {
        assert!(left.end <= buffer.len());
        Payload { kinds, header, head: Vec::new(), buffer, left, completion: None, outflow: None }
    }

    /// Nothing but a `head`, which the receiver puts together if it is cut.
    pub fn of_head(kind: Kind, header: Header, head: Vec<u8>) -> Payload {
        Payload { head, ..Payload::new([Kind::ServicePiece, kind], header, 0..0, Buffer::empty()) }
    }

    /// Sends the next record, if there is room.
    fn try_send(&mut self, endpoint: &mut Endpoint, way: Way) -> Step {
        let (to, start, left) = (way.to, self.left.start, self.head.len() + self.left.len());
        let is_run = way.longest_run > 0 && self.head.is_empty() && left > 0;
        let address = self.buffer.contiguous().filter(|_| is_run);
        let len =
            left.min(if address.is_some() { way.longest_run } else { endpoint.payload_limit(to) });
        let kinds = [self.kinds[0] as u8, self.kinds[usize::from(len == left)] as u8];
        let in_head = len.min(self.head.len());
        let is_sent = match address {
            Some(address) => {
                let span = Span { address: address + start, len };
                let copy = &|from, rest: &mut [u8]| self.buffer.pack(start + from, rest);
                endpoint.try_send_run(to, kinds, self.header, SourceRun { span, copy })
            }
            None => endpoint.try_send(to, kinds[1], self.header, len, |payload| {
                let (head, body) = payload.split_at_mut(in_head);
                head.copy_from_slice(&self.head[..in_head]);
                if self.outflow.is_none() {
                    self.outflow = Outflow::of(&self.buffer, self.left.clone());
                }
                match &mut self.outflow {
                    Some(outflow) => outflow.pack(start, body),
                    None => way.pack(&self.buffer, start, body),
                }
            }),
        };
        if !is_sent {
            return Step::NoRoom;
        }
        if len < left {
            self.head.drain(..in_head);
            self.left.start += len - in_head;
            return Step::Advanced;
        }
        if let Some(completion) = &self.completion {
            completion.finish(Outcome::default());
        }
        Step::Finished
    }
}

/// A peer, and how to store for it.
#[derive(Clone, Copy)]
struct Way<'a> {
    to: Process,
    longest_run: usize,
    store_choice: Option<&'a StoreChoice>,
}

impl<'a> Way<'a> {
    #[inline(always)]
    fn new(to: Process, host: &Host, store_choices: &'a [StoreChoice]) -> Self {
        Way {
            to,
            longest_run: host.capabilities(to).longest_run,
            store_choice: store_choices.get(to.index()),
        }
    }

    #[inline(always)]
    fn pack(self, buffer: &Buffer, from: usize, payload: &mut [u8]) {
        match self.store_choice {
            Some(store_choice) => store_choice.pack(buffer, from, payload),
            None => buffer.pack(from, payload),
        }
    }
}

enum Step {
    NoRoom,
    Advanced,
    Finished,
}

/// A record that fits a cache line.
#[derive(Clone, Copy)]
struct Short {
    kind: Kind,
    header: Header,
    len: usize,
    payload: [u8; ONE_LINE],
}

impl Short {
    const EMPTY: Short = Short {
        kind: Kind::Answer,
        header: Header { note: 0, context: 0, source: 0, tag: 0 },
        len: 0,
        payload: [0; ONE_LINE],
    };

    #[inline(always)]
    fn try_send(&self, endpoint: &mut Endpoint, to: Process) -> bool {
        let fill = |payload: &mut [u8]| copy_short(payload, &self.payload[..self.len]);
        endpoint.try_send_line(to, (self.kind as u8, self.header), self.len, fill)
            || endpoint.try_send(to, self.kind as u8, self.header, self.len, fill)
    }
}

/// `copy_from_slice` without a call.
#[inline(always)]
pub fn copy_short(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    let (to, source) = (to.as_mut_ptr().expose_provenance(), from.as_ptr().expose_provenance());
    // SAFETY: the slices are equally long.
    unsafe { move_run(to, source, from.len()) }
}

enum Queued {
    Data(Payload),
    Short(Short),
}

#[derive(Default)]
struct Backlog {
    in_order: VecDeque<Queued>,
    /// Long messages that the peer has pulled. The others go first, so that they need not wait behind these.
    streams: VecDeque<Payload>,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.in_order.is_empty() && self.streams.is_empty()
    }

    /// Sends one record if there is one and it has room.
    fn send_next(&mut self, endpoint: &mut Endpoint, way: Way) -> bool {
        let step = match (self.in_order.front_mut(), self.streams.front_mut()) {
            (Some(Queued::Data(pending)), _) => pending.try_send(endpoint, way),
            (Some(Queued::Short(short)), _) if short.try_send(endpoint, way.to) => Step::Finished,
            (Some(Queued::Short(_)), _) => Step::NoRoom,
            (None, Some(stream)) => stream.try_send(endpoint, way),
            (None, None) => return false,
        };
        if matches!(step, Step::Finished) && self.in_order.pop_front().is_none() {
            self.streams.pop_front();
        }
        !matches!(step, Step::NoRoom)
    }
}

/// The backlogs of all peers.
pub struct Outbox {
    host: &'static Host,
    /// One for each peer that shares memory.
    store_choices: Box<[StoreChoice]>,
    backlogs: FxHashMap<Process, Backlog>,
    /// The peers whose backlog is not empty.
    waiting: Vec<Process>,
    /// The only record that has come since a flush left nothing. Most answers need no backlog.
    lone: Short,
    lone_to: Option<Process>,
}

impl Outbox {
    pub fn new(host: &'static Host) -> Self {
        let store_choices = (0..host.observer().size()).map(|_| Default::default()).collect();
        Self {
            host,
            store_choices,
            backlogs: FxHashMap::default(),
            waiting: Vec::new(),
            lone: Short::EMPTY,
            lone_to: None,
        }
    }

    /// Fills the `payload` of a record for `to`, from packed offset `from` on.
    #[inline(always)]
    pub fn pack(&self, to: Process, buffer: &Buffer, from: usize, payload: &mut [u8]) {
        Way::new(to, self.host, &self.store_choices).pack(buffer, from, payload);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && !self.has_lone_record()
    }

    #[inline]
    pub fn has_lone_record(&self) -> bool {
        self.lone_to.is_some()
    }

    pub fn receivers(&self) -> impl Iterator<Item = Process> {
        self.waiting.iter().copied()
    }

    /// Whether a new message to `to` would overtake none.
    #[inline]
    pub fn is_clear_to(&self, to: Process) -> bool {
        self.is_empty() || self.backlogs.get(&to).is_none_or(|it| it.in_order.is_empty())
    }

    pub fn push_in_order(&mut self, to: Process, pending: Payload) {
        self.backlog(to).in_order.push_back(Queued::Data(pending));
    }

    pub fn push_control(&mut self, to: Process, kind: Kind, header: Header, handshake: Handshake) {
        self.push_short(to, kind, header, handshake.as_bytes());
    }

    /// Adds a record of up to [`ONE_LINE`] bytes.
    #[inline(always)]
    pub fn push_short(&mut self, to: Process, kind: Kind, header: Header, bytes: &[u8]) {
        let is_alone = self.is_empty();
        self.queue_lone_record();
        (self.lone_to, self.lone.kind, self.lone.header) = (Some(to), kind, header);
        self.lone.len = bytes.len();
        copy_short(&mut self.lone.payload[..bytes.len()], bytes);
        if !is_alone {
            self.queue_lone_record();
        }
    }

    pub fn push_stream(&mut self, to: Process, pending: Payload) {
        self.backlog(to).streams.push_back(pending);
    }

    /// Sends what has room, tells `note` to whom, and says whether anything had. A peer whose ring
    /// is full will ring the bell.
    pub fn flush(&mut self, endpoint: &mut Endpoint, mut note: impl FnMut(Process)) -> bool {
        if let Some(to) = self.lone_to.take_if(|to| self.lone.try_send(endpoint, *to)) {
            note(to);
            return true;
        }
        self.queue_lone_record();
        let mut sent = false;
        self.waiting.retain(|&to| {
            let Some(backlog) = self.backlogs.get_mut(&to) else { return false };
            while backlog.send_next(endpoint, Way::new(to, self.host, &self.store_choices)) {
                sent = true;
                note(to);
            }
            !backlog.is_empty()
        });
        sent
    }

    pub fn abandon(&mut self, peer: Process, error: &Error) {
        self.queue_lone_record();
        self.waiting.retain(|&to| to != peer);
        let Backlog { in_order, streams } = self.backlogs.remove(&peer).unwrap_or_default();
        let in_order = in_order.into_iter().filter_map(|queued| match queued {
            Queued::Data(pending) => Some(pending),
            Queued::Short(_) => None,
        });
        in_order
            .chain(streams)
            .flat_map(|pending| pending.completion)
            .for_each(|it| it.fail(error));
    }

    #[inline]
    fn queue_lone_record(&mut self) {
        if let Some(to) = self.lone_to.take() {
            let short = self.lone;
            self.backlog(to).in_order.push_back(Queued::Short(short));
        }
    }

    #[inline(never)]
    fn backlog(&mut self, to: Process) -> &mut Backlog {
        self.queue_lone_record();
        let backlog = self.backlogs.entry(to).or_default();
        if backlog.is_empty() {
            self.waiting.push(to);
        }
        backlog
    }
}
