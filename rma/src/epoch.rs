//! Opening and closing epochs (MPI 5.0, section 12.5), and refusing calls that do not fit them.
//!
//! `Epochs` is the record, behind a lock that is never held while waiting. Operations do not
//! read it: they test one byte of the window and one of the target, which mirror it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, fence};

use transom_comm::{Error, ErrorClass, Group, Hosts, Rank, Result, lacking, progress};

use crate::Window;
use crate::needs::{Awaited, Standing};
use crate::protocol::{LockMode, Scope};
use crate::wait::Ranks;
use crate::window::Peer;

const ACTIVE: u8 = 1;
const PASSIVE: u8 = 2;

/// Whether an epoch gives access to one target or, in the window, to all.
#[derive(Default)]
pub(crate) struct Permit(AtomicU8);

pub(crate) struct Epochs {
    access: Access,
    /// The lock that this process has, or is waiting for, at each target.
    holds: Box<[Option<Hold>]>,
    /// The ranks of the latest `start`; kept for its allocation.
    started: Vec<Rank>,
    exposed: bool,
    /// Completions that all exposure epochs so far add up to.
    completions_due: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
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

impl Epochs {
    pub fn new(ranks: usize) -> Self {
        let holds = vec![None; ranks].into();
        Epochs {
            access: Access::Closed,
            holds,
            started: Vec::new(),
            exposed: false,
            completions_due: 0,
        }
    }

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
                format!("rank {} is still locked", self.holds.iter().position(Option::is_some)?)
            }
        })
    }

    fn open_exposure(&self) -> Option<String> {
        self.exposed.then(|| "the exposure epoch begun by post has not been ended by wait".into())
    }
}

impl Window {
    /// Completes all operations of all ranks, and with `opens` lets new ones follow. Collective.
    pub fn fence(&self, opens: bool) -> Result<()> {
        {
            let mut epochs = self.epochs.lock();
            if epochs.access != Access::Fence {
                self.refuse("fence", epochs.open_access())?;
            }
            self.refuse("fence", epochs.open_exposure())?;
            epochs.access = if opens { Access::AfterFence } else { Access::Closed };
            self.permit.0.store(0, Relaxed);
        }
        self.meet()?;
        self.ledger.as_ref().map_or(Ok(()), |ledger| ledger.fence(self))
    }

    #[inline]
    fn meet(&self) -> Result<()> {
        let completed = self.complete_far(None, false);
        let Some(office) = &self.office else {
            return self.communicator.synchronize().and(completed);
        };
        let completed = office.complete(None).and(completed);
        let barrier = self.communicator.barrier().start();
        office.wait(None, || barrier.is_complete());
        barrier.wait().and(completed)
    }

    /// Lets `origins` access this rank's memory until [`wait`](Self::wait).
    pub fn post(&self, origins: &[Rank]) -> Result<()> {
        self.check_group(origins)?;
        {
            let mut epochs = self.epochs.lock();
            self.refuse("post", epochs.open_exposure())?;
            epochs.exposed = true;
            epochs.completions_due += origins.len() as u64;
        }
        self.ledger.iter().for_each(|ledger| ledger.post(origins));
        for &origin in origins {
            match self.far_to(origin) {
                Some(far) => far.post(origin),
                None => {
                    self.control.exposures().post(&[origin], &Ranks(self, Awaited::Completions))
                }
            }
        }
        Ok(())
    }

    /// Opens an access epoch once all of `targets` have posted.
    pub fn start(&self, targets: &[Rank]) -> Result<()> {
        self.check_group(targets)?;
        {
            let mut epochs = self.epochs.lock();
            self.refuse("start an epoch on", epochs.open_access())?;
            epochs.access = Access::Started;
            targets.clone_into(&mut epochs.started);
        }
        for &target in targets {
            self.control.exposures().start(&[target], &Ranks(self, Awaited::Post));
            self.post_standing(Some(target), Standing::Started);
        }
        targets.iter().for_each(|&target| self.peers[target].permit.0.store(ACTIVE, Relaxed));
        Ok(())
    }

    /// Ends the epoch of [`start`](Self::start).
    pub fn complete(&self) -> Result<()> {
        let targets = {
            let mut epochs = self.epochs.lock();
            if epochs.access != Access::Started {
                return Err(self.misuse("complete an epoch on", "no start came before"));
            }
            std::mem::take(&mut epochs.started)
        };
        for &target in &targets {
            self.peers[target].permit.0.store(0, Relaxed);
            self.post_standing(Some(target), Standing::Nothing);
        }
        let told = self.ledger.as_ref().map_or(Ok(()), |ledger| ledger.hand_over(self, &targets));
        targets.iter().for_each(|&target| {
            self.far_to(target).into_iter().for_each(|far| far.end_access(target))
        });
        let completed = self.complete_operations(None).and(told);
        for &target in targets.iter().filter(|&&target| self.far_to(target).is_none()) {
            self.control.exposures().complete(&[target], &Ranks(self, Awaited::Post));
        }
        let mut epochs = self.epochs.lock();
        (epochs.access, epochs.started) = (Access::Closed, targets);
        completed
    }

    /// Ends the epoch of [`post`](Self::post) once all of its origins have completed.
    pub fn wait(&self) -> Result<()> {
        let due = self.completions_due()?;
        let exposures = self.control.exposures();
        self.wait_for(None, || {
            exposures.has_seen(self.rank, due) || lacking(|| self.need(Awaited::Completions))
        });
        self.end_exposure()
    }

    fn end_exposure(&self) -> Result<()> {
        self.epochs.lock().exposed = false;
        self.ledger.as_ref().map_or(Ok(()), |ledger| ledger.end_exposure(self))
    }

    pub(crate) fn started_targets(&self) -> Vec<Rank> {
        self.epochs.lock().started.clone()
    }

    /// Does what [`wait`](Self::wait) does if that would not block, and tells whether it did.
    pub fn test(&self) -> Result<bool> {
        let ended = self.control.exposures().has_seen(self.rank, self.completions_due()?);
        if ended {
            self.end_exposure()?;
        } else {
            progress();
        }
        Ok(ended)
    }

    /// Opens a passive epoch on `target`. Without `take`, the caller vouches that no lock conflicts.
    pub fn lock(&self, target: Rank, mode: LockMode, take: bool) -> Result<()> {
        let peer = self.peer(target)?;
        {
            let mut epochs = self.epochs.lock();
            let others = match epochs.access {
                Access::Closed | Access::AfterFence => 0,
                Access::Locks(others) if epochs.holds[target].is_none() => others,
                Access::Locks(_) => {
                    return Err(self.misuse_at("lock", target, "this rank has locked it already"));
                }
                _ => {
                    return Err(self.misuse_at(
                        "lock",
                        target,
                        &epochs.open_access().unwrap_or_default(),
                    ));
                }
            };
            epochs.access = Access::Locks(others + 1);
            epochs.holds[target] = Some(Hold { mode, taken: take });
        }
        if take {
            let scope = Scope::One(target, mode);
            self.acquire_at(target, scope);
            let is_shared = mode == LockMode::Shared;
            self.post_standing(
                Some(target),
                if is_shared { Standing::Shared } else { Standing::Exclusive },
            );
        }
        peer.permit.0.store(PASSIVE, Relaxed);
        Ok(())
    }

    /// Completes the operations on `target` and releases its lock.
    pub fn unlock(&self, target: Rank) -> Result<()> {
        let peer = self.peer(target)?;
        let hold = {
            let mut epochs = self.epochs.lock();
            let (Access::Locks(count), PASSIVE) = (epochs.access, peer.permit.0.load(Relaxed))
            else {
                return Err(self.misuse_at(
                    "unlock",
                    target,
                    "no call of lock on that rank came before",
                ));
            };
            peer.permit.0.store(0, Relaxed);
            epochs.access = if count == 1 { Access::Closed } else { Access::Locks(count - 1) };
            epochs.holds[target].take().expect("a permit comes with a hold")
        };
        self.release(hold, Scope::One(target, hold.mode), Some(target))
    }

    /// Takes a shared lock on every rank. `take` is as for [`lock`](Self::lock).
    pub fn lock_all(&self, take: bool) -> Result<()> {
        {
            let mut epochs = self.epochs.lock();
            self.refuse("lock all of", epochs.open_access())?;
            epochs.access = Access::LockAll(Hold { mode: LockMode::Shared, taken: take });
        }
        if take {
            self.leaders().for_each(|leader| self.acquire_at(leader, Scope::All));
            self.post_standing(None, Standing::Shared);
        }
        self.permit.0.store(PASSIVE, Relaxed);
        Ok(())
    }

    /// Completes all operations and ends the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        let hold = {
            let mut epochs = self.epochs.lock();
            let (Access::LockAll(hold), PASSIVE) = (epochs.access, self.permit.0.load(Relaxed))
            else {
                return Err(self.misuse("unlock all of", "no lock_all came before"));
            };
            self.permit.0.store(0, Relaxed);
            epochs.access = Access::Closed;
            hold
        };
        self.release(hold, Scope::All, None)
    }

    /// Does a [`flush`](Self::flush) if that is allowed and only a fence, and says whether it was.
    #[inline(always)]
    pub fn try_flush(&self, target: Rank) -> bool {
        let is_locked = |peer: &Peer| {
            (self.permit.0.load(Relaxed) | peer.permit.0.load(Relaxed)) & PASSIVE != 0
        };
        let is_short =
            self.is_immediate && self.peers.get(target).is_some_and(is_locked) && self.pace.skip();
        if is_short {
            fence(SeqCst);
        }
        is_short
    }

    /// Completes the operations on a locked `target`, at both ends.
    #[inline]
    pub fn flush(&self, target: Rank) -> Result<()> {
        if self.try_flush(target) {
            return Ok(());
        }
        self.check_locked(target)?;
        self.complete_operations(Some(target))?;
        self.sync();
        Ok(())
    }

    /// Completes the operations on all locked targets, at both ends.
    pub fn flush_all(&self) -> Result<()> {
        self.check_any_locked()?;
        self.complete_operations(None)?;
        self.sync();
        Ok(())
    }

    /// Completes the operations on a locked `target`, or on all, as far as this rank's buffers go.
    #[inline]
    pub fn flush_local(&self, target: Option<Rank>) -> Result<()> {
        target.map_or_else(|| self.check_any_locked(), |target| self.check_locked(target))?;
        self.complete_reads(target)
    }

    /// Orders this rank's earlier loads and stores before its later ones.
    #[inline]
    pub fn sync(&self) {
        fence(SeqCst);
        self.pace.tick();
    }

    /// Fills the buffers of earlier gets and fetches, in any kind of epoch.
    #[inline]
    pub fn complete_reads(&self, target: Option<Rank>) -> Result<()> {
        self.pace.tick();
        self.ledger.iter().for_each(|ledger| ledger.complete(target, true));
        // No read may be left under way, even if another has failed.
        let far = self.complete_far(target, true);
        match &self.office {
            None => far,
            Some(office) => {
                office.complete_reads(target.map(|target| self.process(target))).and(far)
            }
        }
    }

    #[inline]
    fn complete_operations(&self, target: Option<Rank>) -> Result<()> {
        self.ledger.iter().for_each(|ledger| ledger.complete(target, false));
        let far = self.complete_far(target, false);
        match &self.office {
            None => far,
            Some(office) => office.complete(target.map(|target| self.process(target))).and(far),
        }
    }

    #[inline]
    fn complete_far(&self, target: Option<Rank>, only_reads: bool) -> Result<()> {
        self.far.as_ref().map_or(Ok(()), |far| far.complete(target, only_reads))
    }

    /// A rank of each host, in the same order for all.
    fn leaders(&self) -> impl Iterator<Item = Rank> {
        let hosts = self.communicator.hosts();
        (0..hosts.map_or(1, Hosts::count)).map(move |host| hosts.map_or(0, |it| it.leader(host)))
    }

    /// Takes a lock on the host of `rank`.
    #[inline]
    fn acquire_at(&self, rank: Rank, scope: Scope) {
        match self.far_to(rank) {
            Some(far) => far.lock(rank, scope, || self.need(Awaited::Lock(scope))),
            None => self.control.locks().acquire(scope, &Ranks(self, Awaited::Lock(scope))),
        }
    }

    fn release(&self, hold: Hold, scope: Scope, target: Option<Rank>) -> Result<()> {
        let far = target.and_then(|target| Some((target, self.far_to(target)?)));
        if let Some((target, far)) = far.filter(|_| hold.taken) {
            far.unlock(target, scope);
        }
        let completed = self.complete_operations(target);
        if hold.taken {
            self.post_standing(target, Standing::Nothing);
            if far.is_none() {
                self.control.locks().release(scope, &Ranks(self, Awaited::Lock(scope)));
            }
            for leader in self.leaders().filter(|_| target.is_none()) {
                self.far_to(leader).into_iter().for_each(|far| far.unlock(leader, scope));
            }
            self.pace.tick();
        } else {
            self.sync();
        }
        completed
    }

    /// The window's ranks for the members of `group`.
    pub fn ranks_of(&self, group: &Group) -> Result<Vec<Rank>> {
        let rank_of = |member| {
            self.group().rank_of(group.process(member)).ok_or_else(|| {
                Error::new(
                    ErrorClass::Group,
                    format!("member {member} of the group has no part in {}", self.title()),
                )
            })
        };
        (0..group.size()).map(rank_of).collect()
    }

    #[inline(always)]
    pub(crate) fn permits(&self, target: &Permit) -> bool {
        self.permit.0.load(Relaxed) | target.0.load(Relaxed) != 0
    }

    /// Makes the last fence the start of an epoch, unless something else has happened since.
    #[cold]
    pub(crate) fn open_fence_epoch(&self) -> bool {
        let mut epochs = self.epochs.lock();
        let opens = matches!(epochs.access, Access::AfterFence | Access::Fence);
        if opens {
            epochs.access = Access::Fence;
            self.permit.0.store(ACTIVE, Relaxed);
        }
        opens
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

    #[inline(always)]
    fn check_locked(&self, target: Rank) -> Result<()> {
        if (self.permit.0.load(Relaxed) | self.peer(target)?.permit.0.load(Relaxed)) & PASSIVE == 0
        {
            return Err(self.misuse_at(
                "flush",
                target,
                "it is not locked; call lock or lock_all first",
            ));
        }
        Ok(())
    }

    fn check_any_locked(&self) -> Result<()> {
        if self.permit.0.load(Relaxed) != PASSIVE
            && !matches!(self.epochs.lock().access, Access::Locks(_))
        {
            return Err(self.misuse("flush", "no rank is locked; call lock or lock_all first"));
        }
        Ok(())
    }

    /// A rank named twice would be waited for twice.
    fn check_group(&self, ranks: &[Rank]) -> Result<()> {
        ranks.iter().try_for_each(|&rank| self.peer(rank).map(drop))?;
        let mut sorted = smallvec::SmallVec::<[Rank; 32]>::from_slice(ranks);
        sorted.sort_unstable();
        match sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::new(
                ErrorClass::Group,
                format!("rank {} is in the group twice", pair[0]),
            )),
            None => Ok(()),
        }
    }

    fn completions_due(&self) -> Result<u64> {
        let epochs = self.epochs.lock();
        epochs
            .exposed
            .then_some(epochs.completions_due)
            .ok_or_else(|| self.misuse("wait on", "no post came before"))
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
