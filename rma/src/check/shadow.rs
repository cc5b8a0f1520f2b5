//! What a target knows of the accesses to its part, and of the clocks that pass through it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use transom_comm::check::{self, Access, Clock, Stamp, Witness};
use transom_comm::{Answers, Error, ErrorClass, Handler, Rank, Requester, Result};
use transom_datatype::Footprint;
use transom_transport::locked;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::accesses::{Accesses, Class, Rival};

/// Of each origin's completed accesses, and of the target's own, those of this many stamps are kept.
const MOST_STAMPS: usize = 32;
const MOST_PUTS: usize = 4096;
const PAGE: usize = 512;
/// The answer to an access: nothing, or the number of a headline and then the details.
pub(super) const VERDICT_BYTES: usize = 1024;

pub(super) const HEADLINES: [&str; 4] = [
    "two accesses of one origin to a window conflict",
    "accesses of two origins to a window conflict",
    "accumulates to the same bytes differ in type or alignment",
    "an access to a window conflicts with a load or a store of its target",
];

/// The clocks that a target keeps for those who synchronise through it.
#[derive(Clone, Copy)]
pub(crate) enum Relay {
    SharedLock,
    ExclusiveLock,
    /// Atomic operations and notifications, which programs use as flags.
    Signal,
    /// Any write, which the target may have seen after `MPI_Win_sync`.
    Write,
    Post,
    Completion,
}

const RELAYS: usize = 6;

/// The start of a query. A clock follows, and for an access its footprint and site.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct Head {
    /// The origin's rank in the job and its count, if its accesses have completed.
    pub stamp: [u32; 2],
    pub only_reads: u8,
    /// Bits of the relays that take the clock, and of those whose clocks are the answer.
    pub releases: u8,
    pub acquires: u8,
    pub class: Class,
    pub has_checksum: u8,
    pub checksum: u32,
}

pub(super) fn bits(relays: &[Relay]) -> u8 {
    relays.iter().map(|&relay| 1 << relay as u8).sum()
}

#[derive(Default)]
struct History {
    pending: Accesses,
    /// The oldest first.
    completed: VecDeque<(Stamp, Accesses)>,
}

/// A put of an active epoch, which must still be there when that ends.
pub(super) struct Put {
    pub origin: Rank,
    pub site: Arc<str>,
    pub footprint: Footprint,
    pub checksum: u32,
}

/// Which bytes of a page the program has touched, by the page, the instruction and whether it stores.
type Touched = BTreeMap<(usize, usize, bool), [u64; PAGE / 64]>;

#[derive(Default)]
pub(super) struct State {
    origins: BTreeMap<Rank, History>,
    relays: [Clock; RELAYS],
    own: VecDeque<(Stamp, Touched)>,
    pub puts: Vec<Put>,
    /// The first write since the last fence or post.
    pub first_write: Option<(Rank, Arc<str>)>,
    /// The instruction of the target's last store since then.
    pub last_store: Option<usize>,
    /// The program has called `MPI_Win_sync`, so its loads may be polling, which section 12.7 allows.
    pub polls: bool,
    pub title: String,
}

pub(super) struct Shadow {
    pub rank: Rank,
    /// The addresses of the part. A dynamic window has none, and its offsets are addresses.
    pub part: Range<usize>,
    pub state: Mutex<State>,
}

impl Shadow {
    fn place(&self, state: &State, bytes: Range<isize>) -> String {
        format!("bytes {bytes:?} of {} on rank {}", state.title, self.rank)
    }

    /// The number of a headline, and a line with the other access's site before the details.
    fn judge(
        &self,
        state: &State,
        origin: Rank,
        class: Class,
        footprint: &Footprint,
        clock: &Clock,
    ) -> Option<(usize, String)> {
        let Some((other, Rival { class: theirs, site, bytes })) =
            state.rival(Some(origin), class, footprint, |it| clock.has_seen(it))
        else {
            let (caller, writes, byte) =
                state.own_rival(class, footprint, clock).filter(|_| origin != self.rank)?;
            let (place, site) = (self.place(state, byte..byte + 1), Access::site(caller, writes));
            return Some((
                3,
                format!(
                    "{site}\n{place} are also accessed there by {site}\nnothing orders the two"
                ),
            ));
        };
        let place = self.place(state, bytes);
        if other == origin {
            let advice = "no flush, unlock, fence or complete lies between the two; after a put or an accumulate, flush_local is not enough";
            return Some((0, format!("{site}\n{place} are also accessed by {site}\n{advice}")));
        }
        let headline = if class.is_atomic() && theirs.is_atomic() { 2 } else { 1 };
        Some((
            headline,
            format!(
                "{site}\n{place} are also accessed by rank {other} in {site}\nnothing orders the end of one before the start of the other"
            ),
        ))
    }

    /// The target has fetched this run, and so has seen what atomic operations did to it, though
    /// their origins may have yet to flush.
    pub fn note_own_fetch(&self, run: &Footprint) {
        for History { pending, completed } in locked(&self.state).origins.values_mut() {
            let all = completed.iter_mut().map(|it| &mut it.1).chain([pending]);
            all.for_each(|accesses| accesses.forget_atomic(run));
        }
    }

    fn take(&self, origin: Rank, mut query: &[u8]) -> Option<Vec<u8>> {
        let head = Head::read_from_bytes(query.split_off(..size_of::<Head>())?).ok()?;
        let (clock, state, mut answer) =
            (Clock::read(&mut query)?, &mut *locked(&self.state), Vec::new());
        if let ([rank, count @ 1..=u32::MAX], Some(history)) =
            (head.stamp, state.origins.get_mut(&origin))
        {
            let pending = &mut history.pending;
            let completed =
                if head.only_reads != 0 { pending.take_reads() } else { std::mem::take(pending) };
            history.completed.extend(
                (!completed.is_empty())
                    .then_some((Stamp { rank: rank as usize, count }, completed)),
            );
            history.completed.drain(..history.completed.len().saturating_sub(MOST_STAMPS));
        }
        if let Some((footprint, site)) = Footprint::read(&mut query) {
            let (class, site) = (head.class, Arc::<str>::from(site));
            if let Some((headline, details)) = self.judge(state, origin, class, &footprint, &clock)
            {
                answer = [&[1 + headline as u8], details.as_bytes()].concat();
                state.puts.clear();
            } else if head.has_checksum != 0 && state.puts.len() < MOST_PUTS {
                state.puts.push(Put {
                    origin,
                    site: site.clone(),
                    footprint: footprint.clone(),
                    checksum: head.checksum,
                });
            }
            answer.resize(VERDICT_BYTES, 0);
            state.first_write =
                state.first_write.take().or(class.writes().then(|| (origin, site.clone())));
            state.origins.entry(origin).or_default().pending.add(class, footprint, site);
        }
        let mut acquired = Clock::default();
        for (number, relay) in state.relays.iter_mut().enumerate() {
            if head.releases >> number & 1 != 0 {
                relay.merge(&clock);
            }
            if head.acquires >> number & 1 != 0 {
                acquired.merge(relay);
            }
        }
        if head.acquires != 0 {
            acquired.write(&mut answer);
        }
        Some(answer)
    }
}

impl State {
    /// An access that conflicts with one of `origin`, or of the target's program, and has not come before it.
    fn rival(
        &self,
        origin: Option<Rank>,
        class: Class,
        footprint: &Footprint,
        is_before: impl Fn(Stamp) -> bool,
    ) -> Option<(Rank, Rival)> {
        self.origins.iter().find_map(|(&other, history)| {
            let is_own = Some(other) == origin;
            let unordered =
                history.completed.iter().rev().take_while(|it| !is_own && !is_before(it.0));
            let mut accesses = [&history.pending].into_iter().chain(unordered.map(|it| &it.1));
            accesses.find_map(|it| it.rival(class, footprint, is_own)).map(|rival| (other, rival))
        })
    }

    /// The instruction of a conflicting load or store, whether it stores, and a byte that both have.
    fn own_rival(
        &self,
        class: Class,
        footprint: &Footprint,
        clock: &Clock,
    ) -> Option<(usize, bool, isize)> {
        let mut unordered = self.own.iter().rev().take_while(|it| !clock.has_seen(it.0));
        unordered.find_map(|(_, touched)| {
            footprint.packed_runs().find_map(|run| {
                let run = run.start as usize..run.end as usize;
                let near =
                    touched.range((run.start / PAGE, 0, false)..(run.end.div_ceil(PAGE), 0, false));
                near.filter(|(key, _)| key.2 || (class.writes() && !self.polls)).find_map(
                    |(&(page, caller, writes), bits)| {
                        let mut bytes = run.start.max(page * PAGE)..run.end.min((page + 1) * PAGE);
                        bytes
                            .find(|byte| bits[byte % PAGE / 64] >> (byte % 64) & 1 != 0)
                            .map(|it| (caller, writes, it as isize))
                    },
                )
            })
        })
    }

    fn touch(&mut self, bytes: Range<usize>, caller: usize, writes: bool) {
        let stamp = Stamp::now();
        if self.own.back().is_none_or(|it| it.0 != stamp) {
            self.own.push_back((stamp, Touched::new()));
            self.own.drain(..self.own.len().saturating_sub(MOST_STAMPS));
        }
        let touched = &mut self.own.back_mut().expect("just added").1;
        for page in bytes.start / PAGE..bytes.end.div_ceil(PAGE) {
            let bits = touched.entry((page, caller, writes)).or_default();
            (bytes.start.max(page * PAGE)..bytes.end.min((page + 1) * PAGE))
                .for_each(|it| bits[it % PAGE / 64] |= 1 << (it % 64));
        }
    }
}

impl Witness for Shadow {
    fn see(&self, &Access { ref bytes, writes, is_volatile, caller }: &Access) {
        let (start, end) = (bytes.start.max(self.part.start), bytes.end.min(self.part.end));
        if start >= end {
            return;
        }
        let (offsets, mut state) =
            (start - self.part.start..end - self.part.start, locked(&self.state));
        if is_volatile && !writes {
            return state.relays[Relay::Write as usize].acquire();
        }
        let footprint = Footprint::of_span(offsets.start as isize..offsets.end as isize);
        let is_before =
            |stamp: Stamp| stamp.rank == transom_comm::host().rank() || Clock::has_passed(stamp);
        let rival = (writes || !state.polls)
            .then(|| state.rival(None, Class::plain(writes), &footprint, is_before));
        let details = rival.flatten().map(|(origin, Rival { site, bytes, .. })| {
            format!(
                "{} are also accessed by rank {origin} in {site}\nnothing orders the two",
                self.place(&state, bytes)
            )
        });
        state.last_store = writes.then_some(caller).or(state.last_store);
        state.touch(offsets, caller, writes);
        if let Some(details) = details {
            state.puts.clear();
            drop(state);
            check::error(HEADLINES[3], Access::site(caller, writes), || details);
        }
    }
}

/// The shadow, as the service has it.
pub(super) struct Served(pub Arc<Shadow>);

impl Handler for Served {
    fn serve(&mut self, origin: Requester, query: &[u8], answers: &mut Answers<'_>) -> Result<()> {
        let answer = self.0.take(origin.rank, query);
        let answer =
            answer.ok_or_else(|| Error::new(ErrorClass::Intern, "a check has arrived garbled"))?;
        answers.send(origin, answer);
        Ok(())
    }
}
