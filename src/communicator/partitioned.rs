//! Partitioned communication (chapter 4): one message that threads fill and use in parts.
//!
//! A round is a closure, so that nothing can leave it under way.

use std::ptr;

use transom_comm::{self as raw, bail};

use super::Communicator;
use crate::buffer::Lease;
use crate::unwind::or_abort;
use crate::{Element, Rank, Result, Source, Tag};

const ROUND: &str = "a round of partitioned communication";

/// A vector that the library knows by its address.
struct Parts<T> {
    elements: Vec<T>,
    address: usize,
    partitions: usize,
}

impl<T: Element> Parts<T> {
    fn lend(mut elements: Vec<T>, partitions: usize) -> Result<(Self, transom_datatype::Buffer)> {
        if partitions == 0 {
            bail!(Count, "a partitioned message needs at least one partition");
        }
        // SAFETY: the buffer is used only during rounds, which borrow the vector's owner.
        let buffer = elements.lend(unsafe { Lease::new() });
        Ok((Parts { elements, address: buffer.address(), partitions }, buffer))
    }

    fn part(&self, index: usize) -> *mut [T] {
        let len = self.elements.len() / self.partitions;
        let start = ptr::with_exposed_provenance_mut::<T>(self.address).wrapping_add(index * len);
        ptr::slice_from_raw_parts_mut(start, len)
    }
}

impl Communicator {
    /// Sets up to send `elements` many times, in equal `partitions`.
    /// It pairs with the peer's next [`partitioned_receive`](Self::partitioned_receive) with this tag.
    pub fn partitioned_send<T: Element>(
        &self,
        elements: Vec<T>,
        partitions: usize,
        to: Rank,
        tag: Tag,
    ) -> Result<PartitionedSend<T>> {
        let (parts, buffer) = Parts::lend(elements, partitions)?;
        Ok(PartitionedSend {
            raw: self.raw().partitioned_send(buffer, partitions, to, tag)?,
            parts,
        })
    }

    /// Sets up to receive into `elements` many times, in equal `partitions`, which need not be the sender's.
    pub fn partitioned_receive<T: Element>(
        &self,
        elements: Vec<T>,
        partitions: usize,
        from: Rank,
        tag: Tag,
    ) -> Result<PartitionedReceive<T>> {
        let (parts, buffer) = Parts::lend(elements, partitions)?;
        Ok(PartitionedReceive {
            raw: self.raw().partitioned_receive(buffer, partitions, from, tag)?,
            parts,
        })
    }
}

/// The sending end of a partitioned message.
pub struct PartitionedSend<T> {
    raw: raw::PartitionedSend,
    parts: Parts<T>,
}

impl<T: Element> PartitionedSend<T> {
    /// Sends the message once. `fill` gets the partitions, and may hand them to other threads.
    /// Those that it does not mark as [ready](Partition::ready) leave when it returns.
    ///
    /// A panic in `fill` aborts the job.
    pub fn round<R>(&mut self, fill: impl FnOnce(Vec<Partition<'_, T>>) -> R) -> Result<R> {
        let request = self.raw.start();
        let mut is_sent = vec![false; self.parts.partitions];
        let partitions = is_sent.iter_mut().enumerate().map(|(index, is_sent)| {
            // SAFETY: the parts are disjoint, and the library reads one only after `ready` has consumed this.
            let elements = unsafe { &mut *self.parts.part(index) };
            Partition { elements, index, is_sent, raw: &self.raw }
        });
        let value = or_abort(ROUND, || fill(partitions.collect()));
        (0..is_sent.len())
            .filter(|&index| !is_sent[index])
            .for_each(|index| release(&self.raw, index));
        let _call = raw::Call::enter("PartitionedSend::round");
        request.wait().map(|_| value)
    }

    /// The whole message, between rounds.
    pub fn elements(&mut self) -> &mut [T] {
        &mut self.parts.elements
    }
}

fn release(raw: &raw::PartitionedSend, index: usize) {
    or_abort(ROUND, || raw.ready(index).expect("each partition is released once in a round"));
}

/// One part of a message that is being filled. It is used as a mutable slice.
pub struct Partition<'round, T> {
    elements: &'round mut [T],
    index: usize,
    is_sent: &'round mut bool,
    raw: &'round raw::PartitionedSend,
}

impl<T> Partition<'_, T> {
    /// Its place in the message.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Lets it go.
    pub fn ready(self) {
        *self.is_sent = true;
        release(self.raw, self.index);
    }
}

impl<T> std::ops::Deref for Partition<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.elements
    }
}

impl<T> std::ops::DerefMut for Partition<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.elements
    }
}

/// The receiving end of a partitioned message.
pub struct PartitionedReceive<T> {
    raw: raw::PartitionedReceive,
    parts: Parts<T>,
}

impl<T: Element> PartitionedReceive<T> {
    /// Receives the message once. `consume` may use each partition as soon as it has arrived.
    ///
    /// A panic in `consume` aborts the job.
    pub fn round<R>(&mut self, consume: impl FnOnce(Arrivals<'_, T>) -> Result<R>) -> Result<R> {
        let request = self.raw.start();
        let outcome = or_abort(ROUND, || consume(Arrivals(self)));
        let _call = raw::Call::enter("PartitionedReceive::round");
        request.wait().and(outcome)
    }

    /// The whole message, between rounds.
    pub fn elements(&mut self) -> &mut [T] {
        &mut self.parts.elements
    }
}

/// The partitions of a message that is arriving. Threads may share it.
///
/// They cannot be kept, since the next round overwrites them.
#[derive(Clone, Copy)]
pub struct Arrivals<'round, T>(&'round PartitionedReceive<T>);

impl<'round, T: Element> Arrivals<'round, T> {
    /// Makes progress, and gives a partition if it has arrived.
    pub fn try_get(&self, partition: usize) -> Result<Option<&'round [T]>> {
        let has_arrived = self.0.raw.has_arrived(partition)?;
        // SAFETY: it is one of the partitions, and is not written to again in this round.
        Ok(has_arrived.then(|| unsafe { &*self.0.parts.part(partition) }))
    }

    /// Blocks until a partition has arrived.
    pub fn wait(&self, partition: usize) -> Result<&'round [T]> {
        let _call = raw::Call::enter("Arrivals::wait");
        loop {
            match self.try_get(partition)? {
                Some(elements) => return Ok(elements),
                None => raw::wait_until(|| self.0.raw.has_arrived(partition) != Ok(false)),
            }
        }
    }
}
