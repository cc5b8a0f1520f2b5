//! Going on after ranks have died, as the MPI Forum's User-Level Failure Mitigation (ULFM) has it.
//!
//! The engine takes the launcher's reports of deaths, and other ranks' revocations, into the
//! [`Register`], and fails the messages that they concern. A wait for anything else asks its
//! communicator for a [`fault`](Communicator::fault).
//!
//! Cost: until a job tolerates failures or revokes something, that is one load, in waits alone.

mod agreement;
mod recovery;
mod wildcard;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use indexmap::IndexSet;
pub use recovery::Agreement;
use rustc_hash::{FxHashMap, FxHashSet};
use transom_transport::Lock;
pub(crate) use wildcard::OnFailure;
use wildcard::Wildcard;

use crate::state::{engine, state};
use crate::{
    Communicator, Context, Error, ErrorClass, Group, Process, Rank, Request, Result, advance,
    blocked, host, until, wait_unless,
};

static IS_WARY: AtomicBool = AtomicBool::new(false);

/// Whether messages must take the long way, for the sake of `--check`, a trace or faults.
#[inline(always)]
pub(crate) fn is_wary() -> bool {
    IS_WARY.load(Relaxed)
}

pub(crate) fn be_wary() {
    IS_WARY.store(true, Relaxed);
}

/// What this process has heard of. The engine alone adds to it.
#[derive(Default)]
pub(crate) struct Register {
    /// Counts the changes.
    news: AtomicU32,
    known: Lock<Known>,
}

#[derive(Default)]
pub(crate) struct Known {
    /// In the order of the launcher's reports.
    pub failed: IndexSet<Process>,
    /// So many of those died a while ago.
    pub settled: usize,
    pub revoked: FxHashSet<Context>,
    aliases: FxHashMap<Context, Context>,
}

impl Register {
    /// Changes it, and has every wait look again.
    pub fn change(&self, change: impl FnOnce(&mut Known)) {
        be_wary();
        host().expect_trouble();
        change(&mut self.known.lock());
        self.news.fetch_add(1, SeqCst);
        state().tasks.wake_all_soon();
        host().doorbell().ring();
    }

    pub fn revocation_of(&self, context: Context) -> Option<Error> {
        let known = self.known.lock();
        let context = known.aliases.get(&context).unwrap_or(&context).for_messages();
        let is_revoked = known.revoked.contains(&context);
        drop(known);
        is_revoked.then(|| {
            let title = blocked::title(context);
            Error::new(ErrorClass::Revoked, format_args!("{title} has been revoked"))
        })
    }
}

/// While it lives, the messages of a further context are revoked with a communicator.
pub(crate) struct Alias(Context);

impl Alias {
    pub fn new(context: Context, communicator: &Communicator) -> Alias {
        state().faults.known.lock().aliases.insert(context, communicator.context());
        Alias(context)
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        state().faults.known.lock().aliases.remove(&self.0);
    }
}

/// The error for an operation that needs `process`, if this one has heard of its death.
pub(crate) fn failure_of(process: Process) -> Option<Error> {
    let has_failed = state().faults.known.lock().failed.contains(&process);
    has_failed.then(|| Error::of_failed(process))
}

/// Waits for what the launcher has told some other rank already.
pub(crate) async fn wait_for_news(mut has_come: impl FnMut() -> bool) -> Result<()> {
    until(|| has_come() || host().loss().is_some()).await;
    host().loss().map_or(Ok(()), |loss| Err(loss.into()))
}

/// What a communicator keeps about faults.
#[derive(Default)]
pub(crate) struct Health {
    /// The register's count of news when nothing was last found to concern it.
    sound_at: AtomicU32,
    acknowledged: AtomicUsize,
    agreements: AtomicU32,
    /// The program's communicator with which it is revoked, if it is the library's.
    pub owner: OnceLock<Context>,
    /// For one host's share of a communicator, a twin of that. A rank that finds a fault there
    /// never comes to the steps here.
    pub whole: OnceLock<Communicator>,
}

/// Which dead members count.
#[derive(Clone, Copy, PartialEq)]
enum Dead {
    All,
    /// A rank may well have done its part of a call before it died. So a call that is under way
    /// goes on for a while, unless it finds that it needs that rank or is the library's own.
    Settled,
}

impl Communicator {
    /// Why a call that needs all members cannot begin.
    #[inline]
    pub fn damage(&self) -> Option<Error> {
        if host().is_troubled() { self.find(Dead::All) } else { None }
    }

    /// Why such a call that is under way should wait no longer.
    #[inline]
    pub fn fault(&self) -> Option<Error> {
        if host().is_troubled() { self.find(Dead::Settled) } else { None }
    }

    /// Blocks until `ready` returns true or there is a fault.
    #[inline]
    pub fn try_wait_until(&self, ready: impl FnMut() -> bool) -> Result<()> {
        wait_unless(ready, || self.fault())
    }

    /// Fails if it is revoked or, given one, the peer `rank` is dead.
    #[inline]
    pub fn check_peer(&self, rank: Option<Rank>) -> Result<()> {
        if !host().is_troubled() {
            return Ok(());
        }
        self.fault_with(rank.and_then(|rank| self.peer(rank).ok())).map_or(Ok(()), Err)
    }

    #[cold]
    pub(crate) fn fault_with(&self, peer: Option<Process>) -> Option<Error> {
        self.damage()?;
        self.revocation().or_else(|| failure_of(peer?))
    }

    /// Why a message from `source`, or from any, may never come.
    #[inline]
    pub(crate) fn silence_of(&self, source: Option<Process>) -> Option<Error> {
        self.damage()?;
        let of_any = || source.is_none().then(|| self.unacknowledged()).flatten();
        host().loss().map(Error::from).or_else(|| self.fault_with(source)).or_else(of_any)
    }

    #[cold]
    fn find(&self, which: Dead) -> Option<Error> {
        if let Some(loss) = host().loss() {
            return Some(loss.into());
        }
        let (register, health) = (&state().faults, self.health());
        if let Some(whole) = health.whole.get() {
            return whole.find(which).inspect(|_| self.collective_state().abandon_boards());
        }
        let news = register.news.load(SeqCst);
        if health.sound_at.load(Relaxed) == news {
            return None;
        }
        self.revocation().or_else(|| {
            let known = register.known.lock();
            let Some(index) = known.failed.iter().position(|&it| self.has_member(it)) else {
                health.sound_at.store(news, Relaxed);
                return None;
            };
            let counts =
                which == Dead::All || index < known.settled || health.owner.get().is_some();
            counts.then(|| Error::of_failed(known.failed[index]))
        })
    }

    fn has_member(&self, process: Process) -> bool {
        self.group().contains(process) || self.peers().contains(process)
    }

    fn revocation(&self) -> Option<Error> {
        let mut contexts = self.health().owner.get().copied().into_iter().chain([self.context()]);
        let error = contexts.find_map(|context| state().faults.revocation_of(context))?;
        self.collective_state().abandon_boards();
        Some(error)
    }

    /// Makes every call on it fail, at every member, but for `agree_on_flag` and `shrink`. Local.
    pub fn revoke(&self) {
        engine().revoke(self.context(), &self.group().union(self.peers()));
        self.revocation();
    }

    /// Whether this process has heard of that.
    pub fn is_revoked(&self) -> bool {
        advance();
        self.revocation().is_some()
    }

    /// Has this communicator of the library's, and its duplicates, count as revoked once `owner` is.
    pub fn revoke_with(&self, owner: &Communicator) {
        self.health().owner.get_or_init(|| *owner.health().owner.get().unwrap_or(&owner.context()));
        self.health().sound_at.store(0, Relaxed);
    }

    /// The members that are known to have died, in the order in which that was learnt.
    pub fn failed(&self) -> Group {
        advance();
        Group::from_processes(self.failed_members())
    }

    fn failed_members(&self) -> Vec<Process> {
        let known = state().faults.known.lock();
        known.failed.iter().copied().filter(|&process| self.has_member(process)).collect()
    }

    /// Acknowledges the first `count` of those, and gives how many have been so far.
    pub fn acknowledge_failed(&self, count: usize) -> usize {
        let count = count.min(self.failed_members().len());
        self.health().acknowledged.fetch_max(count, Relaxed).max(count)
    }

    /// Why a receive from any source cannot wait.
    pub(crate) fn unacknowledged(&self) -> Option<Error> {
        self.damage()?;
        let mut new = self.failed_members().into_iter().skip(self.acknowledge_failed(0));
        new.find(|&process| self.peers().contains(process)).map(Error::of_failed)
    }

    /// Makes a receive from any source heed the deaths of peers.
    pub(crate) fn heeding_failures(&self, receive: Request, on_failure: OnFailure) -> Request {
        if !host().tolerates_failures() {
            return receive;
        }
        let (comm, failure) = (self.clone(), OnceLock::new());
        Request::hooked(Wildcard { receive, comm, on_failure, failure })
    }
}
