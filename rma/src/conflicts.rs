//! Under `--check`: accesses to the same bytes of a window that nothing orders (section 12.7).
//!
//! An origin compares each access with its own that have not completed. When a fence or a wait
//! ends an epoch, the target also compares those of different origins. Under locks it cannot,
//! since any message may have ordered them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use transom_comm::check::{self, Signature, Site};
use transom_comm::{Rank, Result, Tag};
use transom_datatype::{Builtin, Footprint, Footprints};
use transom_transport::locked;

use crate::remote::Action;
use crate::{Target, Window};

/// Later accesses of one kind to one target, within one epoch, are compared but not kept.
const MOST_KEPT: usize = 1 << 16;
/// Of the messages in which origins tell a target what they have done.
const ACCESSES: Tag = 0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Put,
    Get,
    Accumulate,
    /// An accumulate with a result.
    Fetch,
    /// The same with `MPI_NO_OP`.
    Peek,
}

const KINDS: [Kind; 5] = [Kind::Put, Kind::Get, Kind::Accumulate, Kind::Fetch, Kind::Peek];

impl Kind {
    fn of(action: &Action) -> Kind {
        match action {
            Action::Put(_) => Kind::Put,
            Action::Get(_) => Kind::Get,
            Action::Accumulate { result: None, .. } => Kind::Accumulate,
            Action::Accumulate { kernel, .. } if kernel.op() == Builtin::NoOp => Kind::Peek,
            Action::Accumulate { .. } | Action::CompareAndSwap { .. } => Kind::Fetch,
        }
    }

    fn conflicts_with(self, other: Kind) -> bool {
        let reads = |kind| matches!(kind, Kind::Get | Kind::Peek);
        let is_atomic = |kind| !matches!(kind, Kind::Put | Kind::Get);
        !((reads(self) && reads(other)) || (is_atomic(self) && is_atomic(other)))
    }
}

/// Accesses to one target, by kind.
struct Accesses<T>([Footprints<T>; KINDS.len()]);

impl<T> Default for Accesses<T> {
    fn default() -> Self {
        Accesses(Default::default())
    }
}

impl<T> Accesses<T> {
    fn conflict(&self, kind: Kind, footprint: &Footprint) -> Option<(&T, Range<isize>)> {
        let mut rivals = KINDS.iter().zip(&self.0).filter(|(other, _)| other.conflicts_with(kind));
        rivals.find_map(|(_, footprints)| footprints.find(footprint))
    }
}

/// What this rank has issued and not completed.
#[derive(Default)]
pub(crate) struct Ledger {
    targets: Mutex<BTreeMap<Rank, Accesses<Site>>>,
    /// The origins of the open exposure epoch.
    origins: Mutex<Vec<Rank>>,
}

impl Ledger {
    /// Checks and notes an access whose range, from `base` on, is known to be good.
    #[cold]
    pub fn record(
        &self,
        window: &Window,
        action: &Action,
        target: Target,
        base: isize,
        packed: Range<usize>,
    ) {
        let (site, kind) = (Site::here(), Kind::of(action));
        if let Action::Put(buffer) | Action::Get(buffer) = action {
            let [here, there] =
                [buffer.datatype(), target.datatype].map(|it| Signature::of_start(it, packed.end));
            if here.contradicts(there) {
                check::error("the types of origin and target do not match", site, || {
                    format!("the origin has {here}, but the target has {there}")
                });
            }
        }
        let footprint = Footprint::new(base, target.datatype.layout(), packed);
        let mut targets = locked(&self.targets);
        let accesses = targets.entry(target.rank).or_default();
        if let Some((other, bytes)) = accesses.conflict(kind, &footprint) {
            check::error("two accesses of one origin to a window conflict", site, || {
                let place =
                    format!("bytes {bytes:?} of {} on rank {}", window.title(), target.rank);
                format!(
                    "{place} are also accessed by {other}\nno flush, unlock, fence or complete lies between the two"
                )
            });
        }
        if accesses.0[kind as usize].iter().len() < MOST_KEPT {
            accesses.0[kind as usize].insert(footprint, site);
        }
    }

    /// Forgets the accesses to `target`, or to all; with `only_reads`, those that have a result.
    #[cold]
    pub fn complete(&self, target: Option<Rank>, only_reads: bool) {
        let ranks = target.map_or(0..=Rank::MAX, |target| target..=target);
        for (_, accesses) in locked(&self.targets).range_mut(ranks) {
            for kind in KINDS {
                if !only_reads || !matches!(kind, Kind::Put | Kind::Accumulate) {
                    accesses.0[kind as usize] = Footprints::new();
                }
            }
        }
    }

    /// Takes the accesses to `target` out, in the form that [`compare`] reads.
    fn take(&self, target: Rank) -> Vec<u8> {
        let mut bytes = Vec::new();
        let accesses = locked(&self.targets).remove(&target).unwrap_or_default();
        for (kind, footprints) in (0..).zip(&accesses.0) {
            for (footprint, site) in footprints.iter() {
                bytes.push(kind);
                footprint.write(site.text(), &mut bytes);
            }
        }
        bytes
    }

    /// Collective.
    pub fn fence(&self, window: &Window) -> Result<()> {
        let outgoing: Vec<_> = (0..window.size()).map(|target| self.take(target)).collect();
        let incoming = window.communicator.all_to_all_bytes(&outgoing)?;
        compare(window, &(0..).zip(incoming).collect::<Vec<_>>());
        Ok(())
    }

    pub fn post(&self, origins: &[Rank]) {
        origins.clone_into(&mut locked(&self.origins));
    }

    /// Must come before the targets learn that the epoch is complete.
    pub fn hand_over(&self, window: &Window, targets: &[Rank]) {
        let exchange = window.communicator.exchange(ACCESSES);
        targets.iter().for_each(|&target| exchange.send_copy(&self.take(target), target, 0));
    }

    /// Called once all origins have completed.
    pub fn end_exposure(&self, window: &Window) -> Result<()> {
        let take = |origin| Ok((origin, window.communicator.receive_bytes(origin, ACCESSES)?));
        let origins = std::mem::take(&mut *locked(&self.origins));
        compare(window, &origins.into_iter().map(take).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}

/// Reports the first conflict between different origins at this target.
fn compare(window: &Window, origins: &[(Rank, Vec<u8>)]) {
    let mut earlier = Accesses::default();
    for (origin, bytes) in origins {
        let (mut bytes, mut own) = (&bytes[..], Vec::new());
        while let Some(&kind) = bytes.split_off_first()
            && let Some((footprint, call)) = Footprint::read(&mut bytes)
        {
            let kind = KINDS[kind as usize];
            if let Some(((other, other_call), bytes)) = earlier.conflict(kind, &footprint) {
                return check::error(
                    "accesses of two origins to a window conflict",
                    Site::here(),
                    || {
                        let place = format!(
                            "bytes {bytes:?} of {} on rank {}",
                            window.title(),
                            window.rank
                        );
                        format!(
                            "in the epoch that ends here, {place} were accessed\nby rank {other} in {other_call}\nby rank {origin} in {call}"
                        )
                    },
                );
            }
            own.push((kind, footprint, call));
        }
        for (kind, footprint, call) in own {
            earlier.0[kind as usize].insert(footprint, (origin, call));
        }
    }
}
