//! The four ways to a target's memory, and the choice among them.
//!
//! | Route | Who moves the data | When |
//! | --- | --- | --- |
//! | Mapped | The origin, by loads and stores | The target shares memory, and its part is in that. A GPU's part is mapped by its IPC handle, and the driver copies |
//! | Copied | The kernel, by `process_vm_writev` or `readv` | Its part is private; long runs, or a few short ones. A target that waits takes half of a long run, or all of it from the ring if that has been timed as faster |
//! | Registered | The network, by RDMA | Its host is reached by libfabric; a long run, or a few short ones before a flush |
//! | Served | The target's library | Otherwise |

use std::time::{Duration, Instant};

use transom_comm::host;
use transom_datatype::{Datatype, is_awkward};
use transom_transport::{Process, Remote};

use crate::remote::Action;

/// Runs at the target must be this long on average to be worth pinning their pages.
pub(crate) const LONG_REMOTE_RUN: usize = 4096;
/// The origin's runs cost the kernel much less.
const LONG_LOCAL_RUN: usize = 256;
/// Waking the target's service thread costs about as much as copying this many runs; see the
/// `private` rows of `transom bench rma`.
const WAKE_UP: usize = 96;

/// Well within the time for which a waiting rank polls.
const SERIES: Duration = Duration::from_micros(20);

/// From here on, half of a copy takes longer than asking the target to do it.
const SHARED_FROM: usize = 32 << 10;

/// A place in the memory of some process, as opposed to an offset in a window or a rank.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Address(pub usize);

impl Address {
    /// A dynamic window's base is a shift, which may wrap around.
    pub fn plus(self, offset: usize) -> Address {
        Address(self.0.wrapping_add(offset))
    }
}

/// The best way to some memory. What may be copied or is registered may also be served.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// Offsets count from this address of this process.
    Mapped {
        base: Address,
    },
    /// They count from this address of the target.
    Copied {
        base: Address,
    },
    /// They count from this place of the target's region.
    Registered(Remote),
    Served,
}

/// The route to memory that `target` has at `theirs`, and that this process may have `mapped`.
pub(crate) fn choose(target: Process, theirs: usize, mapped: Option<usize>) -> Route {
    match mapped {
        Some(base) => Route::Mapped { base: Address(base) },
        None if target == host().me() => Route::Mapped { base: Address(theirs) },
        None if host().can_single_copy(target) => Route::Copied { base: Address(theirs) },
        None => Route::Served,
    }
}

/// Whether `len` bytes of `action`, on items at `address` of a target, are copied as they are.
pub(crate) fn copies_at_once(
    action: Action,
    address: Address,
    datatype: &Datatype,
    len: usize,
) -> bool {
    let (Action::Put(local) | Action::Get(local)) = action else { return false };
    let remote = address.0.wrapping_add_signed(datatype.true_lower_bound());
    let crawls = local.contiguous().is_some_and(|local| match action {
        Action::Put(_) => is_awkward(remote, local),
        _ => is_awkward(local, remote),
    });
    len >= LONG_REMOTE_RUN
        && (datatype.layout().is_dense() || datatype.layout().average_run() >= LONG_REMOTE_RUN)
        && local.average_run() >= LONG_LOCAL_RUN
        && local.device().is_none()
        && !crawls
}

/// Whether `target` is asked to copy half of one run of `len` bytes. It must have nothing better to do.
pub(crate) fn shares_copy(target: Process, len: usize) -> bool {
    len >= SHARED_FROM && !host().is_oversubscribed() && host().is_waiting(target)
}

/// Whether a batch of this much `work` is copied. A target that is polling answers sooner.
pub(crate) fn copies_batch(target: Process, work: usize) -> bool {
    work <= WAKE_UP && (host().is_oversubscribed() || !host().is_polling(target))
}

/// Before a copy: wakes a `target` that sleeps in a call if copies follow each other closely, so that
/// it polls for the next.
pub(crate) fn rouse(target: Process, last_copy: &mut Option<Instant>) {
    if host().is_waiting(target) && !host().is_oversubscribed() {
        let now = Instant::now();
        if last_copy.replace(now).is_some_and(|last| now - last < SERIES) {
            host().wake(target);
        }
    }
}
