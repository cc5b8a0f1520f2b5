//! The shared memory in which the ranks of a communicator meet for a collective.
//!
//! In each turn every rank posts its call, its byte count and, if they are small, its data; then
//! it waits for all the other posts. So every rank sees a mismatch, before any data has moved.
//!
//! Each rank has four slots and uses them in rotation. It may be in two turns at once: once it has
//! seen everybody's post of turn `t`, nobody still reads turn `t - 2`, whose slot `t + 2` takes.
//!
//! Cost: among a few ranks with a core each, one cache line per pair, all moving at once, which
//! also holds up to 48 bytes of data. Otherwise the ranks count themselves in, and the last one
//! wakes the rest, so that each sleeps once at most.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use transom_datatype::StoreChoice;
use transom_transport::spin::busy_wait;
use transom_transport::{SharedMemory, prepare_to_write};

use super::arguments::length_class;
use super::fingerprint::Fingerprint;
use super::operation::{Call, Posted};
use super::posts::{HEADER_BYTES, Posts, Slot};
use super::steps::Steps;
use crate::fault::failure_of;
use crate::state::state;
use crate::{
    Communicator, Error, ErrorClass, Need, Rank, Result, block_on, host, lacking, wait_unless,
};

/// A board is set up after this many collectives, so that short-lived communicators never pay for
/// the system calls.
const CALLS_BEFORE_BOARD: u32 = 8;
/// The most boards that a process maps at once. Further communicators use messages.
const MOST_BOARDS: usize = 1024;
/// Up to this many ranks watch each other's slots directly.
pub(super) const MOST_WATCHED_RANKS: usize = 8;
/// The most that a rank reads of the others' posts in one turn.
const TURN_BYTES: usize = 32 << 10;
/// Slots and counters lie this far apart, since processors fetch cache lines in pairs.
const SPACING: usize = 128;
const LINE: usize = 64;
/// This much of the next slot is taken from its readers while the rank waits anyway.
const MOST_PREPARED: usize = 2 << 10;
/// The turns that a rank may have posted and not yet seen everybody in.
pub(super) const OPEN_TURNS: usize = 2;
const SLOTS_PER_RANK: usize = 2 * OPEN_TURNS;
const ARRIVALS_OFFSET: usize = 0;
const RELEASED_OFFSET: usize = SPACING;
const SLOTS_OFFSET: usize = 2 * SPACING;

/// What is set up once a communicator has proved busy.
pub(super) struct Lazy<T> {
    calls: AtomicU32,
    /// Set to `None` if the communicator cannot have a board.
    made: OnceLock<Option<T>>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Lazy { calls: 0.into(), made: OnceLock::new() }
    }
}

impl<T> Lazy<T> {
    /// Counts a call on `comm`. All ranks `make` it in the same one.
    #[inline]
    pub fn get(
        &self,
        comm: &Communicator,
        make: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<&T>> {
        match self.made.get() {
            Some(made) => Ok(made.as_ref()),
            None => self.count_call(comm, make),
        }
    }

    #[inline(always)]
    pub fn ready(&self) -> Option<&T> {
        self.made.get()?.as_ref()
    }

    #[cold]
    fn count_call(
        &self,
        comm: &Communicator,
        make: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<&T>> {
        // Clocks travel only with messages.
        let made = if crate::check::is_on()
            || comm.is_inter()
            || comm.size() == 1
            || comm.hosts().is_some()
        {
            None
        } else if self.calls.fetch_add(1, Relaxed) < CALLS_BEFORE_BOARD {
            return Ok(None);
        } else {
            make()?
        };
        Ok(self.made.get_or_init(|| made).as_ref())
    }
}

impl Steps<'_> {
    /// The board for this blocking call.
    #[inline]
    pub(super) fn board(&self) -> Result<Option<&Board>> {
        let comm = self.comm();
        comm.collective_state().board.get(comm, || block_on(Board::set_up(&self.aside())))
    }
}

pub(super) struct Board {
    /// That of the memory, or once the board is abandoned, of what stands in for it.
    address: AtomicUsize,
    memory: SharedMemory,
    stand_in: OnceLock<Box<[AtomicU64]>>,
    ranks: usize,
    slot_bytes: usize,
    /// Whether ranks count themselves in, rather than watch each other's slots.
    is_counted: bool,
    /// The turns that this rank has posted. Only one thread at a time may post.
    turns: AtomicU64,
    /// Whether the other ranks have cores of their own, and so may post at any moment.
    busy_waits: bool,
    store_choice: StoreChoice,
}

/// The odd multiple keeps the slots' first lines in different sets of the cache.
fn slot_bytes(ranks: usize) -> usize {
    (TURN_BYTES / (ranks - 1) / SPACING * SPACING) | SPACING
}

/// The most bytes of data that a post holds among `ranks`.
pub(super) fn capacity(ranks: usize) -> usize {
    slot_bytes(ranks) - HEADER_BYTES
}

impl Board {
    /// All ranks get one or none does.
    pub async fn set_up(steps: &Steps<'_>) -> Result<Option<Board>> {
        let ranks = steps.comm().size();
        let slot_bytes = slot_bytes(ranks);
        let len = match state().boards.load(Relaxed) < MOST_BOARDS {
            true => Ok(SLOTS_OFFSET + SLOTS_PER_RANK * ranks * slot_bytes),
            false => Err(Error::new(ErrorClass::NoMem, "too many boards")),
        };
        Ok(steps.share_memory(len).await?.ok().map(|memory| {
            state().boards.fetch_add(1, Relaxed);
            let is_counted =
                ranks > MOST_WATCHED_RANKS || (ranks > 2 && host().is_oversubscribed());
            let busy_waits = !is_counted && !host().is_oversubscribed();
            Board {
                address: memory.as_ptr().expose_provenance().into(),
                memory,
                stand_in: OnceLock::new(),
                ranks,
                slot_bytes,
                is_counted,
                turns: 0.into(),
                busy_waits,
                store_choice: StoreChoice::default(),
            }
        }))
    }

    #[inline]
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.slot_bytes - HEADER_BYTES
    }

    /// The latest turn that this rank has posted.
    #[inline]
    pub fn turn(&self) -> u64 {
        self.turns.load(Relaxed)
    }

    /// Posts `call`, with the data that `fill` puts in the slot, and waits until every rank has
    /// posted the same call.
    #[inline(always)]
    pub fn meet(
        &self,
        comm: &Communicator,
        call: &Call,
        fill: impl FnOnce(Slot<'_>),
    ) -> Result<Posts<'_>> {
        let (turn, me) = (self.turn() + 1, comm.rank());
        let posts = self.write(turn, me, call, fill);
        let mut others = (0..self.ranks).filter(|&rank| rank != me);
        let has_agreed =
            |rank| busy_wait(|| has_posted(&posts, turn, rank)) && agrees(&posts, turn, rank, call);
        if self.busy_waits && call.fault.is_none() && others.all(has_agreed) {
            wake_others(comm);
            return Ok(posts);
        }
        self.wait_for_all(comm, turn)?;
        self.verdict(turn, me, call)
    }

    #[inline(never)]
    fn wait_for_all(&self, comm: &Communicator, turn: u64) -> Result<()> {
        self.announce(comm, turn);
        wait_unless(|| self.has_everybody(comm, turn), || self.obstacle(comm, turn))
    }

    /// Why `turn` should be given up, and the board with it.
    #[inline]
    pub fn obstacle(&self, comm: &Communicator, turn: u64) -> Option<Error> {
        comm.damage()?;
        let mut absent = (0..self.ranks).filter(|&rank| !has_posted(&self.posts(turn), turn, rank));
        let dead = || absent.find_map(|rank| failure_of(comm.group().process(rank)));
        comm.fault().or_else(dead).inspect(|_| self.abandon())
    }

    /// Has this rank post where nobody looks from now on, so every later turn ends in a fault. The
    /// others may still be reading its old posts.
    #[cold]
    pub fn abandon(&self) {
        let zeroed = || (0..self.memory.len().div_ceil(8)).map(|_| AtomicU64::new(0)).collect();
        let stand_in = self.stand_in.get_or_init(zeroed);
        self.address.store(stand_in.as_ptr().expose_provenance(), Release);
    }

    /// Posts without waiting. Fewer than [`OPEN_TURNS`] may be open.
    #[inline(always)]
    pub fn post(&self, comm: &Communicator, call: &Call, fill: impl FnOnce(Slot<'_>)) {
        let turn = self.turn() + 1;
        self.write(turn, comm.rank(), call, fill);
        self.announce(comm, turn);
    }

    #[inline(always)]
    fn write(&self, turn: u64, me: Rank, call: &Call, fill: impl FnOnce(Slot<'_>)) -> Posts<'_> {
        self.turns.store(turn, Relaxed);
        let posts = self.posts(turn);
        let [stamp, bytes] = posts.header(me);
        // SAFETY: this rank's slot of this turn, which nobody reads before its stamp.
        fill(unsafe { Slot::new(posts.address(me), self.capacity(), &self.store_choice) });
        bytes.store(call.bytes as u64, Relaxed);
        let fingerprint = call.fingerprint.with_failure(call.fault.is_some());
        // Pairs with the Acquire load in `has_posted`.
        stamp.store(turn << 32 | u64::from(fingerprint.0), Release);
        let next = std::ptr::from_ref(self.posts(turn + 1).header(me)).cast::<u8>();
        prepare_to_write(next);
        if let Posted::Bytes(bytes @ ..=MOST_PREPARED) = call.posted {
            let lines = (LINE..self.slot_bytes.min(HEADER_BYTES + bytes)).step_by(LINE);
            lines.for_each(|offset| prepare_to_write(next.wrapping_add(offset)));
        }
        posts
    }

    /// Wakes those for whom this rank's post may complete the turn.
    #[inline(always)]
    fn announce(&self, comm: &Communicator, turn: u64) {
        if self.is_counted {
            let due = turn.div_ceil(SLOTS_PER_RANK as u64) * self.ranks as u64;
            // Pairs with itself: the last to arrive comes after every post.
            if self.counter(ARRIVALS_OFFSET, turn).fetch_add(1, AcqRel) + 1 != due {
                return;
            }
            // Pairs with the Acquire load in `has_everybody`.
            self.counter(RELEASED_OFFSET, turn).store(turn, Release);
        }
        wake_others(comm);
    }

    /// Whether all have posted in `turn`. If not, it names the others should a report ask.
    #[inline(always)]
    pub fn has_everybody(&self, comm: &Communicator, turn: u64) -> bool {
        let (posts, me) = (self.posts(turn), comm.rank());
        let is_absent = |&rank: &Rank| rank != me && !has_posted(&posts, turn, rank);
        let mut absent = (0..self.ranks).filter(is_absent);
        let is_whole = match self.is_counted {
            true => self.counter(RELEASED_OFFSET, turn).load(Acquire) == turn,
            false => absent.next().is_none(),
        };
        is_whole
            || lacking(|| {
                let absent = (0..self.ranks).filter(is_absent);
                let processes = absent.map(|rank| comm.group().process(rank));
                Need::of(processes, format!("to take part in a collective call on {comm}"))
            })
    }

    /// The posts of a `turn` that has everybody, if all are of `call`.
    #[inline(always)]
    pub fn verdict(&self, turn: u64, me: Rank, call: &Call) -> Result<Posts<'_>> {
        let posts = self.posts(turn);
        // Its own post may have gone to another core's cache by now.
        let differs = |&rank: &Rank| match rank == me {
            true => call.fault.is_some(),
            false => !agrees(&posts, turn, rank, call),
        };
        let Some(rank) = (0..self.ranks).find(differs) else { return Ok(posts) };
        let [stamp, bytes] = posts.header(rank).each_ref().map(|word| word.load(Relaxed));
        Err(disagreement(call, me, rank, Fingerprint(stamp as u32), bytes as usize))
    }

    #[inline(always)]
    fn posts(&self, turn: u64) -> Posts<'_> {
        let offset = SLOTS_OFFSET + turn as usize % SLOTS_PER_RANK * self.ranks * self.slot_bytes;
        let first = self.address.load(Relaxed) + offset;
        // SAFETY: the board has these slots, and is borrowed.
        unsafe { Posts::new(first, self.slot_bytes, self.ranks) }
    }

    #[inline]
    fn counter(&self, offset: usize, turn: u64) -> &AtomicU64 {
        let address = self.address.load(Relaxed) + offset + turn as usize % SLOTS_PER_RANK * 8;
        // SAFETY: the board has an aligned word there, and is borrowed.
        unsafe { &*std::ptr::with_exposed_provenance(address) }
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        state().boards.fetch_sub(1, Relaxed);
    }
}

#[inline(always)]
fn has_posted(posts: &Posts<'_>, turn: u64, rank: Rank) -> bool {
    // Pairs with the Release store in `Board::write`.
    (posts.header(rank)[0].load(Acquire) >> 32) as u32 == turn as u32
}

#[inline(always)]
fn agrees(posts: &Posts<'_>, turn: u64, rank: Rank, call: &Call) -> bool {
    let [stamp, bytes] = posts.header(rank);
    stamp.load(Relaxed) == turn << 32 | u64::from(call.fingerprint.0)
        && bytes.load(Relaxed) == call.bytes as u64
}

#[inline(always)]
fn wake_others(comm: &Communicator) {
    host().wake_others(comm.group().processes());
}

#[cold]
fn disagreement(call: &Call, me: Rank, rank: Rank, theirs: Fingerprint, bytes: usize) -> Error {
    let (ours, other) = (call.fingerprint, format_args!("rank {rank}"));
    if let Some(fault) = &call.fault {
        fault.clone()
    } else if !ours.differs_only_in_size(theirs) {
        ours.mismatch(me, theirs, other)
    } else if bytes != call.bytes {
        let text =
            format!("rank {me} is in {ours} with {} bytes, but {other} with {bytes}", call.bytes);
        Error::new(length_class(bytes, call.bytes), text)
    } else {
        ours.failed_at(other)
    }
}
