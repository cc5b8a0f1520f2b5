//! Accesses to one rank's part of a window, and which of them conflict (section 12.7).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use transom_datatype::{Builtin, Datatype, Footprint, Footprints};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::remote::Action;

/// Later accesses of one class, between two completing calls, are compared but not kept.
const MOST_KEPT: usize = 1 << 16;
const ANY_PHASE: u8 = u8::MAX;

/// What an access does, as far as conflicts go.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Class {
    writes: u8,
    has_result: u8,
    /// For an atomic one, the format and the size of its elements, and their offset modulo that size.
    format: u8,
    size: u8,
    phase: u8,
}

impl Class {
    pub fn of(action: &Action, datatype: &Datatype, offset: isize) -> Class {
        let (writes, has_result) = match action {
            Action::Accumulate { kernel, result, .. } => {
                (kernel.op() != Builtin::NoOp, result.is_some())
            }
            _ => (action.source().is_some(), action.result().is_some()),
        };
        let plain =
            Class { writes: writes.into(), has_result: has_result.into(), ..Class::default() };
        let Some(unit) =
            datatype.unit().filter(|_| !matches!(action, Action::Put(_) | Action::Get(_)))
        else {
            return plain;
        };
        let format = datatype.sole_primitive().map_or(u8::MAX, |it| it.format() as u8);
        let phase = offset
            .wrapping_add(datatype.true_lower_bound())
            .rem_euclid(unit.size().max(1) as isize);
        let phase = if datatype.layout().is_dense() { phase as u8 } else { ANY_PHASE };
        Class { format, size: unit.size() as u8, phase, ..plain }
    }

    /// That of a load or a store.
    pub fn plain(writes: bool) -> Class {
        Class { writes: writes.into(), ..Class::default() }
    }

    pub fn writes(self) -> bool {
        self.writes != 0
    }

    pub fn has_result(self) -> bool {
        self.has_result != 0
    }

    pub fn is_atomic(self) -> bool {
        self.size != 0
    }

    /// Accumulates are atomic only among those of one type and alignment, but one origin's keep their order.
    fn conflicts_with(self, other: Class, is_one_origin: bool) -> bool {
        let are_aligned = self.phase == other.phase || self.phase.max(other.phase) == ANY_PHASE;
        let are_alike = (self.format, self.size) == (other.format, other.size) && are_aligned;
        (self.writes() || other.writes())
            && !(self.is_atomic() && other.is_atomic() && (are_alike || is_one_origin))
    }
}

/// An earlier access that conflicts with a new one.
pub(super) struct Rival {
    pub class: Class,
    pub site: Arc<str>,
    pub bytes: Range<isize>,
}

/// Some accesses of one origin, each with its call and line.
#[derive(Default)]
pub(super) struct Accesses(BTreeMap<Class, Footprints<Arc<str>>>);

impl Accesses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, class: Class, footprint: Footprint, site: Arc<str>) {
        let footprints = self.0.entry(class).or_default();
        // A counter is updated again and again.
        let is_known = || {
            footprints.find_where(&footprint, |other, _| other.is_same_run(&footprint)).is_some()
        };
        if footprints.iter().len() < MOST_KEPT && !is_known() {
            footprints.insert(footprint, site);
        }
    }

    pub fn rival(&self, class: Class, footprint: &Footprint, is_one_origin: bool) -> Option<Rival> {
        let mut rivals =
            self.0.iter().filter(|(other, _)| other.conflicts_with(class, is_one_origin));
        rivals.find_map(|(&class, it)| {
            it.find(footprint).map(|(site, bytes)| Rival { class, site: site.clone(), bytes })
        })
    }

    /// Drops the atomic ones of exactly this run.
    pub fn forget_atomic(&mut self, run: &Footprint) {
        for (_, kept) in self.0.iter_mut().filter(|(class, _)| class.is_atomic()) {
            if kept.find_where(run, |other, _| other.is_same_run(run)).is_some() {
                for (other, site) in std::mem::take(kept).iter().filter(|it| !it.0.is_same_run(run))
                {
                    kept.insert(other.clone(), site.clone());
                }
            }
        }
    }

    /// Takes out those that are complete once their results have arrived.
    pub fn take_reads(&mut self) -> Accesses {
        Accesses(self.0.extract_if(.., |class, _| class.has_result()).collect())
    }
}
