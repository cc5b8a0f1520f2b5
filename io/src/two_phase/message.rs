//! The second level: what a host has of one block, on its way to or from the global aggregator.
//!
//! Both ends know the regions, so a message holds only their data, packed in the order of the
//! ranks. If they overlap so much that this would be longer than a block, it holds an image
//! instead. Either ends in the sender's [`Slot::valid_end`].

use transom_comm::{Rank, Request, Tag};
use transom_datatype::Buffer;

use super::staging::Slot;
use super::{Context, RECORD_TAG};
use crate::memory::Place;
use crate::view::Region;

pub(super) const TRAILER: usize = size_of::<u64>();

pub(super) struct Message<'a> {
    peer: Rank,
    memory: Buffer,
    /// What is copied between its memory and the slot's image.
    contents: Vec<(Region<'a>, Place)>,
}

/// The length of a message that packs `bytes`, and whether it is an image instead.
fn measure(slot: &Slot, bytes: usize) -> (usize, bool) {
    let block = (slot.bytes.end - slot.bytes.start) as usize;
    (bytes.min(block) + TRAILER, bytes > block)
}

impl<'a> Message<'a> {
    /// For a local aggregator, whose `clients` copy straight to and from the message.
    pub fn of_clients(slot: &Slot, clients: &[(usize, Region)], global: Rank) -> Message<'a> {
        let (len, is_image) = measure(slot, clients.iter().map(|(_, region)| region.len()).sum());
        slot.assign(clients, |_| !is_image);
        let area = if is_image { &slot.image } else { &slot.packed };
        Message { peer: global, memory: area.elements(0..len), contents: Vec::new() }
    }

    /// For a global aggregator: the messages of other hosts, in batches that fit the packed area.
    pub fn of_hosts(
        slot: &Slot,
        hosts: impl Iterator<Item = (Rank, Vec<Region<'a>>)>,
    ) -> Vec<Vec<Message<'a>>> {
        let (mut batches, mut used) = (Vec::<Vec<Message>>::new(), slot.packed.len());
        for (peer, regions) in hosts.filter(|(_, regions)| !regions.is_empty()) {
            let (len, is_image) = measure(slot, regions.iter().map(Region::len).sum());
            if used + len > slot.packed.len() {
                batches.push(Vec::new());
                used = 0;
            }
            let (memory, mut end) = (slot.packed.elements(used..used + len), 0);
            let locate = |region: Region<'a>| {
                end += region.len();
                let place = match is_image {
                    true => Place::image(memory.clone(), slot.bytes.start),
                    false => Place::packed(memory.elements(end - region.len()..end), &region),
                };
                (region, place)
            };
            let (contents, last) = (regions.into_iter().map(locate).collect(), batches.len() - 1);
            batches[last].push(Message { peer, memory, contents });
            used += len;
        }
        batches
    }

    /// Fills it from the slot, and starts to send it.
    pub fn send(&self, context: &Context, slot: &Slot) -> Request {
        let image = slot.image_place();
        self.contents.iter().for_each(|(region, place)| place.copy_from(&image, region));
        self.memory.unpack(self.memory.len() - TRAILER, &slot.valid_end().to_le_bytes());
        context.exchange(tag_of(slot)).send(&self.memory, self.peer, 0)
    }

    pub fn receive(&self, context: &Context, slot: &Slot) -> Request {
        context.exchange(tag_of(slot)).receive(&self.memory, self.peer)
    }

    /// Empties a received message into the slot.
    pub fn deliver(&self, slot: &Slot) {
        let (image, mut valid_end) = (slot.image_place(), [0; TRAILER]);
        self.contents.iter().for_each(|(region, place)| image.copy_from(place, region));
        self.memory.pack(self.memory.len() - TRAILER, &mut valid_end);
        slot.invalidate_from(u64::from_le_bytes(valid_end));
    }
}

/// Only the blocks of one slot keep their order.
fn tag_of(slot: &Slot) -> Tag {
    RECORD_TAG + 1 + slot.residue as Tag
}
