//! All-to-all (MPI 5.0, section 6.8), by pairwise exchange.

use transom_datatype::{Buffer, Scratch};

use super::arguments::{Blocks, check_in_place, copy, own_block_fault};
use super::fingerprint::{Fingerprint, Kind};
use super::gather::own_index;
use super::link::Link;
use super::link::Partner::Peer;
use super::operation::{Algorithm, Call, Operation, Posted};
use super::plan::Plan;
use super::posts::{Posts, Slot};
use crate::{Communicator, Rank, Result};

/// The most pairs that a rank has in flight, which bounds what piles up at a late rank.
pub(super) const PAIRS_IN_FLIGHT: usize = 64;
/// An exchange in place stops copying blocks aside once it holds this many bytes.
const STAGED_BYTES: usize = 1 << 20;

impl Communicator {
    /// Puts block `j` of rank `i`'s `send` in block `i` of rank `j`'s `receive`. With `None`,
    /// `receive` holds what is to be sent.
    pub fn all_to_all(&self, send: Option<Blocks>, receive: Blocks) -> Result<Plan<'_>> {
        check_in_place(send.is_none(), self)?;
        for blocks in send.iter().chain([&receive]) {
            blocks.check(self.peers().size())?;
        }
        Ok(Plan::new(self, Operation::AllToAll(AllToAll { send, receive })))
    }
}

pub(super) struct AllToAll {
    pub send: Option<Blocks>,
    pub receive: Blocks,
}

impl AllToAll {
    pub fn outgoing(&self) -> &Blocks {
        self.send.as_ref().unwrap_or(&self.receive)
    }

    pub fn is_even(&self) -> bool {
        self.outgoing().is_even() && self.receive.is_even()
    }
}

impl Algorithm for AllToAll {
    fn describe(&self, comm: &Communicator) -> Call {
        let peers = comm.peers().size();
        let mut call = if self.is_even() {
            let call = Call::new(Fingerprint::of(Kind::AllToAll), self.receive.len() / peers);
            Call { posted: Posted::Bytes(self.receive.len() - call.bytes), ..call }
        } else {
            let own = self.outgoing().len().max(self.receive.len());
            Call::of_lists(Fingerprint::of(Kind::AllToAllVarying), own)
        };
        call.fault = own_index(comm).and_then(|own| {
            let sent = self.outgoing().block_len(own, peers);
            own_block_fault(sent, self.receive.block_len(own, peers), self.is_even())
        });
        call
    }

    fn post(&self, comm: &Communicator, slot: Slot<'_>) {
        slot.put_for_others(comm, self.outgoing(), self.is_even());
    }

    fn collect(&self, comm: &Communicator, call: Fingerprint, posts: &Posts<'_>) -> Result<()> {
        let (me, ranks, mut outcome) = (comm.rank(), comm.size(), Ok(()));
        for rank in 0..ranks {
            let block = self.receive.block(rank, ranks);
            match &self.send {
                _ if rank != me => {
                    outcome = outcome.and(posts.read_own_block(call, [rank, me], &block))
                }
                Some(send) => copy(&send.block(me, ranks), &block),
                None => {}
            }
        }
        outcome
    }

    fn begins_with_next(&self, comm: &Communicator, _: Rank) -> bool {
        comm.size() == 2
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        let peers = link.comm.peers().size();
        let blocks = |peer| (self.outgoing().block(peer, peers), self.receive.block(peer, peers));
        let in_place = self.send.is_none();
        let skips_empty = !self.is_even() && (link.comm.is_inter() || peers > 2);
        let manner = Trade { in_place, overwrites: in_place, skips_empty };
        trade(link, blocks, manner).await
    }
}

/// How [`trade`] treats its blocks.
#[derive(Clone, Copy, Default)]
pub(super) struct Trade {
    /// The caller's own block is where it belongs.
    pub in_place: bool,
    /// Each block is received where its counterpart is sent from.
    pub overwrites: bool,
    /// An empty block is no message, so that a sparse exchange costs only what it moves.
    pub skips_empty: bool,
}

/// Exchanges with each peer the `blocks` to send to it and to receive from it.
///
/// In step `s`, ranks that add up to `s` are partners. All ranks take the steps in the same order,
/// so each may choose alone how many it has in flight.
pub(super) async fn trade(
    link: &mut Link<'_>,
    blocks: impl Fn(Rank) -> (Buffer, Buffer),
    manner: Trade,
) -> Result<()> {
    let (me, peers) = (link.comm.rank(), link.comm.peers().size());
    let own = own_index(link.comm);
    let steps = peers.max(link.comm.size());
    let partners = (0..steps).map(|step| (step + steps - me) % steps);
    let (mut staged, mut staged_bytes, mut pairs) = (Vec::new(), 0, 0);
    for peer in partners.filter(|&peer| peer < peers && Some(peer) != own) {
        let (mut outgoing, incoming) = blocks(peer);
        if manner.overwrites && !outgoing.is_empty() {
            let scratch = match Scratch::bytes(outgoing.len()) {
                Ok(scratch) => scratch,
                Err(error) => return link.flush().await.and(Err(error.into())),
            };
            copy(&outgoing, scratch.buffer());
            outgoing = scratch.buffer().clone();
            staged_bytes += outgoing.len();
            staged.push(scratch);
        }
        if !(manner.skips_empty && incoming.is_empty()) {
            link.receive(&incoming, Peer(peer));
        }
        if !(manner.skips_empty && outgoing.is_empty()) {
            link.send(&outgoing, Peer(peer));
        }
        pairs += usize::from(!(incoming.is_empty() && outgoing.is_empty()));
        if pairs == PAIRS_IN_FLIGHT || staged_bytes >= STAGED_BYTES {
            link.flush().await?;
            staged.clear();
            (staged_bytes, pairs) = (0, 0);
        }
    }
    if let Some(own) = own.filter(|_| !manner.in_place) {
        let (outgoing, incoming) = blocks(own);
        copy(&outgoing, &incoming);
    }
    link.flush().await
}
