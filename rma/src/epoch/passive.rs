//! Epochs under locks (section 12.5.3).

use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Hosts, Rank, Result};

use super::{Access, Hold, PASSIVE};
use crate::Window;
use crate::needs::{Awaited, Standing};
use crate::protocol::{LockMode, Scope};
use crate::wait::Ranks;

impl Window {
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
}
