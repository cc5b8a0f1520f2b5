//! Scatter (MPI 5.0, section 6.6).

use transom_datatype::Buffer;

use super::arguments::{Blocks, Root, check_in_place_at, copy};
use super::fingerprint::{Fingerprint, Kind};
use super::gather::{describe_rooted, own_index};
use super::link::Link;
use super::link::Partner::Peer;
use super::operation::{Algorithm, Call, Operation, Posted};
use super::plan::Plan;
use super::posts::{Posts, Slot};
use crate::{Communicator, Rank, Result};

impl Communicator {
    /// Gives each rank its block of the root's `send`. At the root, `None` leaves its own block in place.
    pub fn scatter(
        &self,
        send: Blocks,
        receive: Option<Buffer>,
        root: impl Into<Root>,
    ) -> Result<Plan<'_>> {
        let root = root.into().check(self)?;
        check_in_place_at(receive.is_none(), root, self)?;
        if root.is_caller(self) {
            send.check(self.peers().size())?;
        }
        Ok(Plan::new(self, Operation::Scatter(Scatter { send, receive, root })))
    }
}

pub(super) struct Scatter {
    pub send: Blocks,
    pub receive: Option<Buffer>,
    pub root: Root,
}

impl Algorithm for Scatter {
    fn describe(&self, comm: &Communicator) -> Call {
        let kind = if self.send.is_even() { Kind::Scatter } else { Kind::ScatterVarying };
        let mut call = describe_rooted(comm, kind, self.root, self.receive.as_ref(), &self.send);
        if let Posted::Bytes(bytes) = &mut call.posted {
            *bytes = bytes.saturating_mul(comm.size() - 1);
        }
        call
    }

    fn post(&self, comm: &Communicator, slot: Slot<'_>) {
        match self.root.is_caller(comm) {
            true => slot.put_for_others(comm, &self.send, self.send.is_even()),
            false => slot.put_block(None, &self.send),
        }
    }

    fn collect(&self, comm: &Communicator, call: Fingerprint, posts: &Posts<'_>) -> Result<()> {
        let (root, me) = (self.root.rank(comm), comm.rank());
        match &self.receive {
            Some(receive) if root != me => return posts.read_own_block(call, [root, me], receive),
            Some(receive) => copy(&self.send.block(me, comm.size()), receive),
            None => {}
        }
        Ok(())
    }

    fn begins_with_next(&self, _: &Communicator, rank: Rank) -> bool {
        self.root == Root::Rank(rank)
    }

    async fn exchange(&self, link: &mut Link<'_>) -> Result<()> {
        let comm = link.comm;
        if self.root.is_caller(comm) {
            let (peers, own) = (comm.peers().size(), own_index(comm));
            for peer in (0..peers).filter(|&peer| Some(peer) != own) {
                link.send(&self.send.block(peer, peers), Peer(peer));
            }
            if let Some((own, receive)) = own.zip(self.receive.as_ref()) {
                copy(&self.send.block(own, peers), receive);
            }
        } else if let (Root::Rank(root), Some(receive)) = (self.root, &self.receive) {
            link.receive(receive, Peer(root));
        }
        link.flush().await
    }
}
