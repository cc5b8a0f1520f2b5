//! The shared memory through which the ranks of a host and their aggregators hand each other blocks.
//!
//! On every host block `b` uses slot `b % slots`, which belongs to one local aggregator. That opens
//! the slot to the clients that touch its block, and takes it back when the last has left. Every
//! slot and every client goes through its blocks in ascending order, so the lowest unfinished
//! block can always proceed, and there is no deadlock.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use transom_comm::{Communicator, Rank, Result};
use transom_datatype::Buffer;
use transom_transport::SharedMemory;

use super::message::TRAILER;
use crate::hints::{BLOCKS_PER_AGGREGATOR, Geometry};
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

/// Who handles a file domain: the blocks whose numbers are equal modulo the number of domains.
pub(super) struct Domain {
    /// The rank that reads and writes them.
    pub global: Rank,
    /// On each host, the rank that owns their slots. One of these is the global aggregator.
    pub locals: Vec<Rank>,
}

/// Deals `count` global aggregators out to the hosts, and spreads each host's over its ranks.
fn domains(hosts: &[Vec<Rank>], count: usize) -> Vec<Domain> {
    let deal = |turn| (0..hosts.len()).filter(move |&host| turn < hosts[host].len());
    let homes: Vec<usize> = (0..).flat_map(deal).take(count).collect();
    let domain = |(index, &home): (usize, &usize)| {
        let mut locals =
            Vec::from_iter(hosts.iter().map(|ranks| ranks[index * ranks.len() / count]));
        let at_home = |homes: &[usize]| homes.iter().filter(|&&host| host == home).count();
        locals[home] = hosts[home][at_home(&homes[..index]) * hosts[home].len() / at_home(&homes)];
        Domain { global: locals[home], locals }
    };
    homes.iter().enumerate().map(domain).collect()
}

pub(super) struct Staging {
    pub geometry: Geometry,
    pub domains: Vec<Domain>,
    memory: SharedMemory,
    clients: usize,
    /// The bytes of a slot's header and table, and of each of its two areas.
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
        let len = geometry.aggregators * BLOCKS_PER_AGGREGATOR * (front_len + 2 * area_len);
        let domains = domains(&placement.hosts, geometry.aggregators);
        Ok(Staging {
            geometry,
            domains,
            memory: comm.share_memory(Ok(len))?,
            clients,
            front_len,
            area_len,
        })
    }

    pub fn slots(&self) -> u64 {
        (self.domains.len() * BLOCKS_PER_AGGREGATOR) as u64
    }

    /// The bytes of the file that make up a block.
    pub fn bytes_of(&self, block: u64) -> Range<u64> {
        let size = self.geometry.block as u64;
        block * size..(block + 1) * size
    }

    pub fn block_at(&self, offset: u64) -> u64 {
        offset / self.geometry.block as u64
    }

    pub fn domain_of(&self, block: u64) -> &Domain {
        &self.domains[block as usize % self.domains.len()]
    }

    pub fn slot_of(&self, block: u64) -> Slot<'_> {
        let index = (block % self.slots()) as usize;
        let start = index * (self.front_len + 2 * self.area_len);
        let areas = self.memory.as_ptr().expose_provenance() + start + self.front_len;
        // SAFETY: both areas lie in the memory, which outlasts every access, and nobody makes a
        // reference to them.
        let area =
            |which| unsafe { Buffer::of_bytes(areas + which * self.area_len, self.area_len) };
        Slot {
            index,
            block,
            bytes: self.bytes_of(block),
            header: &self.memory.atomics::<Header>(start, 1)[0],
            starts: self.memory.atomics(start + size_of::<Header>(), self.clients),
            image: area(0),
            packed: area(1),
        }
    }
}

/// The slot of one block. Opening and leaving it order all its other words and its areas.
pub(super) struct Slot<'a> {
    pub index: usize,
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

#[cfg(test)]
mod tests {
    #[test]
    fn aggregators_go_to_each_host_in_turn_and_to_different_ranks() {
        let hosts = [vec![0, 1, 2, 3], vec![4], vec![5, 6]];
        let globals =
            |count| Vec::from_iter(super::domains(&hosts, count).iter().map(|it| it.global));
        assert_eq!(globals(4), [0, 4, 5, 2]);
        assert_eq!(globals(7), [0, 4, 5, 1, 6, 2, 3]);
    }
}
