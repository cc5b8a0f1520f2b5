//! What a rank puts in its slot of a [board](super::board), and how the others read it.
//!
//! A slot starts with two words: its stamp (turn and fingerprint) and the call's byte count. Then
//! comes plain data, or a list of blocks: where each ends, in 32 bits, and then their bytes.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;

use transom_datatype::{Buffer, StoreChoice};

use super::arguments::Blocks;
use super::fingerprint::Fingerprint;
use crate::{Communicator, Rank, Result};

pub(super) const HEADER_BYTES: usize = 16;
/// The data that travels with the header.
pub(super) const LINE_BYTES: usize = 64 - HEADER_BYTES;
const END_BYTES: usize = size_of::<u32>();
/// The first end of a list that has not fitted.
const TOO_LONG: u32 = u32::MAX;

/// The room for one rank's data in one turn.
pub(super) struct Slot<'a> {
    room: &'a mut [u8],
    store_choice: &'a StoreChoice,
}

impl<'a> Slot<'a> {
    /// # Safety
    /// Nobody else uses `capacity` bytes at `address` meanwhile.
    #[inline(always)]
    pub unsafe fn new(address: usize, capacity: usize, store_choice: &'a StoreChoice) -> Self {
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: the caller's promise.
        Slot { room: unsafe { std::slice::from_raw_parts_mut(start, capacity) }, store_choice }
    }

    #[inline(always)]
    pub fn address(&mut self) -> usize {
        self.room.as_mut_ptr().expose_provenance()
    }

    /// Stores `data` from byte `start` on. Only a rank whose counts disagree has more than fits.
    #[inline(always)]
    pub fn put(&mut self, start: usize, data: &Buffer) {
        let end = self.room.len().min(start + data.len());
        self.store_choice.pack(data, 0, &mut self.room[start.min(end)..end]);
    }

    /// Stores the block of each other rank, for [`Posts::read_own_block`].
    #[inline]
    pub fn put_for_others(mut self, comm: &Communicator, blocks: &Blocks, are_even: bool) {
        let others = (0..comm.size() - 1).map(|place| place + usize::from(place >= comm.rank()));
        let blocks = others.map(|rank| blocks.block(rank, comm.size()));
        match are_even {
            true => blocks.enumerate().for_each(|(place, it)| self.put(place * it.len(), &it)),
            false => self.put_list(blocks),
        }
    }

    /// Stores one block, or none, for [`Posts::read_block`] with these `blocks`.
    #[inline]
    pub fn put_block(mut self, block: Option<&Buffer>, blocks: &Blocks) {
        match blocks {
            Blocks::Even(_) => block.into_iter().for_each(|block| self.put(0, block)),
            Blocks::Varying(_) => self.put_list(block.into_iter()),
        }
    }

    /// Stores no list, so that the call goes by messages on every rank.
    pub fn decline(mut self) {
        self.set_end(0, TOO_LONG);
    }

    fn put_list(mut self, blocks: impl ExactSizeIterator<Item: Borrow<Buffer>> + Clone) {
        let mut end = blocks.len() * END_BYTES;
        let total = blocks.clone().map(|it| it.borrow().len()).fold(end, usize::saturating_add);
        if total > self.room.len() {
            return self.decline();
        }
        self.set_end(0, 0);
        for (index, block) in blocks.enumerate() {
            self.put(end, block.borrow());
            end += block.borrow().len();
            self.set_end(index, end as u32);
        }
    }

    #[inline]
    fn set_end(&mut self, index: usize, end: u32) {
        self.room[index * END_BYTES..][..END_BYTES].copy_from_slice(&end.to_ne_bytes());
    }
}

/// Every rank's post of one turn. They stay as they are until this rank has left it.
pub(super) struct Posts<'a> {
    /// The address of rank 0's slot.
    first: usize,
    slot_bytes: usize,
    ranks: usize,
    board: PhantomData<&'a ()>,
}

impl Posts<'_> {
    /// # Safety
    /// These slots stay mapped meanwhile, and are aligned to cache lines.
    #[inline(always)]
    pub unsafe fn new(first: usize, slot_bytes: usize, ranks: usize) -> Self {
        Posts { first, slot_bytes, ranks, board: PhantomData }
    }

    #[inline(always)]
    pub fn header(&self, rank: Rank) -> &[AtomicU64; 2] {
        assert!(rank < self.ranks);
        // SAFETY: the board has an aligned slot here, whose header everybody uses as atomics.
        unsafe { &*std::ptr::with_exposed_provenance(self.first + rank * self.slot_bytes) }
    }

    /// Where the data of `rank` begins.
    #[inline(always)]
    pub fn address(&self, rank: Rank) -> usize {
        std::ptr::from_ref(self.header(rank)).expose_provenance() + HEADER_BYTES
    }

    /// The `len` bytes from byte `start` of the data that `rank` has posted.
    #[inline(always)]
    fn data(&self, rank: Rank, start: usize, len: usize) -> &[u8] {
        assert!(start + len <= self.slot_bytes - HEADER_BYTES);
        let first = std::ptr::with_exposed_provenance(self.address(rank) + start);
        // SAFETY: the bytes lie in the slot, which its rank leaves alone during the turn.
        unsafe { std::slice::from_raw_parts(first, len) }
    }

    /// The data of `rank` from byte `start`, where it lies, as elements `like` those of a buffer
    /// of a predefined type without padding.
    #[inline]
    pub fn elements(&self, rank: Rank, start: usize, like: &Buffer) -> Buffer {
        assert!(like.run() == Some(like.origin()));
        let address = self.data(rank, start, like.len()).as_ptr().expose_provenance();
        // SAFETY: such elements cover exactly those bytes, and are read within the turn.
        unsafe { Buffer::new(address, like.count(), like.datatype().clone()) }
    }

    /// Fills `destination` from byte `start` of the data that `rank` has posted.
    #[inline(always)]
    pub fn read(&self, rank: Rank, start: usize, destination: &Buffer) {
        destination.unpack(0, self.data(rank, start, destination.len()));
    }

    /// Whether every rank's list has fitted.
    pub fn are_lists_whole(&self) -> bool {
        (0..self.ranks).all(|rank| self.end(rank, 0) != TOO_LONG as usize)
    }

    /// Takes what `from` has [put for others](Slot::put_for_others) and is meant for rank `me`.
    #[inline]
    pub fn read_own_block(
        &self,
        call: Fingerprint,
        [from, me]: [Rank; 2],
        into: &Buffer,
    ) -> Result<()> {
        self.take(call, [from, me], [me - usize::from(me > from), self.ranks - 1], into)
    }

    /// Takes the one block that `from` has [put](Slot::put_block).
    #[inline]
    pub fn read_block(
        &self,
        call: Fingerprint,
        [from, me]: [Rank; 2],
        into: &Buffer,
    ) -> Result<()> {
        self.take(call, [from, me], [0, 1], into)
    }

    #[inline(always)]
    fn take(
        &self,
        call: Fingerprint,
        [from, me]: [Rank; 2],
        [index, count]: [usize; 2],
        into: &Buffer,
    ) -> Result<()> {
        if !call.kind().is_varying() {
            self.read(from, index * into.len(), into);
            return Ok(());
        }
        let start = index.checked_sub(1).map_or(count * END_BYTES, |before| self.end(from, before));
        let (sent, room) = (self.end(from, index) - start, into.len());
        into.unpack(0, self.data(from, start, sent.min(room)));
        if sent == room || (sent < room && call.kind().allows_short_blocks()) {
            return Ok(());
        }
        Err(call.wrong_length(me, room, format_args!("rank {from}"), sent))
    }

    #[inline]
    fn end(&self, rank: Rank, index: usize) -> usize {
        let bytes = self.data(rank, index * END_BYTES, END_BYTES);
        u32::from_ne_bytes(bytes.try_into().expect("as many bytes")) as usize
    }
}
