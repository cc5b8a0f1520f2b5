//! Epochs that the target takes part in: fences, and post and start (sections 12.5.1 and 12.5.2).

use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Errand, Error, ErrorClass, Group, Rank, Result, lacking, progress};

use super::{ACTIVE, Access};
use crate::Window;
use crate::check::Relay;
use crate::needs::{Awaited, Holding};
use crate::remote::{Flush, SyncOp};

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
        let meet = || {
            let completed = self.complete_issued(None, Flush::Remote);
            self.communicator.meet_for(Errand::Fence).and(completed)
        };
        let Some(ledger) = &self.ledger else { return meet() };
        ledger.begin_fence();
        meet().and_then(|()| ledger.end_fence(self))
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
        if let Some(ledger) = &self.ledger {
            ledger.begin_exposure();
            ledger.release(self.rank, Relay::Post);
        }
        for &origin in origins {
            match self.proxy_for(origin) {
                Some(proxy) => proxy.tell(origin, SyncOp::Post),
                None => self.control.exposures().post(
                    self.rank,
                    self.control.place_of(origin),
                    &self.member(),
                ),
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
            self.wait_for(Awaited::Post, None, || {
                self.control.exposures().try_start(target, self.place)
            })?;
            self.post_holding(Some(target), Holding::Started);
            self.ledger.iter().for_each(|ledger| ledger.acquire(target, &[Relay::Post]));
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
            self.post_holding(Some(target), Holding::Nothing);
        }
        if let Some(ledger) = &self.ledger {
            ledger.complete(None, Flush::Remote, false);
            targets.iter().for_each(|&target| ledger.release(target, Relay::Completion));
        }
        for &target in &targets {
            if let Some(proxy) = self.proxy_for(target) {
                proxy.tell(target, SyncOp::Complete);
            }
        }
        let completed = self.complete_operations(None);
        for place in targets.iter().filter_map(|&target| self.control.find(target)) {
            self.control.exposures().complete(&[place], &self.member());
        }
        let mut epochs = self.epochs.lock();
        (epochs.access, epochs.started) = (Access::Closed, targets);
        completed
    }

    /// Ends the epoch of [`post`](Self::post) once all of its origins have completed.
    pub fn wait(&self) -> Result<()> {
        let due = self.completions_due()?;
        let exposures = self.control.exposures();
        self.wait_for(Awaited::Completions, None, || exposures.has_seen(self.place, due))?;
        self.end_exposure()
    }

    fn end_exposure(&self) -> Result<()> {
        self.epochs.lock().exposed = false;
        if let Some(ledger) = &self.ledger {
            ledger.acquire(self.rank, &[Relay::Completion]);
            ledger.end_exposure();
            ledger.forget_stores();
        }
        Ok(())
    }

    pub(crate) fn started_targets(&self) -> Vec<Rank> {
        self.epochs.lock().started.clone()
    }

    /// Does what [`wait`](Self::wait) does if that would not block, and tells whether it did.
    pub fn test(&self) -> Result<bool> {
        let ended = self.control.exposures().has_seen(self.place, self.completions_due()?);
        if ended {
            self.end_exposure()?;
        } else {
            lacking(|| self.need(Awaited::Completions));
            progress();
        }
        Ok(ended)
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
}
