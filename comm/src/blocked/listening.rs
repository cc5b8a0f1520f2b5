//! How a thread finds out what it waits for.
//!
//! Nothing is described in advance. The thread evaluates its condition once more, and whatever is
//! found not to be ready says what it is [`lacking`].

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use transom_diagnose::{Need, Ties, WaitReport, Who};

use super::messages::{Wanted, near_misses};
use crate::state::{engine, state};
use crate::{Process, host};

/// A wait on a million requests is told by its first few.
pub(super) const MOST_NEEDS: usize = 16;

/// How many threads are collecting explanations. Nearly always none.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);

thread_local!(static HEARD: RefCell<Option<Heard>> = const { RefCell::new(None) });

#[derive(Default)]
pub(super) struct Heard {
    pub needs: Vec<Need>,
    pub receives: Vec<Wanted>,
    pub partners: BTreeSet<Who>,
    /// Others than the partners could end the wait.
    pub is_open: bool,
    pub awaits_task: bool,
    pub is_releasing: bool,
}

/// False, with a reason: a condition reads `is_there || lacking(|| what is missing)`.
///
/// It costs one load unless somebody is asking.
#[inline]
pub fn lacking(need: impl FnOnce() -> Need) -> bool {
    if is_asked() {
        hear(|heard| heard.add(need()));
    }
    false
}

/// Whether a condition should look at all that it waits for, not only at the first thing that lacks.
#[inline]
pub fn is_asked() -> bool {
    LISTENERS.load(Relaxed) != 0
}

/// Whether this thread has been told that no rank can go on unless held sends are let go.
pub(crate) fn is_releasing() -> bool {
    HEARD.with_borrow(|heard| heard.as_ref().is_some_and(|heard| heard.is_releasing))
}

#[cold]
pub(super) fn hear(note: impl FnOnce(&mut Heard)) {
    HEARD.with_borrow_mut(|heard| heard.as_mut().map(note));
}

impl Heard {
    /// Goes on collecting on this thread, until [`stop`](Self::stop).
    pub fn start(self) {
        if HEARD.replace(Some(self)).is_none() {
            LISTENERS.fetch_add(1, Relaxed);
        }
    }

    pub fn stop() -> Heard {
        HEARD.take().inspect(|_| _ = LISTENERS.fetch_sub(1, Relaxed)).unwrap_or_default()
    }

    /// Adds what `look` lacks.
    pub fn during<T>(self, look: impl FnOnce() -> T) -> (T, Heard) {
        self.start();
        (look(), Heard::stop())
    }

    /// The same thing wanted from several ranks is one need.
    pub fn add(&mut self, mut need: Need) {
        let processes = Vec::from_iter(need.ranks.iter().copied().map(Process));
        self.is_open |= processes.is_empty();
        self.partners.extend(processes.iter().map(|&it| Who::from(host().name_of(it))));
        match processes
            .iter()
            .map(|&it| host().rank_of(it).map(|rank| rank as u32).ok_or(it))
            .collect()
        {
            Ok(ranks) => need.ranks = ranks,
            Err(outsider) => {
                need = Need::thing(format!("{} {}", host().in_words(outsider), need.action))
            }
        }
        if let Some(known) = self.needs.iter_mut().find(|known| known.action == need.action) {
            known.ranks.extend(need.ranks);
            known.ranks.sort_unstable();
            known.ranks.dedup();
        } else if self.needs.len() < MOST_NEEDS {
            self.needs.push(need);
        }
    }

    /// Adds what nonblocking operations wait for. Other ranks may depend on those, but a report
    /// shows them only if this thread does.
    pub fn with_tasks(mut self) -> Heard {
        let own = (!self.awaits_task)
            .then(|| (std::mem::take(&mut self.needs), std::mem::take(&mut self.receives)));
        let ((), mut heard) = self.during(|| {
            state().tasks.wake_all();
            state().tasks.poll(host().doorbell());
        });
        match own {
            Some(own) => (heard.needs, heard.receives) = own,
            None if heard.needs.is_empty() => heard.add(Need::thing("a nonblocking operation")),
            None => {}
        }
        heard
    }

    /// This thread's answer, but for what only its caller knows.
    pub fn into_report(self) -> WaitReport {
        let (host, (is_moving, tallies)) = (host(), {
            let mut engine = engine();
            (engine.is_moving_by_network(), engine.endpoint().tallies())
        });
        let mut tallies =
            Vec::from_iter(tallies.into_iter().map(|(it, bytes)| (host.name_of(it).into(), bytes)));
        tallies.sort_unstable();
        let ties = Ties {
            // Any survivor may revoke what the others wait on.
            are_open: self.is_open || self.partners.is_empty() || host.tolerates_failures(),
            partners: self.partners.into_iter().collect(),
            jobs: host.connected_jobs().into_iter().map(|it| host.name_of(it).job).collect(),
            is_moving,
            tallies,
        };
        let (thread, hints) = (nix::unistd::gettid().as_raw(), near_misses(&self.receives));
        WaitReport { thread, needs: self.needs, ties, hints, ..WaitReport::default() }
    }
}
