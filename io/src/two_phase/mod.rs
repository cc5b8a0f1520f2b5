//! Two-phase access (del Rosario, Bordawekar and Choudhary, 1993) through shared memory.
//!
//! The file is cut into aligned windows. Ranks copy straight between their buffers and a
//! window's image in the [staging](staging) area, and aggregators move whole images to and from
//! the file. Each aggregator has several windows under way, so copying overlaps the kernel's work.
//!
//! Ranks on several hosts use the [relay](relay) instead.
//!
//! Cost: views are exchanged once, at the first such access after they are set. Memory is that
//! of the staging area, whatever the size of the access.

mod aggregator;
mod coverage;
mod relay;
mod runway;
mod staging;
mod visitor;

use std::ops::Range;

use transom_comm::{Communicator, Result, host, wait_until};

use self::aggregator::Aggregator;
use self::relay::Relay;
use self::staging::Staging;
pub(crate) use self::staging::share;
use self::visitor::Visitor;
use crate::report::{Phase, Strategy};
use crate::storage::Storage;
use crate::transfer::Transfer;
use crate::view::{Map, Share};

/// What a file keeps from one access to the next. It changes alike on all ranks.
#[derive(Default)]
pub(crate) struct TwoPhase {
    staging: Option<Staging>,
    /// Every rank's view on an aggregator, and nothing on other ranks.
    maps: Option<Vec<Map>>,
}

struct Context<'a> {
    communicator: &'a Communicator,
    storage: &'a Storage,
    staging: &'a Staging,
}

impl Context<'_> {
    fn wake(&self, rank: usize) {
        if rank != self.communicator.rank() {
            host().wake(self.communicator.group().process(rank));
        }
    }
}

impl TwoPhase {
    pub fn forget_views(&mut self) {
        self.maps = None;
    }

    /// Collective, and so is a failure. Must come before each [`TwoPhase::run`].
    pub fn prepare(
        &mut self,
        communicator: &Communicator,
        storage: &Storage,
        transfer: &Transfer,
    ) -> Result<()> {
        if let Some(hosts) = communicator.hosts() {
            let leaders = (0..hosts.count()).map(|host| hosts.leader(host));
            return self.exchange_views(communicator, transfer, leaders);
        }
        let geometry = transfer.hints.collective.geometry(communicator.size(), storage.block_size);
        let staging = match self.staging.take().filter(|staging| staging.geometry == geometry) {
            Some(staging) => staging,
            None => {
                self.forget_views();
                Staging::new(communicator, geometry)?
            }
        };
        let staging = self.staging.insert(staging);
        staging.begin_access();
        let owners: Vec<_> =
            (0..geometry.aggregators as u64).map(|it| staging.owner_of(it)).collect();
        self.exchange_views(communicator, transfer, owners.into_iter())
    }

    /// Gives `readers` every rank's view, unless they have it.
    fn exchange_views(
        &mut self,
        communicator: &Communicator,
        transfer: &Transfer,
        readers: impl Iterator<Item = usize>,
    ) -> Result<()> {
        if self.maps.is_none() {
            let (mine, mut outgoing) =
                (transfer.view.ordered_map().to_bytes(), vec![Vec::new(); communicator.size()]);
            readers.for_each(|rank| outgoing[rank].clone_from(&mine));
            let incoming = communicator
                .all_to_all_bytes(&outgoing)?
                .into_iter()
                .filter(|bytes| !bytes.is_empty());
            self.maps = Some(incoming.map(|bytes| Map::from_bytes(&bytes)).collect::<Result<_>>()?);
        }
        Ok(())
    }

    /// Takes part in an access for which each rank has ordered `positions` of its view. Returns
    /// the bytes of the buffer that were moved.
    ///
    /// A rank that fails stops the others, whose results then mean nothing: the caller must
    /// agree on errors, which also keeps the next access out of the staging area until then.
    pub fn run(
        &self,
        (communicator, storage): (&Communicator, &Storage),
        transfer: &Transfer,
        positions: impl Iterator<Item = Range<usize>>,
        is_direct: bool,
    ) -> Result<usize> {
        let maps = self.maps.iter().flatten();
        let shares = maps.zip(positions).map(|(map, positions)| Share { map, positions });
        if let Some(hosts) = communicator.hosts() {
            return Relay::run((communicator, hosts, storage), transfer, shares.collect());
        }
        let staging = self.staging.as_ref().expect("the access was prepared");
        let context = Context { communicator, storage, staging };
        let mut aggregator =
            Aggregator::new(&context, transfer.direction, shares.collect(), is_direct);
        let mut visitor = Visitor::new(&context, transfer);
        if let Err(error) = work(&context, &mut aggregator, &mut visitor) {
            staging.abandon();
            (0..communicator.size()).for_each(|rank| context.wake(rank));
            return Err(error);
        }
        let (stored, native) = visitor.finish()?;
        transfer.count_in(&storage.report, Strategy::TwoPhase, stored);
        Ok(native)
    }
}

fn work(context: &Context, aggregator: &mut Aggregator, visitor: &mut Visitor) -> Result<()> {
    let is_abandoned = || context.staging.is_abandoned();
    while !is_abandoned() {
        visitor.visit()?;
        aggregator.step()?;
        if visitor.is_done() && aggregator.is_done() {
            break;
        }
        let has_work = |aggregator: &Aggregator| visitor.can_visit() || aggregator.can_step();
        // Nothing wakes a sleeping rank for a completion, but those come without any peer's help.
        if !has_work(aggregator) && !aggregator.wait_for_kernel() {
            let _timer = context.storage.report.timer(Phase::Wait);
            wait_until(|| has_work(aggregator) || is_abandoned());
        }
    }
    Ok(())
}
