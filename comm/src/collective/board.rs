//! The shared memory in which the ranks of a communicator meet for a blocking collective.
//!
//! In each turn every rank posts its call, its byte count and, if they are small, its data; then
//! it waits for all the other posts. So every rank sees a mismatch, before any data has moved.
//!
//! Each rank has four slots and uses them in rotation. Once it has seen everybody's post of a turn,
//! nobody still reads an earlier one, so it can fetch its next slot's cache line in advance.
//!
//! Cost: among a few ranks with a core each, one cache line per pair, all moving at once, which
//! also holds up to 48 bytes of data. Otherwise the ranks count themselves in, and the last one
//! wakes the rest, so that each sleeps once at most.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use transom_datatype::{Buffer, StoreChoice};
use transom_transport::spin::busy_wait;
use transom_transport::{SharedMemory, prepare_to_write};

use super::arguments::length_class;
use super::fingerprint::Fingerprint;
use super::operation::Call;
use super::steps::Steps;
use crate::state::state;
use crate::{
    Communicator, Error, ErrorClass, Need, Rank, Result, block_on, host, lacking, try_wait_until,
};

/// A communicator gets its board after this many blocking collectives, so that short-lived ones
/// never pay for the system calls.
const CALLS_BEFORE_BOARD: u32 = 8;
/// The most boards that a process maps at once. Further communicators use messages.
const MOST_BOARDS: usize = 1024;
/// Up to this many ranks watch each other's slots directly.
pub(super) const MOST_WATCHED_RANKS: usize = 8;
/// The bytes in one turn's slots together, which bounds what a rank reads in a turn.
const TURN_BYTES: usize = 32 << 10;
/// Slots and counters lie this far apart, since processors fetch cache lines in pairs.
const SPACING: usize = 128;
/// A slot starts with two words: its stamp (turn and fingerprint) and the call's byte count.
const HEADER_BYTES: usize = 16;
/// The data that travels with the header.
pub(super) const LINE_BYTES: usize = 64 - HEADER_BYTES;
const SLOTS_PER_RANK: usize = 4;
const ARRIVALS_OFFSET: usize = 0;
const RELEASED_OFFSET: usize = SPACING;
const SLOTS_OFFSET: usize = 2 * SPACING;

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

    /// The board, if it has been set up.
    #[inline(always)]
    pub fn ready(&self) -> Option<&Board> {
        self.board.get()?.as_ref()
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
    /// Whether the other ranks have cores of their own, and so may post at any moment.
    busy_waits: bool,
    pub store_choice: StoreChoice,
}

impl Board {
    async fn set_up(steps: &Steps<'_>) -> Result<Option<Board>> {
        let ranks = steps.comm().size();
        // The extra spacing keeps the slots' first lines in different sets of the cache.
        let slot_bytes = (TURN_BYTES / ranks / SPACING * SPACING) | SPACING;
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
                memory,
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

    /// The most bytes of data that a post holds.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slot_bytes - HEADER_BYTES
    }

    /// Posts `call`, with the data that `fill` puts at an address, and waits until every rank has
    /// posted the same call.
    #[inline(always)]
    pub fn meet(
        &self,
        comm: &Communicator,
        call: &Call,
        fill: impl FnOnce(usize),
    ) -> Result<Posts<'_>> {
        let turn = self.turns.load(Relaxed) + 1;
        self.turns.store(turn, Relaxed);
        let (posts, me) = (self.posts(turn), comm.rank());
        let stamp = turn << 32 | u64::from(call.fingerprint.0);
        let failed = call.fingerprint.with_failure(call.fault.is_some());
        let [own_stamp, own_bytes] = posts.header(me);
        fill(posts.address(me));
        own_bytes.store(call.bytes as u64, Relaxed);
        // Pairs with the Acquire load in `has_posted`.
        own_stamp.store(stamp | u64::from(failed.0), Release);
        prepare_to_write(self.posts(turn + 1).header(me));
        let agrees = |rank| {
            posts.header(rank).each_ref().map(|word| word.load(Relaxed))
                == [stamp, call.bytes as u64]
        };
        let mut others = (0..self.ranks).filter(|&rank| rank != me);
        if self.busy_waits
            && call.fault.is_none()
            && others.all(|rank| busy_wait(|| posts.has_posted(rank)) && agrees(rank))
        {
            wake_others(comm);
            return Ok(posts);
        }
        self.wait_for_all(comm, turn)?;
        // Its own post may have gone to another core's cache by now.
        let differs = |&rank: &Rank| if rank == me { call.fault.is_some() } else { !agrees(rank) };
        let Some(rank) = (0..self.ranks).find(differs) else { return Ok(posts) };
        let [stamp, bytes] = posts.header(rank).each_ref().map(|word| word.load(Relaxed));
        Err(disagreement(call, me, rank, Fingerprint(stamp as u32), bytes as usize))
    }

    #[inline(always)]
    fn posts(&self, turn: u64) -> Posts<'_> {
        let offset = SLOTS_OFFSET + turn as usize % SLOTS_PER_RANK * self.ranks * self.slot_bytes;
        Posts { board: self, turn, first: self.memory.as_ptr().expose_provenance() + offset }
    }

    #[inline(never)]
    fn wait_for_all(&self, comm: &Communicator, turn: u64) -> Result<()> {
        let posts = self.posts(turn);
        if !self.is_counted {
            wake_others(comm);
            let has_posted = |rank| rank == comm.rank() || posts.has_posted(rank);
            return try_wait_until(|| {
                (0..self.ranks).all(has_posted) || posts.explain_absent(comm)
            });
        }
        let word = |offset| &self.memory.atomics::<AtomicU64>(offset, 1)[0];
        let (arrivals, released) = (word(ARRIVALS_OFFSET), word(RELEASED_OFFSET));
        // Pairs with itself: the last to arrive comes after every post.
        if arrivals.fetch_add(1, AcqRel) + 1 == turn * self.ranks as u64 {
            // Pairs with the Acquire load below.
            released.store(turn, Release);
            wake_others(comm);
            Ok(())
        } else {
            try_wait_until(|| released.load(Acquire) >= turn || posts.explain_absent(comm))
        }
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        state().boards.fetch_sub(1, Relaxed);
    }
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

/// Every rank's post of one turn. They stay as they are until this rank's next turn.
pub(super) struct Posts<'a> {
    board: &'a Board,
    turn: u64,
    /// The address of rank 0's slot.
    first: usize,
}

impl Posts<'_> {
    /// Names the ranks that have not posted yet, should a report ask.
    #[inline]
    fn explain_absent(&self, comm: &Communicator) -> bool {
        lacking(|| {
            let is_absent = |&rank: &Rank| !self.has_posted(rank);
            let absent =
                (0..self.board.ranks).filter(is_absent).map(|rank| comm.group().process(rank));
            Need::of(absent, format!("to take part in a collective call on {comm}"))
        })
    }

    #[inline(always)]
    fn header(&self, rank: Rank) -> &[AtomicU64; 2] {
        assert!(rank < self.board.ranks);
        // SAFETY: the board has an aligned slot here, whose header everybody uses as atomics.
        unsafe { &*std::ptr::with_exposed_provenance(self.first + rank * self.board.slot_bytes) }
    }

    #[inline(always)]
    fn has_posted(&self, rank: Rank) -> bool {
        // Pairs with the Release store in `meet`.
        (self.header(rank)[0].load(Acquire) >> 32) as u32 == self.turn as u32
    }

    /// Where the data of `rank` begins.
    #[inline(always)]
    pub fn address(&self, rank: Rank) -> usize {
        std::ptr::from_ref(self.header(rank)).expose_provenance() + HEADER_BYTES
    }

    /// The `len` bytes from byte `start` of the data that `rank` has posted.
    #[inline]
    fn data(&self, rank: Rank, start: usize, len: usize) -> Buffer {
        assert!(start + len <= self.board.capacity());
        // SAFETY: the bytes lie in the board, which the blocking call that reads them keeps mapped.
        unsafe { Buffer::of_bytes(self.address(rank) + start, len) }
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
