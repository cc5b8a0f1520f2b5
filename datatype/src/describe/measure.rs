//! The size and bounds of a type map (sections 5.1 and 5.1.6), from those of its parts.

use std::ops::Range;

use super::parts::{Part, index_offset};
use super::{Constructor, Description};
use crate::{Primitive, Unit};

#[derive(Clone)]
pub(super) struct Measures {
    pub size: usize,
    /// The largest count that is one run: 0, 1 or any.
    pub contiguous_items: usize,
    /// The largest count whose size and bounds fit in an `isize`.
    pub max_items: usize,
    /// The true bounds.
    pub data: Range<isize>,
    pub lower_bound: isize,
    pub extent: isize,
    pub alignment: usize,
    pub elements: usize,
    pub external_size: usize,
    pub unit: Option<Unit>,
    lower_marker: Option<isize>,
    upper_marker: Option<isize>,
}

impl Measures {
    pub const fn of(primitive: Primitive) -> Measures {
        let size = primitive.size();
        let (end, elements) = match primitive.unit() {
            Unit::Scalar(_) => (size, (size > 0) as usize),
            Unit::Pair { value, index } => (index_offset(value, index) + index.size(), 2),
        };
        let extent = end.next_multiple_of(primitive.alignment());
        Measures {
            size,
            contiguous_items: if extent == size { usize::MAX } else { (end == size) as usize },
            max_items: isize::MAX as usize / if extent == 0 { 1 } else { extent },
            data: 0..end as isize,
            lower_bound: 0,
            extent: extent as isize,
            alignment: primitive.alignment(),
            elements,
            external_size: primitive.external_size(),
            unit: if size == 0 { None } else { Some(primitive.unit()) },
            lower_marker: if matches!(primitive, Primitive::Lb) { Some(0) } else { None },
            upper_marker: if matches!(primitive, Primitive::Ub) { Some(0) } else { None },
        }
    }

    /// No data and no markers.
    pub const EMPTY: Measures = Measures { lower_marker: None, ..Measures::of(Primitive::Lb) };

    /// Returns `None` on overflow.
    pub fn of_parts(description: &Description) -> Option<Measures> {
        let mut total = Measures::EMPTY;
        for part in description.parts() {
            total.add(&part)?;
        }
        match description.constructor {
            Constructor::Resized { lower_bound, extent, .. } => {
                total.lower_marker = Some(lower_bound);
                total.upper_marker = Some(lower_bound.checked_add(extent)?);
            }
            Constructor::ValueIndex { value, index } => {
                total.unit = Some(Unit::Pair { value, index })
            }
            _ => {}
        }
        total.finish()
    }

    fn add(&mut self, part: &Part) -> Option<()> {
        let child = &part.child.measures;
        let across = part.stride.checked_mul(part.count as i128 - 1)?;
        let along = (child.extent as i128).checked_mul(part.len as i128 - 1)?;
        let lowest = part.offset.checked_add(across.min(0))?.checked_add(along.min(0))?;
        let highest = part.offset.checked_add(across.max(0))?.checked_add(along.max(0))?;
        let shift = |by: i128, bound: isize| isize::try_from(by.checked_add(bound as i128)?).ok();

        if let Some(marker) = child.lower_marker {
            let marker = shift(lowest, marker)?;
            self.lower_marker = Some(self.lower_marker.map_or(marker, |known| known.min(marker)));
        }
        if let Some(marker) = child.upper_marker {
            self.upper_marker = self.upper_marker.max(Some(shift(highest, marker)?));
        }
        if child.size == 0 {
            return Some(());
        }

        let items = part.count.checked_mul(part.len)?;
        let size = items.checked_mul(child.size)?;
        let data = shift(lowest, child.data.start)?..shift(highest, child.data.end)?;
        let is_run = part.len <= child.contiguous_items
            && (part.count == 1 || part.stride == (part.len * child.size) as i128);
        if !is_run || (self.size > 0 && self.data.end != data.start) {
            self.contiguous_items = 0;
        }
        if self.size == 0 {
            (self.data, self.unit) = (data, child.unit);
        } else {
            self.data = self.data.start.min(data.start)..self.data.end.max(data.end);
            self.unit = self.unit.filter(|&unit| child.unit == Some(unit));
        }
        self.size = self.size.checked_add(size)?;
        // Neither exceeds the size.
        self.elements += items * child.elements;
        self.external_size += items * child.external_size;
        self.alignment = self.alignment.max(child.alignment);
        Some(())
    }

    fn finish(mut self) -> Option<Measures> {
        let size = isize::try_from(self.size).ok()?;
        self.data.end.checked_sub(self.data.start)?;
        let Range { start, end } = match (size, self.lower_marker.or(self.upper_marker)) {
            (0, Some(marker)) => marker..marker,
            _ => self.data.clone(),
        };
        self.lower_bound = self.lower_marker.unwrap_or(start);
        self.extent = self.upper_marker.unwrap_or(end).checked_sub(self.lower_bound)?;
        if self.upper_marker.is_none() {
            let padding = self.extent.checked_neg()?.rem_euclid(self.alignment as isize);
            self.extent = self.extent.checked_add(padding)?;
            self.lower_bound.checked_add(self.extent)?;
        }
        if size > 0 && size != self.extent {
            self.contiguous_items = self.contiguous_items.min(1);
        }
        let reach = start.unsigned_abs().max(end.unsigned_abs()).max(end.abs_diff(start));
        let room = (isize::MAX as usize).checked_sub(reach)?;
        let by_bounds = room.checked_div(self.extent.unsigned_abs()).map_or(usize::MAX, |n| n + 1);
        self.max_items = by_bounds.min(isize::MAX as usize / self.size.max(1));
        Some(self)
    }
}
