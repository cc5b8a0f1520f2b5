//! Which epochs are open (MPI 5.0, section 12.5), and refusing calls that do not fit them.
//!
//! `Epochs` is the record, behind a lock that is never held while waiting. Operations do not
//! read it: they test one byte of the window and one of the target, which mirror it.

mod active;
mod flush;
mod passive;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Error, ErrorClass, Rank, Result};

use crate::Window;
use crate::protocol::LockMode;

const ACTIVE: u8 = 1;
const PASSIVE: u8 = 2;

/// Whether an epoch gives access to one target or, in the window, to all.
#[derive(Default)]
pub(crate) struct Permit(AtomicU8);

#[derive(Default)]
pub(crate) struct Epochs {
    access: Access,
    holds: Holds,
    /// The ranks of the latest `start`; kept for its allocation.
    started: Vec<Rank>,
    exposed: bool,
    /// Completions that all exposure epochs so far add up to.
    completions_due: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Access {
    #[default]
    Closed,
    /// A fence has passed. It opened an epoch only if an operation follows.
    AfterFence,
    Fence,
    Started,
    Locks(usize),
    LockAll(Hold),
}

#[derive(Clone, Copy, PartialEq)]
struct Hold {
    mode: LockMode,
    /// False under `MPI_MODE_NOCHECK`, where the program vouches that nobody competes.
    taken: bool,
}

/// The locks that this process has, or is waiting for. One at a time needs no search.
#[derive(Default)]
struct Holds {
    first: Option<(Rank, Hold)>,
    others: BTreeMap<Rank, Hold>,
}

impl Holds {
    fn has(&self, target: Rank) -> bool {
        self.first.is_some_and(|(rank, _)| rank == target) || self.others.contains_key(&target)
    }

    #[inline]
    fn insert(&mut self, target: Rank, hold: Hold) {
        match self.first {
            None => self.first = Some((target, hold)),
            Some(_) => _ = self.others.insert(target, hold),
        }
    }

    #[inline]
    fn take(&mut self, target: Rank) -> Option<Hold> {
        let first = self.first.take_if(|&mut (rank, _)| rank == target);
        first.map(|(_, hold)| hold).or_else(|| self.others.remove(&target))
    }

    fn any_target(&self) -> Option<Rank> {
        self.first.map(|(rank, _)| rank).or(self.others.keys().next().copied())
    }
}

impl Epochs {
    /// What is open, in the words of an error message.
    fn open_access(&self) -> Option<String> {
        Some(match self.access {
            Access::Closed | Access::AfterFence => return None,
            Access::Fence => {
                "operations since the last fence are waiting for the next fence".into()
            }
            Access::Started => "the access epoch begun by start has not been completed".into(),
            Access::LockAll(_) => "lock_all has not been ended by unlock_all".into(),
            Access::Locks(_) => {
                format!("rank {} is still locked", self.holds.any_target()?)
            }
        })
    }

    fn open_exposure(&self) -> Option<String> {
        self.exposed.then(|| "the exposure epoch begun by post has not been ended by wait".into())
    }
}

impl Window {
    #[inline(always)]
    pub(crate) fn permits(&self, target: &Permit) -> bool {
        self.permit_for(target) != 0
    }

    /// What the window's permit and a target's allow together.
    #[inline(always)]
    fn permit_for(&self, target: &Permit) -> u8 {
        self.permit.0.load(Relaxed) | target.0.load(Relaxed)
    }

    /// Whether `target` takes part in the epoch that gives access to it.
    pub(crate) fn is_active(&self, target: Rank) -> bool {
        self.permit_for(&self.peers[target].permit) == ACTIVE
    }

    /// Why there is no access to a target.
    pub(crate) fn why_closed(&self) -> &'static str {
        match self.epochs.lock().access {
            Access::Started => "that rank is not in the group given to start",
            Access::Locks(_) => "other ranks are locked, but not that one",
            _ => "no epoch is open; call fence, start, lock or lock_all first",
        }
    }

    pub(crate) fn check_closed(&self, action: &str) -> Result<()> {
        let epochs = self.epochs.lock();
        self.refuse(action, epochs.open_access().or(epochs.open_exposure()))
    }

    #[inline]
    fn refuse(&self, action: &str, reason: Option<String>) -> Result<()> {
        reason.map_or(Ok(()), |reason| Err(self.misuse(action, &reason)))
    }

    #[cold]
    fn misuse(&self, action: &str, reason: &str) -> Error {
        Error::new(ErrorClass::RmaSync, format!("cannot {action} {}: {reason}", self.title()))
    }

    #[cold]
    fn misuse_at(&self, action: &str, target: Rank, reason: &str) -> Error {
        self.misuse(&format!("{action} rank {target} of"), reason)
    }
}
