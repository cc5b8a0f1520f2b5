//! Two-phase access (del Rosario, Bordawekar and Choudhary, 1993) in two levels.
//!
//! The file is cut into aligned blocks, which the aggregators take in turn. Every rank is a
//! [client]: it copies straight between its buffer and its host's [staging] memory. There each
//! block has a local [aggregator], which reads or writes the file if it is also the global one,
//! and otherwise trades one [message] with it. On one host there are no messages.
//!
//! Everything that can be refused is settled before the first block. After that no rank leaves
//! early: a failure only marks its blocks as holding nothing, and the caller agrees on the error.
//!
//! Cost: aggregators learn the views once, and then 16 bytes of each rank for each access.
//! Memory is that of the staging area, whatever the size of the access.

mod aggregator;
mod client;
mod coverage;
mod message;
#[allow(unsafe_code)]
mod staging;

use std::collections::BTreeSet;

use transom_comm::{Communicator, Courier, Rank, Result, Tag, host, wait_until};
use zerocopy::{FromBytes, IntoBytes};

use self::aggregator::Aggregator;
use self::client::Client;
use self::staging::Staging;
pub(crate) use self::staging::share;
use crate::file::Open;
use crate::memory::Bytes;
use crate::report::Phase;
use crate::transfer::{FileTransfer, Strategy};
use crate::view::{Map, Region};

/// Of what [`Context::gather`] sends. The tags after it are for the data of each slot.
const RECORD_TAG: Tag = 16;

/// What a file keeps from one access to the next. It changes alike on all ranks.
#[derive(Default)]
pub(crate) struct TwoPhase {
    staging: Option<Staging>,
    /// The view of each rank whose bytes pass through this one.
    maps: Option<Vec<Option<Map>>>,
}

impl TwoPhase {
    pub fn forget_views(&mut self) {
        self.maps = None;
    }

    /// Collective, for ordered regions. Returns the bytes of the buffer that were moved.
    ///
    /// If a rank fails, the results of the others mean nothing. The caller must agree on errors,
    /// which also keeps the next access out of the staging area until then.
    pub fn run(&mut self, open: &Open, transfer: &FileTransfer) -> Result<usize> {
        let Open { communicator, placement, storage, .. } = open;
        let timer = storage.report.timer(Phase::Agree);
        let geometry = transfer.hints.collective.geometry(placement, storage.io_unit);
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
            if !has_work(&aggregator) && !aggregator.wait_for_kernel() {
                storage.report.time(Phase::Wait, || wait_until(|| has_work(&aggregator)));
            }
            client.step();
            aggregator.step();
        }
        let (stored, native) = aggregator.finish().and(client.finish())?;
        transfer.count_in(&storage.report, Strategy::TwoPhase, stored);
        Ok(native)
    }
}

/// What one rank's roles in an access have in common.
struct Context<'a> {
    open: &'a Open,
    staging: &'a Staging,
    transfer: &'a FileTransfer,
}

impl Context<'_> {
    fn communicator(&self) -> &Communicator {
        &self.open.communicator
    }

    fn courier(&self) -> Courier {
        Courier(self.communicator().clone())
    }

    fn wake(&self, rank: Rank) {
        if rank != self.communicator().rank() {
            host().wake(self.communicator().group().process(rank));
        }
    }

    fn gather_maps(&self) -> Result<Vec<Option<Map>>> {
        let own = self.transfer.view.ordered_map().to_bytes();
        let lens = self.gather(own.len().as_bytes(), |_| size_of::<usize>())?;
        let maps = self.gather(&own, |rank| usize::read_from_bytes(&lens[rank]).unwrap_or(0))?;
        let parse = |bytes: &Vec<u8>| (!bytes.is_empty()).then(|| Map::from_bytes(bytes));
        maps.iter().map(|bytes| parse(bytes).transpose()).collect()
    }

    /// For each host, the regions of all its ranks, or none if they do not pass through this one.
    fn gather_regions<'m>(&self, maps: &'m [Option<Map>]) -> Result<Vec<Vec<Region<'m>>>> {
        let own = [self.transfer.positions.start, self.transfer.positions.end];
        let records = self.gather(own.as_bytes(), |_| size_of_val(&own))?;
        let region = |&rank: &Rank| {
            let [start, end] = <[usize; 2]>::read_from_bytes(&records[rank]).ok()?;
            Some(Region { map: maps[rank].as_ref()?, positions: start..end })
        };
        let hosts = self.open.placement.hosts.iter();
        Ok(hosts.map(|ranks| ranks.iter().map_while(region).collect()).collect())
    }

    /// Sends a record of each rank the way that its data takes in a write, so that no other
    /// ranks are connected. Returns them by rank, with empty ones for those that do not come here.
    fn gather(&self, own: &[u8], len_of: impl Fn(Rank) -> usize) -> Result<Vec<Vec<u8>>> {
        let (placement, domains) = (&self.open.placement, &self.staging.domains);
        let (courier, me) = (self.courier(), self.communicator().rank());
        let locals = BTreeSet::from_iter(domains.iter().map(|it| it.locals[placement.here]));
        for &local in locals.iter().filter(|&&local| local != me) {
            courier.send_copy(own, local, RECORD_TAG);
        }
        let mut records = vec![Vec::new(); self.communicator().size()];
        if !locals.contains(&me) {
            return Ok(records);
        }
        let receive = |from: Rank, ranks: &[Rank], records: &mut [Vec<u8>]| -> Result<()> {
            let mut joined = Bytes(vec![0; ranks.iter().map(|&rank| len_of(rank)).sum()]);
            courier.receive(&joined.buffer(), from, RECORD_TAG).wait()?;
            let mut bytes = joined.0.into_iter();
            ranks.iter().for_each(|&rank| records[rank].extend(bytes.by_ref().take(len_of(rank))));
            Ok(())
        };
        records[me] = own.into();
        for &rank in placement.near().iter().filter(|&&rank| rank != me) {
            receive(rank, &[rank], &mut records)?;
        }
        let served = domains.iter().filter(|domain| domain.locals[placement.here] == me);
        for domain in served.filter(|domain| domain.global != me) {
            let joined = placement.near().iter().flat_map(|&rank| &records[rank]);
            courier.send_copy(&Vec::from_iter(joined.copied()), domain.global, RECORD_TAG);
        }
        for domain in domains.iter().filter(|domain| domain.global == me) {
            for (&local, ranks) in domain.locals.iter().zip(&placement.hosts) {
                if local != me {
                    receive(local, ranks, &mut records)?;
                }
            }
        }
        Ok(records)
    }
}
