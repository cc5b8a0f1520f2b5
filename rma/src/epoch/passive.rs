//! Epochs under locks (section 12.5.3).

use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{ErrorClass, Hosts, Rank, Result};

use super::{Access, Hold, PASSIVE};
use crate::Window;
use crate::needs::{Awaited, Holding};
use crate::protocol::{LockMode, Scope};
use crate::remote::SyncOp;

impl Window {
    /// Opens a passive epoch on `target`. Without `take`, the caller vouches that no lock conflicts.
    pub fn lock(&self, target: Rank, mode: LockMode, take: bool) -> Result<()> {
        let peer = self.peer(target)?;
        {
            let mut epochs = self.epochs.lock();
            let others = match epochs.access {
                Access::Closed | Access::AfterFence => 0,
                Access::Locks(others) if !epochs.holds.has(target) => others,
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
            epochs.holds.insert(target, Hold { mode, taken: take });
        }
        if take {
            let scope = Scope::One(target, mode);
            self.acquire_at(target, scope).inspect_err(|_| self.forget_lock(Some(target)))?;
            let is_shared = mode == LockMode::Shared;
            self.post_holding(
                Some(target),
                if is_shared { Holding::Shared } else { Holding::Exclusive },
            );
        }
        if let Some(ledger) = &self.ledger {
            ledger.lock(target, mode);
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
            epochs.holds.take(target).expect("a permit comes with a hold")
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
            self.acquire_all().inspect_err(|_| self.forget_lock(None))?;
            self.post_holding(None, Holding::Shared);
        }
        if let Some(ledger) = &self.ledger {
            (0..self.size()).for_each(|target| ledger.lock(target, LockMode::Shared));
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

    /// Takes back the opening of an epoch whose lock could not be had.
    #[cold]
    fn forget_lock(&self, target: Option<Rank>) {
        let mut epochs = self.epochs.lock();
        target.and_then(|target| epochs.holds.take(target));
        epochs.access = match epochs.access {
            Access::Locks(count @ 2..) => Access::Locks(count - 1),
            _ => Access::Closed,
        };
    }

    /// A rank of each host, in the same order for all.
    fn leaders(&self) -> impl Iterator<Item = Rank> {
        let hosts = self.communicator.hosts();
        (0..hosts.map_or(1, Hosts::count)).map(move |host| hosts.map_or(0, |it| it.leader(host)))
    }

    /// Takes a lock on the host of `rank`.
    #[inline]
    fn acquire_at(&self, rank: Rank, scope: Scope) -> Result<()> {
        let Some(proxy) = self.proxy_for(rank) else {
            let wait = |alarm, ready: &mut dyn FnMut() -> bool| {
                self.wait_for(Awaited::Lock(scope), alarm, ready)
            };
            return self.control.locks().acquire(self.control.placed(scope), &self.member(), wait);
        };
        let grant = proxy.ask(rank, SyncOp::Lock(scope));
        self.wait_for(Awaited::Lock(scope), None, || grant.has_completed_quietly())?;
        grant.wait().map(drop)
    }

    /// Tries all hosts at once. From the first that is not free on, it takes them one by one: to
    /// wait while holding a later one could deadlock a writer that locks in the order of ranks.
    fn acquire_all(&self) -> Result<()> {
        if !self.is_spread {
            return self.acquire_at(0, Scope::All);
        }
        let ask =
            |leader| (leader, self.proxy_for(leader).map(|it| it.ask(leader, SyncOp::TryLockAll)));
        let mut missing = Vec::new();
        for (leader, answer) in Vec::from_iter(self.leaders().map(ask)) {
            let is_taken = match answer.map(|answer| answer.wait()) {
                None => self.control.locks().try_acquire(Scope::All, &self.member()).is_ok(),
                Some(Err(error)) if error.class() != ErrorClass::Pending => return Err(error),
                Some(answer) => answer.is_ok(),
            };
            if is_taken && !missing.is_empty() {
                self.release_at(leader, Scope::All);
            }
            if !is_taken || !missing.is_empty() {
                missing.push(leader);
            }
        }
        missing.into_iter().try_for_each(|leader| self.acquire_at(leader, Scope::All))
    }

    #[inline]
    fn release_at(&self, rank: Rank, scope: Scope) {
        match self.proxy_for(rank) {
            Some(proxy) => proxy.tell(rank, SyncOp::Unlock(scope)),
            None => self.control.locks().release(self.control.placed(scope), &self.member()),
        }
    }

    fn release(&self, hold: Hold, scope: Scope, target: Option<Rank>) -> Result<()> {
        if let Some(ledger) = &self.ledger {
            ledger.unlock(target, self.size(), hold.mode);
        }
        // One target serves its commands in order, so the release can travel behind them.
        let early = target.filter(|&target| hold.taken && !self.shares_memory(target));
        if let Some(target) = early {
            self.release_at(target, scope);
        }
        let completed = self.complete_operations(target);
        if !hold.taken {
            self.sync();
            return completed;
        }
        self.post_holding(target, Holding::Nothing);
        match target {
            Some(target) if early.is_none() => self.release_at(target, scope),
            Some(_) => {}
            None => self.leaders().for_each(|leader| self.release_at(leader, scope)),
        }
        self.pace.tick();
        completed
    }
}
