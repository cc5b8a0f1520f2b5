//! The route to a rank that shares no memory with this one.
//!
//! An origin sends the target *errands*, as messages on the window's communicator. The target's
//! [`server`] runs them in order, on the library's thread if the program is computing, and
//! answers each. Small operations collect in one errand as the commands of [`crate::remote`].
//!
//! Each host has its own words for locks and exposures, which far ranks use through the server.
//!
//! Cost: a flush, an unlock or the end of an active epoch is one round trip. A lock is one more,
//! and `lock_all` one per host.

mod server;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use transom_comm::{
    Communicator, Courier, Error, ErrorClass, Need, Rank, Request, Result, Service, Tag, lacking,
    wait_until,
};
use transom_datatype::{Buffer, Datatype};
use transom_transport::{MAX_PAYLOAD, locked};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::Flavor;
use crate::control::Control;
use crate::protocol::{LockMode, Scope};
use crate::remote::{Action, Delivery, LEAST_ROOM, Latches, Order};
use server::Server;

const ERRAND: Tag = 0;
const ANSWER: Tag = 1;
/// Grants come whenever the lock is free, out of turn.
const GRANT: Tag = 2;
const LONG_PUT: Tag = 3;

/// An errand is always a short message, which leaves without asking.
const ERRAND_WORDS: usize = MAX_PAYLOAD / size_of::<u64>();
/// A longer run travels straight between the two buffers.
const LONG_RUN: usize = 64 << 10;
/// Bounds what waits at a target.
const MOST_UNANSWERED: usize = 64;

mod kind {
    pub const COMMANDS: u64 = 0;
    /// Commands that come back, with their results.
    pub const FETCHES: u64 = 1;
    pub const PUT: u64 = 2;
    /// Answered by the data, or by nothing if it is refused.
    pub const GET: u64 = 3;
    pub const POST: u64 = 4;
    pub const COMPLETE: u64 = 5;
    pub const LOCK: u64 = 6;
    pub const UNLOCK: u64 = 7;
    /// In an answer: these bytes are not attached.
    pub const REFUSED: u64 = 8;
}

/// The start of an errand and of its answer.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Head {
    kind: u64,
    /// The bytes at the target. For a lock, `start` is the index of its scope in [`scopes`].
    start: usize,
    end: usize,
}

const HEAD_BYTES: usize = size_of::<Head>();

fn head(kind: u64, Range { start, end }: Range<usize>) -> Head {
    Head { kind, start, end }
}

fn scopes(target: Rank) -> [Scope; 3] {
    [Scope::All, Scope::One(target, LockMode::Shared), Scope::One(target, LockMode::Exclusive)]
}

fn about_lock(kind: u64, scope: Scope) -> Head {
    let index = match scope {
        Scope::All => 0,
        Scope::One(_, LockMode::Shared) => 1,
        Scope::One(_, LockMode::Exclusive) => 2,
    };
    head(kind, index..index)
}

/// An errand that is being written, or whose answer is awaited in the same room.
#[derive(Default)]
struct Errand {
    room: Vec<u64>,
    used: usize,
    deliveries: Vec<Delivery>,
    /// The bytes that a long get asks for.
    long_get: Option<Range<usize>>,
}

/// This rank's dealings with one target.
#[derive(Default)]
struct Account {
    filling: Option<Errand>,
    unanswered: VecDeque<(u64, Request, Errand)>,
    /// The first bytes that the target has refused since the last completion.
    refused: Option<Range<usize>>,
}

#[derive(Default)]
struct Books {
    accounts: BTreeMap<Rank, Account>,
    /// Counts the errands that have been sent.
    serial: u64,
}

/// A window's dealings with its far ranks, in both directions.
pub(crate) struct Far {
    courier: Courier,
    /// Never held while waiting.
    books: Mutex<Books>,
    service: Service,
}

impl Far {
    pub fn start(communicator: &Communicator, control: &Arc<Control>, flavor: Flavor) -> Far {
        let courier = Courier(communicator.clone());
        let server =
            Arc::new(Server { courier: courier.clone(), control: control.clone(), flavor });
        let service =
            Service::start(&courier, (ERRAND, MAX_PAYLOAD), |errands| server.serve(errands));
        Far { courier, books: Mutex::default(), service }
    }

    /// Ends the server, once no rank has an errand for it.
    pub fn stop(&self) {
        self.service.stop();
    }

    /// As [`Link::issue`](crate::remote::Link::issue). `latch` is in the target's addresses.
    pub fn issue(
        &self,
        (target, latch): (Rank, usize),
        action: Action,
        base: usize,
        datatype: &Datatype,
        packed: Range<usize>,
    ) {
        if packed.len() >= LONG_RUN && datatype.layout().is_dense() {
            let start = base.wrapping_add_signed(datatype.true_lower_bound());
            match action {
                Action::Put(source) => return self.put_long(target, source, start),
                Action::Get(result) => {
                    let bytes = start..start + packed.len();
                    let errand = Errand { long_get: Some(bytes.clone()), ..Errand::default() };
                    let books = &mut locked(&self.books);
                    self.submit(books, target);
                    return self.dispatch(
                        books,
                        target,
                        head(kind::GET, bytes),
                        errand,
                        Some(result),
                    );
                }
                Action::Accumulate { .. } | Action::CompareAndSwap { .. } => {}
            }
        }
        let (cursor, latches) =
            (datatype.layout().cursor_at(packed.start), Latches { at_origin: 0, at_target: latch });
        let mut order = Order { action, base, cursor, left: packed, latches };
        while !order.left.is_empty() {
            if let Some(serial) = self.append(target, &mut order) {
                self.await_answers(Some(target), serial);
            }
        }
    }

    /// Writes one command. Gives an errand to wait for if too many are out.
    fn append(&self, target: Rank, order: &mut Order) -> Option<u64> {
        let books = &mut *locked(&self.books);
        let fresh =
            || Errand { room: vec![0; ERRAND_WORDS], used: HEAD_BYTES, ..Errand::default() };
        let errand = books.accounts.entry(target).or_default().filling.get_or_insert_with(fresh);
        let written = order.write_command(&mut errand.room.as_mut_bytes()[errand.used..]);
        errand.deliveries.extend(order.action.result().map(|result| Delivery {
            data: errand.used + written.data,
            packed: written.packed,
            result: result.clone(),
        }));
        errand.used += written.bytes;
        if MAX_PAYLOAD - errand.used < LEAST_ROOM {
            self.submit(books, target);
        }
        let unanswered = &books.accounts[&target].unanswered;
        (unanswered.len() > MOST_UNANSWERED).then(|| unanswered[0].0)
    }

    fn put_long(&self, target: Rank, source: &Buffer, start: usize) {
        let sent = {
            let books = &mut locked(&self.books);
            self.submit(books, target);
            let head = head(kind::PUT, start..start + source.len());
            self.dispatch(books, target, head, Errand::default(), None);
            self.courier.send(source, target, LONG_PUT)
        };
        wait_until(|| sent.is_complete());
    }

    /// Sends the commands that have collected for `target`.
    fn submit(&self, books: &mut Books, target: Rank) {
        let account = books.accounts.get_mut(&target);
        let Some(mut errand) = account.and_then(|it| it.filling.take()) else { return };
        errand.room.truncate((errand.used + Order::END_BYTES).div_ceil(size_of::<u64>()));
        errand.room.shrink_to_fit();
        let kind = if errand.deliveries.is_empty() { kind::COMMANDS } else { kind::FETCHES };
        self.dispatch(books, target, head(kind, 0..0), errand, None)
    }

    /// Sends an errand. Its answer goes to `result`, or else replaces it.
    fn dispatch(
        &self,
        books: &mut Books,
        target: Rank,
        head: Head,
        mut errand: Errand,
        result: Option<&Buffer>,
    ) {
        errand.room.resize(errand.room.len().max(HEAD_BYTES / size_of::<u64>()), 0);
        errand.room.as_mut_bytes()[..HEAD_BYTES].copy_from_slice(head.as_bytes());
        self.courier.send_copy(errand.room.as_bytes(), target, ERRAND);
        let room = errand.room.as_mut_bytes();
        // SAFETY: the books keep the room, untouched, until the answer has come. A window that
        // is dropped before that leaks them.
        let room = unsafe { Buffer::of_bytes(room.as_mut_ptr().expose_provenance(), room.len()) };
        let answer = self.courier.receive(result.unwrap_or(&room), target, ANSWER);
        books.serial += 1;
        let account = books.accounts.entry(target).or_default();
        account.unanswered.push_back((books.serial, answer, errand));
    }

    /// Sends `target` an errand without data, after all that has collected for it.
    fn tell(&self, target: Rank, head: Head) {
        let books = &mut locked(&self.books);
        self.submit(books, target);
        self.dispatch(books, target, head, Errand::default(), None);
        books.accounts.get_mut(&target).into_iter().for_each(Account::take_answers);
    }

    pub fn post(&self, origin: Rank) {
        self.tell(origin, head(kind::POST, 0..0))
    }

    /// Ends an access epoch at `target`, behind its operations.
    pub fn end_access(&self, target: Rank) {
        self.tell(target, head(kind::COMPLETE, 0..0))
    }

    /// Returns once `target` has taken the lock for this rank.
    pub fn lock(&self, target: Rank, scope: Scope, need: impl Fn() -> Need) {
        self.courier.send_copy(about_lock(kind::LOCK, scope).as_bytes(), target, ERRAND);
        let grant = self.courier.receive(&Buffer::empty(), target, GRANT);
        wait_until(|| grant.has_completed_quietly() || lacking(&need));
    }

    /// Has `target` release the lock, behind its operations.
    pub fn unlock(&self, target: Rank, scope: Scope) {
        self.tell(target, about_lock(kind::UNLOCK, scope))
    }

    /// Completes what has been issued to `target`, or to all: at both ends, or only the reads.
    pub fn complete(&self, target: Option<Rank>, only_reads: bool) -> Result<()> {
        let mut last = 0;
        {
            let books = &mut *locked(&self.books);
            let targets: Vec<Rank> = books.accounts.range(ranks(target)).map(|it| *it.0).collect();
            for target in targets {
                self.submit(books, target);
                let mut errands = books.accounts[&target].unanswered.iter();
                let found = errands.rfind(|(.., errand)| !only_reads || errand.reads());
                last = last.max(found.map_or(0, |&(serial, ..)| serial));
            }
        }
        self.await_answers(target, last);
        let accounts = &mut locked(&self.books).accounts;
        let refusal = accounts
            .range_mut(ranks(target))
            .find_map(|(&rank, account)| Some((rank, account.refused.take()?)));
        accounts.extract_if(ranks(target), |_, account| account.is_settled()).for_each(drop);
        refusal.map_or(Ok(()), |(rank, Range { start, end })| {
            let text = format!(
                "an earlier operation was refused: bytes {start:#x}..{end:#x} on rank {rank} are not attached"
            );
            Err(Error::new(ErrorClass::RmaRange, text))
        })
    }

    fn await_answers(&self, target: Option<Rank>, serial: u64) {
        wait_until(|| {
            locked(&self.books).accounts.range_mut(ranks(target)).all(|(_, account)| {
                account.take_answers();
                account.unanswered.front().is_none_or(|&(first, ..)| first > serial)
            })
        });
    }
}

fn ranks(target: Option<Rank>) -> Range<Rank> {
    target.map_or(0..Rank::MAX, |rank| rank..rank + 1)
}

impl Errand {
    fn reads(&self) -> bool {
        self.long_get.is_some() || !self.deliveries.is_empty()
    }
}

impl Account {
    fn is_settled(&self) -> bool {
        self.filling.is_none() && self.unanswered.is_empty() && self.refused.is_none()
    }

    fn take_answers(&mut self) {
        while let Some((_, answer, errand)) = self.unanswered.pop_front_if(|it| it.1.is_complete())
        {
            let room = errand.room.as_bytes();
            let refused = match (errand.long_get, Head::read_from_prefix(room)) {
                (Some(bytes), _) => answer.status().filter(|it| it.bytes == 0).map(|_| bytes),
                (None, Ok((Head { kind: kind::REFUSED, start, end }, _))) => Some(start..end),
                (None, _) => None,
            };
            if refused.is_none() {
                errand.deliveries.iter().for_each(|delivery| delivery.take_from(room));
            }
            self.refused = self.refused.take().or(refused);
        }
    }
}
