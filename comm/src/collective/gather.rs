//! Gather and gather-to-all (MPI 5.0, sections 6.5 and 6.7).

use std::borrow::Cow;

use transom_datatype::{Buffer, Scratch};

use super::all_to_all::{PAIRS_IN_FLIGHT, Trade, trade};
use super::arguments::{Blocks, Root, check_in_place, check_in_place_at, copy, own_block_fault};
use super::broadcast::{doublings, spread};
use super::fingerprint::{Fingerprint, Kind};
use super::link::Link;
use super::link::Partner::{Member, Peer};
use super::operation::{Algorithm, Call, Operation, Posted};
use super::plan::Plan;
use super::posts::{Posts, Slot};
use crate::{Communicator, Rank, Result};

/// Up to this many ranks send each other their blocks directly, however small.
const MOST_DIRECT_RANKS: usize = 4;
/// Blocks that average less than this are gathered along a tree, which takes `2n` messages, not `n²`.
const DIRECT_BLOCK_BYTES: usize = 8 << 10;

impl Communicator {
    /// Puts each rank's `send` in its block of the root's `receive`. At the root, `None` leaves its own block in place.
    pub fn gather(
        &self,
        send: Option<Buffer>,
        receive: Blocks,
        root: impl Into<Root>,
    ) -> Result<Plan<'_>> {
        let root = root.into().check(self)?;
        check_in_place_at(send.is_none(), root, self)?;
        if root.is_caller(self) {
            receive.check(self.peers().size())?;
        }
        Ok(Plan::new(self, Operation::Gather(Gather { send, receive, root })))
    }

    /// Puts each rank's `send` in its block of everybody's `receive`. With `None`, it is there already.
    pub fn all_gather(&self, send: Option<Buffer>, receive: Blocks) -> Result<Plan<'_>> {
        check_in_place(send.is_none(), self)?;
        receive.check(self.peers().size())?;
        Ok(Plan::new(self, Operation::AllGather(AllGather { send, receive })))
    }
}

pub(super) struct Gather {
    pub send: Option<Buffer>,
    pub receive: Blocks,
    pub root: Root,
}

/// Describes a gather or a scatter, in which each rank has its `own` block and the root has `all`.
pub(super) fn describe_rooted(
    comm: &Communicator,
    kind: Kind,
    root: Root,
    own: Option<&Buffer>,
    all: &Blocks,
) -> Call {
    let fingerprint = Fingerprint::of(kind).with_root(root.rank(comm));
    let own = own.map(Buffer::len);
    let at_root =
        (root.is_caller(comm) && !comm.is_inter()).then(|| all.block_len(comm.rank(), comm.size()));
    let mut call = match all {
        Blocks::Even(_) => Call::new(fingerprint, at_root.or(own).unwrap_or(0)),
        Blocks::Varying(_) => {
            Call::of_lists(fingerprint, at_root.map_or(own.unwrap_or(0), |_| all.len()))
        }
    };
    call.fault = own.zip(at_root).and_then(|(own, at_root)| match kind {
        Kind::Gather | Kind::GatherVarying => own_block_fault(own, at_root, all.is_even()),
        _ => own_block_fault(at_root, own, all.is_even()),
    });
    call
}

impl Algorithm for Gather {
    fn describe(&self, comm: &Communicator) -> Call {
        let kind = if self.receive.is_even() { Kind::Gather } else { Kind::GatherVarying };
        describe_rooted(comm, kind, self.root, self.send.as_ref(), &self.receive)
    }

    fn post(&self, comm: &Communicator, slot: Slot<'_>) {
        let is_root = self.root.is_caller(comm);
        slot.put_block(self.send.as_ref().filter(|_| !is_root), &self.receive);
        // The others are posting meanwhile.
        if let Some(own) = self.send.as_ref().filter(|_| is_root) {
            copy(own, &self.receive.block(comm.rank(), comm.size()));
        }
    }

    fn collect(&self, comm: &Communicator, call: Fingerprint, posts: &Posts<'_>) -> Result<()> {
        match self.root.is_caller(comm) {
            true => collect_blocks(comm, call, posts, None, &self.receive),
            false => Ok(()),
        }
    }

    fn begins_with_next(&self, comm: &Communicator, rank: Rank) -> bool {
        self.root == Root::Rank((rank + 1) % comm.size())
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        let comm = link.comm;
        if self.root.is_caller(comm) {
            let (peers, own) = (comm.peers().size(), own_index(comm));
            for peer in (0..peers).filter(|&peer| Some(peer) != own) {
                link.receive(&self.receive.block(peer, peers), Peer(peer));
            }
            if let Some((own, send)) = own.zip(self.send.as_ref()) {
                copy(send, &self.receive.block(own, peers));
            }
        } else if let (Root::Rank(root), Some(send)) = (self.root, &self.send) {
            link.send(send, Peer(root));
        }
        link.flush().await
    }
}

/// The caller's place among its peers, which it has only on an intracommunicator.
pub(super) fn own_index(comm: &Communicator) -> Option<Rank> {
    (!comm.is_inter()).then(|| comm.rank())
}

fn collect_blocks(
    comm: &Communicator,
    call: Fingerprint,
    posts: &Posts<'_>,
    own: Option<&Buffer>,
    receive: &Blocks,
) -> Result<()> {
    let (me, mut outcome) = (comm.rank(), Ok(()));
    for rank in 0..comm.size() {
        let block = receive.block(rank, comm.size());
        match own {
            _ if rank != me => outcome = outcome.and(posts.read_block(call, [rank, me], &block)),
            Some(own) => copy(own, &block),
            None => {}
        }
    }
    outcome
}

pub(super) struct AllGather {
    pub send: Option<Buffer>,
    pub receive: Blocks,
}

impl AllGather {
    fn own_block(&self, comm: &Communicator) -> Cow<'_, Buffer> {
        let in_place = || Cow::Owned(self.receive.block(comm.rank(), comm.size()));
        self.send.as_ref().map_or_else(in_place, Cow::Borrowed)
    }

    fn is_direct(&self, comm: &Communicator) -> bool {
        comm.is_inter()
            || comm.size() <= MOST_DIRECT_RANKS
            || self.receive.len() / comm.size() >= DIRECT_BLOCK_BYTES
    }

    /// Gathers the packed blocks at rank 0 along a binomial tree, and spreads them from there.
    async fn exchange_by_tree(&self, link: &mut Link<'_>) -> Result<()> {
        let (me, size) = link.place();
        let mut starts = vec![0; size + 1];
        for rank in 0..size {
            starts[rank + 1] = starts[rank] + self.receive.block_len(rank, size);
        }
        let scratch = Scratch::bytes(starts[size])?;
        let packed = scratch.buffer();
        let blocks = |first: Rank, count: usize| {
            packed.elements(starts[first]..starts[size.min(first + count)])
        };
        copy(&self.own_block(link.comm), &blocks(me, 1));
        let reach = if me == 0 { size } else { 1 << me.trailing_zeros() };
        for distance in doublings(reach.min(size - me)) {
            link.receive(&blocks(me + distance, distance), Member(me + distance));
        }
        link.flush().await?;
        if me != 0 {
            link.send(&blocks(me, reach), Member(me - reach));
            link.flush().await?;
        }
        spread(link, packed, 0).await?;
        for rank in 0..size {
            copy(&blocks(rank, 1), &self.receive.block(rank, size));
        }
        Ok(())
    }
}

impl Algorithm for AllGather {
    fn describe(&self, comm: &Communicator) -> Call {
        let peers = comm.peers().size();
        let (kind, bytes) = match &self.receive {
            Blocks::Even(whole) => (Kind::AllGather, whole.len() / peers),
            Blocks::Varying(_) => (Kind::AllGatherVarying, self.receive.len()),
        };
        let fault = own_index(comm).zip(self.send.as_ref()).and_then(|(own, send)| {
            own_block_fault(send.len(), self.receive.block_len(own, peers), true)
        });
        let fingerprint = Fingerprint::of(kind).with_rounds(self.is_direct(comm).into());
        let posted =
            if self.receive.is_even() { Posted::Bytes(bytes) } else { Posted::Lists(bytes) };
        Call { fingerprint, bytes, posted, fault }
    }

    fn post(&self, comm: &Communicator, slot: Slot<'_>) {
        slot.put_block(Some(&self.own_block(comm)), &self.receive);
    }

    fn collect(&self, comm: &Communicator, call: Fingerprint, posts: &Posts<'_>) -> Result<()> {
        collect_blocks(comm, call, posts, self.send.as_ref(), &self.receive)
    }

    fn begins_with_next(&self, comm: &Communicator, _: Rank) -> bool {
        self.is_direct(comm) && comm.size() <= PAIRS_IN_FLIGHT
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        let comm = link.comm;
        if !self.is_direct(comm) {
            return self.exchange_by_tree(link).await;
        }
        let (own, peers) = (self.own_block(comm), comm.peers().size());
        let blocks = |peer| (Buffer::clone(&own), self.receive.block(peer, peers));
        trade(link, blocks, Trade { in_place: self.send.is_none(), ..Trade::default() }).await
    }
}
