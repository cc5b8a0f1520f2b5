//! The shared memory in which the ranks of a communicator meet for a blocking collective.
//!
//! In each turn every rank posts its call, its byte count and, if they are small, its data; then
//! it waits for all the other posts. So every rank sees a mismatch, before any data has moved.
//!
//! Each rank has two slots and uses them in alternate turns. It overwrites turn `t` in turn
//! `t + 2`, after it has seen everybody's post of turn `t + 1`, so nobody still reads the old one.
//!
//! Cost: among a few ranks with a core each, one cache line per pair, all moving at once, which
//! also holds up to 48 bytes of data. Otherwise the ranks count themselves in, and the last one
//! wakes the rest, so that each sleeps once at most.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use transom_datatype::Buffer;
use transom_transport::{SharedId, SharedMemory};

use super::arguments::length_class;
use super::fingerprint::Fingerprint;
use super::operation::Call;
use super::steps::Steps;
use crate::{Communicator, Error, Need, Rank, Result, block_on, host, lacking, wait_until};

/// A communicator gets its board after this many blocking collectives, so that short-lived ones
/// never pay for the system calls.
const CALLS_BEFORE_BOARD: u32 = 8;
/// The most boards that a process maps at once. Further communicators use messages.
const MOST_BOARDS: usize = 1024;
/// Up to this many ranks watch each other's slots directly.
const MOST_WATCHED_RANKS: usize = 8;
/// The bytes in one turn's slots together, which bounds what a rank reads in a turn.
const TURN_BYTES: usize = 32 << 10;
/// Slots and counters lie this far apart, since processors fetch cache lines in pairs.
const SPACING: usize = 128;
/// A slot starts with two words: its stamp (turn and fingerprint) and the call's byte count.
const HEADER_BYTES: usize = 16;
const ARRIVALS_OFFSET: usize = 0;
const RELEASED_OFFSET: usize = SPACING;
const SLOTS_OFFSET: usize = 2 * SPACING;
const MOST_YIELDS: u32 = 16;
/// Less than a time slice.
const YIELD_TIME: Duration = Duration::from_micros(500);
const TURNS_WITHOUT_YIELDS: u64 = 256;

static BOARDS: AtomicUsize = AtomicUsize::new(0);

/// A board that is set up once its communicator has proved busy.
#[derive(Default)]
pub(super) struct LazyBoard {
    calls: AtomicU32,
    /// Set to `None` if the communicator cannot have one.
    board: OnceLock<Option<Board>>,
}

impl LazyBoard {
    /// The board for the blocking call `steps`. All ranks get one or none does.
    #[inline]
    pub fn get(&self, steps: &Steps<'_>) -> Result<Option<&Board>> {
        match self.board.get() {
            Some(board) => Ok(board.as_ref()),
            None => self.count_call(steps),
        }
    }

    #[cold]
    fn count_call(&self, steps: &Steps<'_>) -> Result<Option<&Board>> {
        let comm = steps.comm();
        let board = if comm.is_inter() || comm.size() == 1 || comm.hosts().is_some() {
            None
        } else if self.calls.fetch_add(1, Relaxed) < CALLS_BEFORE_BOARD {
            return Ok(None);
        } else {
            block_on(Board::set_up(&steps.aside()))?
        };
        Ok(self.board.get_or_init(|| board).as_ref())
    }
}

pub(super) struct Board {
    memory: SharedMemory,
    ranks: usize,
    slot_bytes: usize,
    /// Whether ranks count themselves in, rather than watch each other's slots.
    is_counted: bool,
    /// The turns that this rank has taken. Only one thread at a time may be in a collective.
    turns: AtomicU64,
    /// The first turn in which to try `give_way` again.
    yields_from: AtomicU64,
}

impl Board {
    async fn set_up(steps: &Steps<'_>) -> Result<Option<Board>> {
        let (me, ranks) = (steps.comm().rank(), steps.comm().size());
        // The extra spacing keeps the slots' first lines in different sets of the cache.
        let slot_bytes = (TURN_BYTES / ranks / SPACING * SPACING) | SPACING;
        let has_room = BOARDS.load(Relaxed) < MOST_BOARDS;
        let allocated = (me == 0 && has_room)
            .then(|| host().allocate(SLOTS_OFFSET + 2 * ranks * slot_bytes).ok())
            .flatten();
        let id =
            steps.broadcast_value(allocated.as_ref().map(SharedMemory::id).unwrap_or_default(), 0);
        let id: SharedId = id.await?;
        let memory = allocated.or_else(|| has_room.then(|| host().map(id).ok()).flatten());
        if steps.first_rank_where(memory.is_none()).await?.is_some() {
            return Ok(None);
        }
        Ok(memory.map(|memory| {
            BOARDS.fetch_add(1, Relaxed);
            let is_counted =
                ranks > MOST_WATCHED_RANKS || (ranks > 2 && host().is_oversubscribed());
            Board { memory, ranks, slot_bytes, is_counted, turns: 0.into(), yields_from: 0.into() }
        }))
    }

    /// The most bytes of data that a post holds.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slot_bytes - HEADER_BYTES
    }

    /// Posts `call` with its `data`, and waits until every rank has posted the same call.
    #[inline]
    pub fn meet(
        &self,
        comm: &Communicator,
        call: &Call,
        data: Option<&Buffer>,
    ) -> Result<Posts<'_>> {
        let turn = self.turns.load(Relaxed) + 1;
        self.turns.store(turn, Relaxed);
        let posts = Posts { board: self, turn };
        let me = comm.rank();
        if let Some(data) = data {
            let len = data.len().min(self.capacity());
            posts.data(me, 0, len).copy_from(data, len);
        }
        let stamp = turn << 32 | u64::from(call.fingerprint.0);
        let failed = call.fingerprint.with_failure(call.fault.is_some());
        let [own_stamp, own_bytes] = posts.header(me);
        own_bytes.store(call.bytes as u64, Relaxed);
        // Pairs with the Acquire load in `watch_slots`.
        own_stamp.store(stamp | u64::from(failed.0), Release);
        if self.is_counted {
            self.count_in(comm, turn);
        } else {
            self.watch_slots(comm, &posts);
        }
        for rank in 0..self.ranks {
            let [their_stamp, their_bytes] =
                posts.header(rank).each_ref().map(|word| word.load(Relaxed));
            if their_stamp != stamp || their_bytes != call.bytes as u64 {
                let theirs = Fingerprint(their_stamp as u32);
                return Err(disagreement(call, me, rank, theirs, their_bytes as usize));
            }
        }
        Ok(posts)
    }

    #[inline]
    fn watch_slots(&self, comm: &Communicator, posts: &Posts<'_>) {
        wake_others(comm);
        let mut next = 0;
        wait_until(|| {
            // Pairs with the Release store in `meet`.
            while next < self.ranks
                && posts.header(next)[0].load(Acquire) >> 32 == posts.turn & 0xffff_ffff
            {
                next += 1;
            }
            next == self.ranks || posts.explain_absent(comm)
        });
    }

    fn count_in(&self, comm: &Communicator, turn: u64) {
        let word = |offset| &self.memory.atomics::<AtomicU64>(offset, 1)[0];
        let (arrivals, released) = (word(ARRIVALS_OFFSET), word(RELEASED_OFFSET));
        // Pairs with itself: the last to arrive comes after every post.
        if arrivals.fetch_add(1, AcqRel) + 1 == turn * self.ranks as u64 {
            // Pairs with the Acquire load below.
            released.store(turn, Release);
            wake_others(comm);
        } else {
            let is_released = || released.load(Acquire) >= turn;
            if host().is_oversubscribed() && turn >= self.yields_from.load(Relaxed) {
                self.give_way(turn, is_released);
            }
            wait_until(|| is_released() || Posts { board: self, turn }.explain_absent(comm));
        }
    }

    /// Offers the core to the ranks that have yet to arrive, which costs less than a sleep and a
    /// wake-up. But a process that computes keeps it for a whole time slice.
    fn give_way(&self, turn: u64, is_released: impl Fn() -> bool) {
        let start = Instant::now();
        for _ in (0..MOST_YIELDS).take_while(|_| !is_released()) {
            std::thread::yield_now();
            if start.elapsed() > YIELD_TIME {
                return self.yields_from.store(turn + TURNS_WITHOUT_YIELDS, Relaxed);
            }
        }
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        BOARDS.fetch_sub(1, Relaxed);
    }
}

#[inline]
fn wake_others(comm: &Communicator) {
    for rank in (0..comm.size()).filter(|&rank| rank != comm.rank()) {
        host().wake(comm.group().process(rank));
    }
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

/// Every rank's post of one turn. They stay as they are until this rank's next turn.
pub(super) struct Posts<'a> {
    board: &'a Board,
    turn: u64,
}

impl Posts<'_> {
    /// Names the ranks that have not posted yet, should a report ask.
    #[inline]
    fn explain_absent(&self, comm: &Communicator) -> bool {
        lacking(|| {
            let is_absent =
                |&rank: &Rank| self.header(rank)[0].load(Relaxed) >> 32 != self.turn & 0xffff_ffff;
            let absent =
                (0..self.board.ranks).filter(is_absent).map(|rank| comm.group().process(rank));
            Need::of(absent, format!("to take part in a collective call on {comm}"))
        })
    }

    #[inline]
    fn offset(&self, rank: Rank) -> usize {
        let Board { ranks, slot_bytes, .. } = *self.board;
        SLOTS_OFFSET + (self.turn as usize % 2 * ranks + rank) * slot_bytes
    }

    #[inline]
    fn header(&self, rank: Rank) -> &[AtomicU64; 2] {
        &self.board.memory.atomics(self.offset(rank), 1)[0]
    }

    /// The `len` bytes from byte `start` of the data that `rank` has posted.
    #[inline]
    fn data(&self, rank: Rank, start: usize, len: usize) -> Buffer {
        assert!(rank < self.board.ranks && start + len <= self.board.capacity());
        let address = self.board.memory.as_ptr() as usize + self.offset(rank) + HEADER_BYTES;
        // SAFETY: the bytes lie in the board, which the blocking call that reads them keeps mapped.
        unsafe { Buffer::of_bytes(address + start, len) }
    }

    /// The data of `rank` from byte `start`, where it lies, as elements `like` those of a buffer
    /// of a predefined type without padding.
    #[inline]
    pub fn elements(&self, rank: Rank, start: usize, like: &Buffer) -> Buffer {
        assert!(like.contiguous() == Some(like.address()));
        let address = self.data(rank, start, like.len()).address();
        // SAFETY: such elements cover exactly the bytes that `data` vouches for.
        unsafe { Buffer::new(address, like.count(), like.datatype().clone()) }
    }

    /// Fills `destination` from byte `start` of the data that `rank` has posted.
    #[inline]
    pub fn read(&self, rank: Rank, start: usize, destination: &Buffer) {
        let len = destination.len();
        destination.copy_from(&self.data(rank, start, len), len);
    }
}
