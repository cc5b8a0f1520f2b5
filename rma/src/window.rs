//! A window, and what each rank knows of every other's part in it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use transom_comm::{
    Communicator, Errand, Error, ErrorClass, Group, Info, Rank, Result, Service, bail, block_on,
    check, host,
};
use transom_transport::{Process, locked};

use crate::check::Ledger;
use crate::control::ControlBlock;
use crate::epoch::{Epochs, Permit};
use crate::hints;
use crate::latch::Holder;
use crate::pace::Pace;
use crate::peers::{Peer, Peers};
use crate::placement::Placement;
use crate::remote::{Flush, Origin};

pub(crate) const LEAK: &str = "a window was never freed";

/// Memory of a group of processes that each of them can access.
///
/// Any thread may use it. Dropping it waits for nobody: [`free`](Self::free) it first.
pub struct Window {
    pub(crate) peers: Peers,
    pub(crate) permit: Permit,
    pub(crate) pace: Pace,
    pub(crate) copy_paths: Mutex<transom_comm::CopyPaths>,
    /// Present on all ranks or none: on all if any may have to reach memory that it has not mapped.
    pub(crate) origin: Option<Arc<Origin>>,
    /// Whether some rank shares no memory with this one.
    pub(crate) is_spread: bool,
    /// Present under `--check`.
    pub(crate) ledger: Option<Box<Ledger>>,
    /// Whether completing calls must tell the ledger, or look for dead targets.
    pub(crate) is_watched: bool,
    /// It is not watched and has no origin, so every operation is complete when it returns.
    pub(crate) is_immediate: bool,
    pub(crate) rank: Rank,
    /// Its number among the ranks of its host.
    pub(crate) place: usize,
    pub(crate) holder: Holder,
    pub(crate) control: Arc<ControlBlock>,
    /// Taken only to be leaked.
    pub(crate) placement: Option<Placement>,
    pub(crate) epochs: transom_transport::Lock<Epochs>,
    /// The window's own, so that its collective calls mix with no others.
    pub(crate) communicator: Communicator,
    pub(crate) flavor: Flavor,
    pub(crate) hints: Mutex<Info>,
    pub(crate) name: Mutex<String>,
    /// The addresses at which zero bytes are attached.
    pub(crate) empty_regions: Mutex<Vec<usize>>,
    pub(crate) freed: AtomicBool,
}

/// How a window came by its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// The program brought it.
    Create,
    /// The window allocated it.
    Allocate,
    /// The window allocated it, for ranks to load from and store to.
    Shared,
    /// The program attaches it later.
    Dynamic,
}

/// One rank's part of a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    /// Where it starts in this process.
    pub address: usize,
    /// Its bytes.
    pub len: usize,
    /// The bytes that a displacement of one stands for.
    pub unit: usize,
}

impl Window {
    /// This process's rank in the window.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.peers.size
    }

    /// The processes that share the window.
    pub fn group(&self) -> &Group {
        self.communicator.group()
    }

    /// How it was made.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// This rank's part; empty in a dynamic window.
    #[inline]
    pub fn local(&self) -> Segment {
        self.peers[self.rank].mapped
    }

    /// The bytes that `rank` exposes, attached regions aside.
    pub fn len_of(&self, rank: Rank) -> Result<usize> {
        Ok(self.part_of(rank, self.peer(rank)?)?.len)
    }

    /// What this process can load and store of the part of `rank`, or of the first rank that has any.
    pub fn shared_query(&self, rank: Option<Rank>) -> Result<Segment> {
        if self.flavor == Flavor::Dynamic {
            bail!(RmaFlavor, "{} is dynamic, so it has no segments to query", self.title());
        }
        let mut near = (0..self.control.near.size()).map(|place| self.control.rank_at(place));
        let rank = rank.or_else(|| near.find(|&rank| self.peers[rank].mapped.len > 0)).unwrap_or(0);
        let peer = self.peer(rank)?;
        Ok(Segment { unit: self.part_of(rank, peer)?.unit, ..peer.mapped })
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        locked(&self.hints).clone()
    }

    /// Changes the hints that `info` names.
    pub fn set_info(&self, info: &Info) {
        hints::update(&mut locked(&self.hints), info);
    }

    /// The name that error messages use; empty at first.
    pub fn name(&self) -> String {
        locked(&self.name).clone()
    }

    /// Names the window on this rank.
    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut locked(&self.name));
        self.show_title();
    }

    pub(crate) fn show_title(&self) {
        self.communicator.set_title(self.title());
        self.ledger.iter().for_each(|ledger| ledger.set_title(self.title()));
    }

    /// Returns once no rank will access the window again. Collective.
    /// Only dropping it may follow, after which its memory is the program's again.
    pub fn free(&self) -> Result<()> {
        if host().tolerates_failures() && !self.freed.load(Relaxed) {
            return self.free_among_survivors();
        }
        self.check_closed("free")?;
        if self.freed.load(Relaxed) {
            return Ok(());
        }
        let completed = self.complete_issued(None, Flush::Remote);
        self.placement.iter().for_each(Placement::close_imports);
        self.communicator.meet_for(Errand::WindowFree)?;
        // SAFETY: every rank has come here with its epochs closed.
        unsafe { self.assume_freed() };
        completed
    }

    /// The window is freed also if this fails for a death.
    #[cold]
    fn free_among_survivors(&self) -> Result<()> {
        // A failed call may have left its epoch open.
        if self.communicator.damage().is_none() {
            self.check_closed("free")?;
        }
        let completed = self.complete_issued(None, Flush::Remote);
        let agreement = block_on(self.communicator.agree_on_flag(0))?;
        // SAFETY: every living rank has come here with its operations complete.
        unsafe { self.assume_freed() };
        agreement.error.map_or(completed, Err)
    }

    /// Whether only dropping it may follow.
    pub fn is_freed(&self) -> bool {
        self.freed.load(Relaxed)
    }

    /// Does this rank's part of [`free`](Self::free). Local.
    ///
    /// # Safety
    /// This rank has no epoch open, and no other rank is accessing it or will.
    pub unsafe fn assume_freed(&self) {
        if !self.freed.swap(true, Relaxed) {
            check::freed(LEAK, self.communicator.context().0);
            Service::of(&self.communicator).close();
            self.ledger.iter().for_each(|ledger| ledger.close());
        }
    }

    /// The way to the locks and counters of `rank`, unless they are in this process's control block.
    #[inline]
    pub(crate) fn proxy_for(&self, rank: Rank) -> Option<&Origin> {
        self.origin.as_deref().filter(|_| !self.shares_memory(rank))
    }

    /// Whether the locks and counters of `rank` are those in this process's control block.
    #[inline]
    pub(crate) fn shares_memory(&self, rank: Rank) -> bool {
        self.control.find(rank).is_some()
    }

    #[inline(always)]
    pub(crate) fn peer(&self, rank: Rank) -> Result<&Peer> {
        self.peers.get(rank).ok_or_else(|| self.no_such_rank(rank))
    }

    #[inline]
    pub(crate) fn process(&self, rank: Rank) -> Process {
        self.group().process(rank)
    }

    /// The window, in the words of an error message.
    pub(crate) fn title(&self) -> String {
        match locked(&self.name).as_str() {
            "" => "the unnamed window".into(),
            name => format!("window {name:?}"),
        }
    }

    #[cold]
    fn no_such_rank(&self, rank: Rank) -> Error {
        let message =
            format!("there is no rank {rank} among the {} of {}", self.size(), self.title());
        Error::new(ErrorClass::Rank, message)
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // Peers may go on using this rank's part, which stays served. They may also have yet to map
        // its table of regions.
        if !self.freed.load(Relaxed) && self.origin.is_some() {
            std::mem::forget((self.placement.take(), std::mem::take(&mut self.peers)));
        }
    }
}
