//! The target's side of an operation.

use transom_comm::{Call, bail};
use transom_datatype::{self as raw, Buffer};
use transom_rma::{Flavor, Run, Target};

use super::{Address, Window, unit};
use crate::{Datatype, Element, Rank, Result};

/// Where on its target an operation works.
///
/// | Made from | The elements are |
/// |---|---|
/// | an index, or in a dynamic window an [`Address`] | in a row from there, as many as the origin has |
/// | `(index, &datatype)` or `(address, &datatype)` | one item of the datatype, laid over the window from there |
#[derive(Clone, Copy, Debug)]
pub struct Place<'a, T> {
    start: usize,
    is_address: bool,
    pattern: Option<&'a Datatype<T>>,
}

impl<T> From<usize> for Place<'_, T> {
    #[inline]
    fn from(index: usize) -> Self {
        Place { start: index, is_address: false, pattern: None }
    }
}

impl<T> From<Address<T>> for Place<'_, T> {
    #[inline]
    fn from(address: Address<T>) -> Self {
        Place { start: address.0, is_address: true, pattern: None }
    }
}

impl<'a, T, Start: Into<Place<'a, T>>> From<(Start, &'a Datatype<T>)> for Place<'a, T> {
    #[inline]
    fn from((start, pattern): (Start, &'a Datatype<T>)) -> Self {
        Place { pattern: Some(pattern), ..start.into() }
    }
}

impl<T: Element> Place<'_, T> {
    /// The target for the short way, which is for plain numbers at an index. Inlined with its
    /// types known, that way is a range check and a move.
    #[inline(always)]
    pub(super) fn run(&self, rank: Rank, len: usize) -> Option<Run> {
        let is_plain = !self.is_address && self.pattern.is_none() && !Call::is_watched();
        is_plain.then_some(Run { rank, displacement: self.start as isize, len })
    }

    /// The same for one integer.
    #[inline(always)]
    pub(super) fn integer(&self, rank: Rank) -> Option<Run> {
        self.run(rank, size_of::<T>()).filter(|_| T::NUMBER.is_some_and(|it| it.is_integer()))
    }

    /// Gives `operate` the place on `rank` that matches the data of `origin`.
    #[inline(never)]
    pub(super) fn with_target(
        self,
        window: &Window<T>,
        rank: Rank,
        origin: &Buffer,
        operate: impl FnOnce(Target) -> Result<()>,
    ) -> Result<()> {
        if self.is_address != (window.flavor() == Flavor::Dynamic)
            || self.start > isize::MAX as usize
        {
            return self.refuse(window.flavor());
        }
        if self.is_address && !self.start.is_multiple_of(unit::<T>()) {
            bail!(
                Disp,
                "{:#x} is not where an element of {} bytes starts",
                self.start,
                unit::<T>()
            );
        }
        let element = T::datatype().into_raw();
        let (count, datatype) = match self.pattern {
            None if origin.datatype().is(&element) => (origin.count(), &element),
            None => (elements_in(origin, &element)?, &element),
            Some(pattern) if pattern.size() == origin.len() => (1, pattern.raw()),
            Some(pattern) => bail!(
                Count,
                "the origin has {} bytes of data, but the target's datatype has {}",
                origin.len(),
                pattern.size()
            ),
        };
        operate(Target { rank, displacement: self.start as isize, count, datatype })
    }

    #[cold]
    fn refuse(&self, flavor: Flavor) -> Result<()> {
        match (self.is_address, flavor == Flavor::Dynamic) {
            (false, true) => {
                bail!(RmaFlavor, "a dynamic window takes an address from `attach`, not an index")
            }
            (true, false) => {
                bail!(RmaFlavor, "only a dynamic window takes an address; give an index")
            }
            _ => bail!(RmaRange, "no window reaches as far as {}", self.start),
        }
    }
}

fn elements_in(origin: &Buffer, element: &raw::Datatype) -> Result<usize> {
    if !origin.len().is_multiple_of(element.size()) {
        bail!(
            Type,
            "the origin's datatype selects parts of elements, so the target needs a datatype too"
        );
    }
    Ok(origin.len() / element.size().max(1))
}
