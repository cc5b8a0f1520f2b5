//! The shared memory through which the ranks of a host and their aggregators hand each other blocks.
//!
//! Slots come in *ways* of four, each of which belongs to one rank: a way for each aggregator of
//! this host, and a few lanes that all other aggregators share. So a host's memory does not grow
//! with the job. A block's number decides its slot, whose owner opens it to the clients that touch
//! the block, and takes it back when the last has left. Every slot and every client goes through
//! its blocks in ascending order, so the lowest unfinished block can always proceed, and there is
//! no deadlock.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use transom_comm::{Communicator, Rank, Result};
use transom_datatype::Buffer;
use transom_transport::SharedMemory;

use super::Geometry;
use super::message::TRAILER;
use crate::hints::BLOCKS_PER_AGGREGATOR;
use crate::memory::Place;
use crate::placement::Placement;
use crate::storage::page_size;
use crate::view::Region;

type Header = CachePadded<[AtomicU64; 3]>;
/// The number of the block that is open, plus one.
const OPEN: usize = 0;
/// The clients that have yet to leave it.
const CLIENTS: usize = 1;
/// The complement of [`Slot::valid_end`].
const VALID_END: usize = 2;

pub(super) struct Staging {
    pub geometry: Geometry,
    /// The host and the rank of each.
    pub aggregators: Vec<(usize, Rank)>,
    /// The rank of each way. The first `homes` are this host's aggregators.
    owners: Vec<Rank>,
    homes: usize,
    /// The slot of each block of a period, and the reverse.
    slots: Vec<usize>,
    blocks: Vec<Vec<u64>>,
    memory: SharedMemory,
    clients: usize,
    /// The bytes of a slot's header and table, and of each of its areas.
    front_len: usize,
    area_len: usize,
}

impl Staging {
    /// Collective, and so is a failure. Pages take memory only when they are used.
    pub fn new(comm: &Communicator, placement: &Placement, geometry: Geometry) -> Result<Staging> {
        let clients = placement.near().len();
        let [front_len, area_len] =
            [size_of::<Header>() + clients * size_of::<AtomicUsize>(), geometry.block + TRAILER]
                .map(|len| len.next_multiple_of(page_size()));
        let aggregators = geometry.place(&placement.hosts);
        let mut owners = Vec::from_iter(
            aggregators.iter().filter(|(host, _)| *host == placement.here).map(|(_, rank)| *rank),
        );
        let homes = owners.len();
        owners
            .extend((0..geometry.lanes).map(|lane| lane_owner(&geometry, placement.near(), lane)));
        let mut turns = vec![0; owners.len()];
        let mut blocks = vec![Vec::new(); owners.len() * BLOCKS_PER_AGGREGATOR];
        let slot_of = |block| {
            let aggregator = geometry.aggregator_of(block);
            let home = owners[..homes].iter().position(|&it| it == aggregators[aggregator].1);
            let way = home.unwrap_or_else(|| homes + aggregator % geometry.lanes);
            let slot = way * BLOCKS_PER_AGGREGATOR + turns[way] % BLOCKS_PER_AGGREGATOR;
            turns[way] += 1;
            blocks[slot].push(block);
            slot
        };
        let slots = (0..geometry.period() as u64).map(slot_of).collect();
        let len =
            BLOCKS_PER_AGGREGATOR * (owners.len() * (front_len + area_len) + homes * area_len);
        let memory = comm.share_memory(Ok(len))?;
        Ok(Staging {
            geometry,
            aggregators,
            owners,
            homes,
            slots,
            blocks,
            memory,
            clients,
            front_len,
            area_len,
        })
    }

    /// The rank of `host` that has the slots for an aggregator's blocks.
    pub fn local(&self, aggregator: usize, placement: &Placement, host: usize) -> Rank {
        match self.aggregators[aggregator] {
            (home, rank) if home == host => rank,
            _ => {
                lane_owner(&self.geometry, &placement.hosts[host], aggregator % self.geometry.lanes)
            }
        }
    }

    pub fn slot_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn owner_of(&self, slot: usize) -> Rank {
        self.owners[slot / BLOCKS_PER_AGGREGATOR]
    }

    /// The owners of the slots that get any blocks.
    pub fn owners(&self) -> impl Iterator<Item = Rank> {
        let used = (0..self.slot_count()).filter(|&slot| !self.blocks[slot].is_empty());
        used.map(|slot| self.owner_of(slot))
    }

    /// Whether the slot's owner reads and writes its blocks.
    pub fn is_home(&self, slot: usize) -> bool {
        slot < self.homes * BLOCKS_PER_AGGREGATOR
    }

    /// The slot's first block that is not before `from`.
    pub fn next_block(&self, slot: usize, from: u64) -> Option<u64> {
        let (blocks, period) = (&self.blocks[slot], self.slots.len() as u64);
        let next = blocks.get(blocks.partition_point(|&block| block < from % period));
        Some(from / period * period + next.copied().or(Some(blocks.first()? + period))?)
    }

    /// The bytes of the file that make up a block.
    pub fn bytes_of(&self, block: u64) -> Range<u64> {
        let size = self.geometry.block as u64;
        block * size..(block + 1) * size
    }

    pub fn block_at(&self, offset: u64) -> u64 {
        offset / self.geometry.block as u64
    }

    pub fn slot_of(&self, block: u64) -> Slot<'_> {
        let residue = block as usize % self.slots.len();
        let index = self.slots[residue];
        // A block that is passing through is packed or an image, and so needs only one area.
        let second_areas = index.min(self.homes * BLOCKS_PER_AGGREGATOR);
        let start = index * (self.front_len + self.area_len) + second_areas * self.area_len;
        let areas = self.memory.as_ptr().expose_provenance() + start + self.front_len;
        // SAFETY: both areas lie in the memory, which outlasts every access, and nobody makes a
        // reference to them.
        let area =
            |which| unsafe { Buffer::of_bytes(areas + which * self.area_len, self.area_len) };
        Slot {
            index,
            residue,
            block,
            bytes: self.bytes_of(block),
            header: &self.memory.atomics::<Header>(start, 1)[0],
            starts: self.memory.atomics(start + size_of::<Header>(), self.clients),
            image: area(0),
            packed: area(self.is_home(index).into()),
        }
    }
}

fn lane_owner(geometry: &Geometry, ranks: &[Rank], lane: usize) -> Rank {
    ranks[lane * ranks.len() / geometry.lanes]
}

/// The slot of one block. Opening and leaving it order all its other words and its areas.
pub(super) struct Slot<'a> {
    pub index: usize,
    /// Blocks that have the same one have the same slot, on every host.
    pub residue: usize,
    block: u64,
    pub bytes: Range<u64>,
    header: &'a Header,
    /// For each client, where its packed bytes start plus one, or zero if they are in the image.
    starts: &'a [AtomicUsize],
    /// The block, laid out as in the file.
    pub image: Buffer,
    pub packed: Buffer,
}

impl Slot<'_> {
    /// The offset from which the slot holds nothing of use: the end of the file for a read, zero
    /// after a failure, and otherwise `u64::MAX`.
    pub fn valid_end(&self) -> u64 {
        !self.header[VALID_END].load(Relaxed)
    }

    pub fn invalidate_from(&self, offset: u64) {
        self.header[VALID_END].fetch_max(!offset, Relaxed);
    }

    /// For the aggregator: has the `clients` that it `packs` follow each other in the packed area,
    /// as far as there is room. The others use the image.
    pub fn assign(&self, clients: &[(usize, Region)], packs: impl Fn(usize) -> bool) {
        let mut used = 0;
        for (client, region) in clients {
            let packs = packs(*client) && used + region.len() <= self.packed.len();
            self.starts[*client].store(if packs { used + 1 } else { 0 }, Relaxed);
            used += if packs { region.len() } else { 0 };
        }
    }

    /// Where the client's `region` is packed, unless it is in the image.
    pub fn packed_place(&self, client: usize, region: &Region) -> Option<Place> {
        let start = self.starts[client].load(Relaxed).checked_sub(1)?;
        Some(Place::packed(self.packed.elements(start..start + region.len()), region))
    }

    pub fn image_place(&self) -> Place {
        Place::image(self.image.clone(), self.bytes.start)
    }

    /// For the aggregator: lets `clients` in. The caller wakes them.
    pub fn open(&self, clients: usize) {
        self.header[CLIENTS].store(clients as u64, Relaxed);
        // Pairs with the Acquire load in `is_open`.
        self.header[OPEN].store(self.block + 1, Release);
    }

    pub fn is_open(&self) -> bool {
        self.header[OPEN].load(Acquire) == self.block + 1
    }

    /// Says whether the caller was the last client, who must wake the aggregator.
    pub fn leave(&self) -> bool {
        // Pairs with the Acquire load in `is_deserted`.
        self.header[CLIENTS].fetch_sub(1, AcqRel) == 1
    }

    pub fn is_deserted(&self) -> bool {
        self.header[CLIENTS].load(Acquire) == 0
    }

    /// For the aggregator: leaves the slot as it was at first, for the next block or access.
    pub fn close(&self) {
        self.header.iter().for_each(|word| word.store(0, Relaxed));
    }
}
