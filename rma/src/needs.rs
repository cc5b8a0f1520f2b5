//! What a rank that waits in a window's call is waiting for, should a report ask.
//!
//! The protocols keep only counts, so each rank also posts what it holds at each target. Nobody
//! else reads that until the job is examined, so it costs a store to a line of its own.

use std::sync::atomic::Ordering::Relaxed;

use transom_comm::{Need, Rank};

use crate::protocol::Scope;
use crate::{LockMode, Window};

/// What an origin has at a target.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holding {
    Nothing,
    Shared,
    Exclusive,
    Started,
}

/// The reason for a wait.
#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    Lock(Scope),
    Post,
    Completions,
    Notifications { index: usize, value: u64 },
}

impl Window {
    /// Posts this rank's holding at `target`, or at all of them.
    #[inline]
    pub(crate) fn post_holding(&self, target: Option<Rank>, holding: Holding) {
        self.control.holdings(self.place)[target.unwrap_or(self.size())]
            .store(holding as u8, Relaxed);
    }

    fn has(&self, origin: Rank, holding: Holding, target: Option<Rank>) -> bool {
        let at = |place| self.control.holdings(place)[target.unwrap_or(self.size())].load(Relaxed);
        self.control.find(origin).map(at) == Some(holding as u8)
    }

    #[cold]
    pub(crate) fn need(&self, awaited: Awaited) -> Need {
        let (title, exposures, me) = (self.title(), self.control.exposures(), self.rank);
        let those = |is_awaited: &dyn Fn(Rank) -> bool, action: String| {
            let ranks = (0..self.size()).filter(|&rank| is_awaited(rank));
            let processes: Vec<_> = ranks.map(|rank| self.process(rank)).collect();
            let who = if processes.is_empty() { "another rank " } else { "" };
            Need::of(processes, format!("{who}{action}"))
        };
        let is_writer = |rank, target| self.has(rank, Holding::Exclusive, Some(target));
        match awaited {
            Awaited::Lock(Scope::All) => those(
                &|rank| {
                    self.shares_memory(rank)
                        && (0..self.size()).any(|target| is_writer(rank, target))
                },
                format!("to release an exclusive lock on {title}"),
            ),
            Awaited::Lock(Scope::One(target, mode)) => {
                let is_reader = |rank| {
                    [Some(target), None].iter().any(|&at| self.has(rank, Holding::Shared, at))
                };
                those(
                    &|rank| {
                        is_writer(rank, target) || (mode == LockMode::Exclusive && is_reader(rank))
                    },
                    format!(
                        "to release the lock on {} of {title}",
                        transom_comm::host().in_words(self.process(target))
                    ),
                )
            }
            Awaited::Post => {
                let targets = self.started_targets();
                let is_late = |rank| {
                    targets.contains(&rank)
                        && !exposures.is_posted(rank, self.place)
                        && !self.has(me, Holding::Started, Some(rank))
                };
                those(&is_late, format!("to call MPI_Win_post on {title}"))
            }
            Awaited::Completions => those(
                &|rank| {
                    self.control.find(rank).is_some_and(|place| exposures.is_posted(me, place))
                        || self.has(rank, Holding::Started, Some(me))
                },
                format!("to call MPI_Win_complete on {title}"),
            ),
            Awaited::Notifications { index, value } => {
                let now = self.control.counter(me, index).unwrap_or(0);
                those(
                    &|_| false,
                    format!("to raise counter {index} of {title} from {now} to {value}"),
                )
            }
        }
    }
}
