//! Scatter (MPI 5.0, section 6.6).

use std::borrow::Cow;

use transom_datatype::Buffer;

use super::arguments::{Blocks, Root, check_in_place_at, copy};
use super::board::Posts;
use super::fingerprint::Kind;
use super::gather::{describe_rooted, own_index};
use super::link::Link;
use super::link::Partner::Peer;
use super::operation::{Algorithm, Call, Operation};
use super::plan::Plan;
use crate::{Communicator, Result};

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
        let call = describe_rooted(comm, kind, self.root, self.receive.as_ref(), &self.send);
        Call {
            posted_bytes: call.posted_bytes.and_then(|block| block.checked_mul(comm.size())),
            ..call
        }
    }

    fn post(&self, comm: &Communicator) -> Option<Cow<'_, Buffer>> {
        self.send.whole().filter(|_| self.root.is_caller(comm)).map(Cow::Borrowed)
    }

    fn collect(&self, comm: &Communicator, posts: &Posts<'_>) -> Result<()> {
        if let Some(receive) = &self.receive {
            posts.read(self.root.rank(comm), comm.rank() * receive.len(), receive);
        }
        Ok(())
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
