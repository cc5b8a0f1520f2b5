//! Two-phase access (del Rosario, Bordawekar and Choudhary, 1993) in two levels.
//!
//! The file is cut into aligned blocks, which the aggregators take in turn (see [geometry]). Every rank is a
//! [client]: it copies straight between its buffer and its host's [staging] memory. There each
//! block has a local [aggregator], which reads or writes the file if it is also the global one,
//! and otherwise trades one [message] with it. On one host there are no messages.
//!
//! Everything that can be refused is settled before the first block. After that no rank leaves
//! early: a failure only marks its blocks as holding nothing, and the caller agrees on the error.
//!
//! Cost: aggregators learn the views once, and then 16 bytes of each rank for each access.
//! Memory is that of the staging area, whatever the size of the access and of the job.

mod aggregator;
mod client;
mod coverage;
mod geometry;
mod message;
#[allow(unsafe_code)]
mod staging;

use std::collections::BTreeSet;

use transom_comm::{Error, Exchange, Rank, Result, Tag, host};
use zerocopy::{FromBytes, IntoBytes};

use self::aggregator::Aggregator;
use self::client::Client;
pub(crate) use self::geometry::Geometry;
use self::staging::Staging;
use crate::file::Open;
use crate::report::Phase;
use crate::storage::Striping;
use crate::transfer::FileTransfer;
use crate::view::{Map, Region};

/// Of what [`Context::gather`] sends. The tags after it are for the data of blocks.
const RECORD_TAG: Tag = 0;

/// What a file keeps from one access to the next. It changes alike on all ranks.
#[derive(Default)]
pub(crate) struct TwoPhase {
    staging: Option<Staging>,
    /// For each host, the views of all its ranks, or none if their bytes do not pass this one.
    maps: Option<Vec<Vec<Map>>>,
}

impl TwoPhase {
    pub fn forget_views(&mut self) {
        self.maps = None;
    }

    /// Collective, for ordered regions. Returns the bytes of the buffer that were moved.
    ///
    /// If a rank fails, the results of the others mean nothing. The caller must agree on errors,
    /// which also keeps the next access out of the staging area until then.
    pub fn run(
        &mut self,
        open: &Open,
        transfer: &FileTransfer,
        striping: Striping,
    ) -> Result<usize> {
        let geometry = Geometry::new(&transfer.hints.collective, &open.placement, striping);
        let moved = self.run_rounds(open, transfer, geometry);
        if moved.as_ref().is_err_and(Error::is_fault) {
            // Only a loss ends the rounds early, and other ranks' messages may still come.
            std::mem::forget(self.staging.take());
        }
        moved
    }

    fn run_rounds(
        &mut self,
        open: &Open,
        transfer: &FileTransfer,
        geometry: Geometry,
    ) -> Result<usize> {
        let Open { communicator, placement, storage, .. } = open;
        let timer = storage.report.timer(Phase::Agree);
        let staging = match self.staging.take().filter(|staging| staging.geometry == geometry) {
            Some(staging) => staging,
            None => {
                self.forget_views();
                Staging::new(communicator, placement, geometry)?
            }
        };
        let context = Context { open, staging: self.staging.insert(staging), transfer };
        let maps = match &mut self.maps {
            Some(maps) => maps,
            none => none.insert(communicator.agree(context.gather_maps())?),
        };
        let mut aggregator = Aggregator::new(&context, context.gather_regions(maps)?);
        let mut client = Client::new(&context);
        drop(timer);
        while !(client.is_done() && aggregator.is_done()) {
            let has_work = |aggregator: &Aggregator| client.can_step() || aggregator.can_step();
            // Nothing wakes a sleeping rank for a completion, but those come without any peer's help.
            if !has_work(&aggregator) && !aggregator.queue.wait() {
                storage
                    .report
                    .time(Phase::Wait, || communicator.try_wait_until(|| has_work(&aggregator)))?;
            }
            client.step();
            aggregator.step();
        }
        aggregator.queue.publish().and(client.finish())
    }
}

/// What one rank's roles in an access have in common.
struct Context<'a> {
    open: &'a Open,
    staging: &'a Staging,
    transfer: &'a FileTransfer,
}

impl Context<'_> {
    fn exchange(&self, tag: Tag) -> Exchange<'_> {
        self.open.communicator.exchange(tag)
    }

    fn wake(&self, rank: Rank) {
        if rank != self.open.communicator.rank() {
            host().wake(self.open.communicator.group().process(rank));
        }
    }

    fn gather_maps(&self) -> Result<Vec<Vec<Map>>> {
        let hosts = self.gather(&self.transfer.view.ordered_map().to_bytes())?;
        hosts.iter().map(|bytes| Map::all_from_bytes(bytes)).collect()
    }

    fn gather_regions<'m>(&self, maps: &'m [Vec<Map>]) -> Result<Vec<Vec<Region<'m>>>> {
        let own = [self.transfer.positions.start, self.transfer.positions.end];
        let regions = |(bytes, maps): (Vec<u8>, &'m Vec<Map>)| {
            let records = bytes.chunks(size_of_val(&own)).flat_map(<[usize; 2]>::read_from_bytes);
            records
                .zip(maps)
                .map(|([start, end], map)| Region { map, positions: start..end })
                .collect()
        };
        Ok(self.gather(own.as_bytes())?.into_iter().zip(maps).map(regions).collect())
    }

    /// Sends a record of each rank the way that its data takes in a write, so that no other ranks
    /// are connected. Returns those of each host joined, or nothing if they do not come here.
    fn gather(&self, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (placement, staging) = (&self.open.placement, self.staging);
        let (here, me) = (placement.here, self.open.communicator.rank());
        let locals = BTreeSet::from_iter(staging.owners());
        for &local in locals.iter().filter(|&&local| local != me) {
            self.exchange(RECORD_TAG).send_copy(own, local, 0);
        }
        let mut hosts = vec![Vec::new(); placement.hosts.len()];
        if !locals.contains(&me) {
            return Ok(hosts);
        }
        for &rank in placement.near() {
            hosts[here].extend(if rank == me { own.into() } else { self.receive_record(rank)? });
        }
        for (aggregator, &(_, global)) in staging.aggregators.iter().enumerate() {
            if global != me && staging.local(aggregator, placement, here) == me {
                self.exchange(RECORD_TAG).send_copy(&hosts[here], global, 0);
            }
        }
        if let Some(aggregator) = staging.aggregators.iter().position(|&(_, rank)| rank == me) {
            for host in (0..hosts.len()).filter(|&host| host != here) {
                hosts[host] = self.receive_record(staging.local(aggregator, placement, host))?;
            }
        }
        Ok(hosts)
    }

    fn receive_record(&self, from: Rank) -> Result<Vec<u8>> {
        self.open.communicator.receive_bytes(from, RECORD_TAG)
    }
}
