//! What a rank knows of the parts of the others.
//!
//! Those of its host are known from the start. Any other gets its entry when it is first used, and
//! is then asked for its part, unless all parts are alike.
//!
//! Cost: about 150 bytes for each rank of the host and each other target in use.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::{Mutex, OnceLock};

use transom_comm::{Rank, Result};
use transom_transport::{Lock, locked};

use crate::epoch::Permit;
use crate::regions::Attachments;
use crate::route::Route;
use crate::{Segment, Window};

/// One target. The default is one on another host.
#[derive(Default)]
pub(crate) struct Peer {
    pub permit: Permit,
    /// What this process can load from and store to: all of the target's part, or nothing.
    pub mapped: Segment,
    /// How many of those bytes the short way may reach: none under `--check`, or of a GPU's.
    pub direct_len: usize,
    /// The address of the target's `Header::accumulating`.
    pub latch: usize,
    pub part: OnceLock<Part>,
    /// In a dynamic window, if it shares memory. Any other target alone knows what it has attached.
    pub attachments: Option<Box<Lock<Attachments>>>,
}

/// What a target exposes, attached regions aside.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub len: usize,
    pub unit: usize,
    pub route: Route,
}

#[derive(Default)]
pub(crate) struct Peers {
    /// The consecutive ranks of this host among which this one is, from `first` on.
    block: Box<[Peer]>,
    first: Rank,
    /// None is ever removed.
    others: Mutex<BTreeMap<Rank, Box<Peer>>>,
    /// That of every rank of another host, if they are alike.
    common: Option<Part>,
    /// The window's ranks.
    pub size: usize,
}

impl Peers {
    /// For the rank at `place` of `near`, which is in ascending order.
    pub fn new(size: usize, near: Vec<(Rank, Peer)>, place: usize, common: Option<Part>) -> Peers {
        let shift = near[place].0 - place;
        let (mut block, mut others, mut first) = (Vec::new(), BTreeMap::new(), Rank::MAX);
        for (place, (rank, peer)) in near.into_iter().enumerate() {
            if rank - place == shift {
                first = first.min(rank);
                block.push(peer);
            } else {
                others.insert(rank, peer.into());
            }
        }
        Peers { block: block.into(), first, others: others.into(), common, size }
    }

    /// The entry of `rank` if that takes no search.
    #[inline(always)]
    pub fn beside(&self, rank: Rank) -> Option<&Peer> {
        self.block.get(rank.wrapping_sub(self.first))
    }

    #[inline(always)]
    pub fn get(&self, rank: Rank) -> Option<&Peer> {
        self.beside(rank).or_else(|| self.other(rank))
    }

    #[inline(never)]
    fn other(&self, rank: Rank) -> Option<&Peer> {
        (rank < self.size).then(|| {
            let peer = &raw const **locked(&self.others).entry(rank).or_default();
            // SAFETY: the box stays where it is, and is dropped only with `self`.
            unsafe { &*peer }
        })
    }
}

impl Index<Rank> for Peers {
    type Output = Peer;

    #[inline(always)]
    fn index(&self, rank: Rank) -> &Peer {
        self.get(rank).expect("a rank of the window")
    }
}

impl Window {
    /// The part of `rank`, whose entry is `peer`. The first time, that may take a round trip.
    #[inline]
    pub(crate) fn part_of(&self, rank: Rank, peer: &Peer) -> Result<Part> {
        if let Some(&part) = peer.part.get().or(self.peers.common.as_ref()) {
            return Ok(part);
        }
        self.origin().ask_for_part(rank).map(|part| *peer.part.get_or_init(|| part))
    }
}
