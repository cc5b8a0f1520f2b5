//! The type signature: which scalars a datatype holds, in order, wherever they lie.

use smallvec::SmallVec;

use super::measure::Measures;
use super::{Constructor, Datatype, Description};
use crate::{Primitive, Unit};

impl Description {
    /// The next stretch of its signature: so many items of one type. Only structs and pairs have
    /// more than one.
    fn stretch(&self, index: usize) -> Option<(usize, &Description)> {
        use Constructor::*;
        let part = self.part(index)?;
        match self.constructor {
            _ if part.child.size() == 0 => Some((0, part.child)),
            Struct { .. } | Named(_) | ValueIndex { .. } => Some((part.len, part.child)),
            _ => (index == 0).then(|| (self.size() / part.child.size(), part.child)),
        }
    }
}

/// Part of a signature that is still to come.
struct Frame<'a> {
    description: &'a Description,
    /// Items left, this one included.
    items: usize,
    next_stretch: usize,
}

/// The scalars of a datatype repeated without end, as (scalar, how many in a row).
pub struct Signature<'a>(SmallVec<[Frame<'a>; 4]>);

/// Where in a signature a search ended.
struct Place<'a> {
    rest: Signature<'a>,
    /// How much of the other measure was passed.
    passed: usize,
    /// Whether the search ended between two scalars.
    is_exact: bool,
}

type Measure = fn(&Measures) -> usize;

impl Datatype {
    /// Passes the whole scalars within `amount` of `by`, summing `other`.
    fn locate(&self, mut amount: usize, by: Measure, other: Measure) -> Place<'_> {
        let mut place = Place { rest: Signature(SmallVec::new()), passed: 0, is_exact: false };
        let (mut items, mut description) = (usize::MAX, self.description());
        while description.size() > 0 {
            let measures = &description.measures;
            let whole = amount / by(measures);
            amount %= by(measures);
            place.passed = place.passed.saturating_add(whole.saturating_mul(other(measures)));
            let mut frame = Frame { description, items: items - whole, next_stretch: 0 };
            if amount == 0
                || matches!(measures.unit, Some(Unit::Scalar(_)) if measures.elements == 1)
            {
                place.rest.0.push(frame);
                break;
            }
            loop {
                (items, description) = frame
                    .description
                    .stretch(frame.next_stretch)
                    .expect("the stretches add up to the whole");
                frame.next_stretch += 1;
                let Some(left) = amount.checked_sub(items * by(&description.measures)) else {
                    break;
                };
                amount = left;
                place.passed = place.passed.saturating_add(items * other(&description.measures));
            }
            place.rest.0.push(frame);
        }
        place.is_exact = amount == 0;
        place
    }

    /// The scalars in the first `bytes` packed bytes, or `None` if those end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        let place = self.locate(bytes, |measures| measures.size, |measures| measures.elements);
        place.is_exact.then_some(place.passed)
    }

    /// The packed bytes that the first `elements` scalars take.
    pub fn bytes_of_elements(&self, elements: usize) -> usize {
        self.locate(elements, |measures| measures.elements, |measures| measures.size).passed
    }

    /// The signature from the scalar that holds packed byte `from`. It is empty if the type is.
    pub fn signature(&self, from: usize) -> Signature<'_> {
        self.locate(from, |measures| measures.size, |_| 0).rest
    }
}

impl Iterator for Signature<'_> {
    type Item = (Primitive, usize);

    fn next(&mut self) -> Option<(Primitive, usize)> {
        loop {
            let frame = self.0.last_mut()?;
            let measures = &frame.description.measures;
            if frame.items == 0 {
                self.0.pop();
            } else if let (Some(Unit::Scalar(scalar)), 0) = (measures.unit, frame.next_stretch) {
                return Some((
                    scalar,
                    std::mem::take(&mut frame.items).saturating_mul(measures.elements),
                ));
            } else if let Some((items, description)) = frame.description.stretch(frame.next_stretch)
            {
                frame.next_stretch += 1;
                self.0.push(Frame { description, items, next_stretch: 0 });
            } else {
                frame.items -= 1;
                frame.next_stretch = 0;
            }
        }
    }
}
