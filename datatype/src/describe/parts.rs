//! One view of every constructor, and a way to visit a whole graph of them.

use std::ptr;

use rustc_hash::FxHashMap;

use super::{Constructor, Datatype, Description, PREDEFINED};
use crate::error::Result;
use crate::{Primitive, TypeError, Unit};

/// `count` blocks, `stride` bytes apart from `offset` on, each of `len` items of `child`.
///
/// The offsets are wide so that working them out cannot overflow; measuring checks them.
pub(crate) struct Part<'a> {
    pub offset: i128,
    pub count: usize,
    pub stride: i128,
    pub len: usize,
    pub child: &'a Description,
}

impl<'a> Part<'a> {
    fn block(offset: i128, len: usize, child: &'a Description) -> Self {
        Part { offset, count: 1, stride: 0, len, child }
    }

    fn member(value: Primitive, index: Primitive, which: usize) -> Self {
        let (offset, member) = [(0, value), (index_offset(value, index), index)][which];
        Part::block(offset as i128, 1, &PREDEFINED[member as usize])
    }
}

/// Where C puts the second member of a pair.
pub(super) const fn index_offset(value: Primitive, index: Primitive) -> usize {
    value.size().next_multiple_of(index.alignment())
}

/// What [`Description::fold`] has worked out so far.
pub(crate) struct Folded<T>(FxHashMap<*const Description, T>);

impl<T> Folded<T> {
    pub fn of(&self, description: &Description) -> &T {
        &self.0[&ptr::from_ref(description)]
    }
}

impl Description {
    pub(crate) fn size(&self) -> usize {
        self.measures.size
    }

    pub(crate) fn extent(&self) -> isize {
        self.measures.extent
    }

    /// The offset of its data, if that is one run.
    pub(crate) fn sole_run(&self) -> Option<isize> {
        (self.measures.contiguous_items > 0).then_some(self.measures.data.start)
    }

    /// The part at `index` in type-map order. A scalar has none.
    pub(crate) fn part(&self, index: usize) -> Option<Part<'_>> {
        use Constructor::*;
        let scaled = |steps: isize, old: &Datatype| steps as i128 * old.extent() as i128;
        let whole = |old| (index == 0).then(|| Part::block(0, 1, Datatype::description(old)));
        let strided =
            |count, len, stride, old| whole(old).map(|part| Part { count, len, stride, ..part });
        let (offset, len, old) = match &self.constructor {
            Named(primitive) => {
                let Unit::Pair { value, index: second } = primitive.unit() else { return None };
                return (index < 2).then(|| Part::member(value, second, index));
            }
            ValueIndex { value, index: second } => {
                return (index < 2).then(|| Part::member(*value, *second, index));
            }
            Duplicate { old } | Resized { old, .. } => return whole(old),
            Contiguous { count, old } => return strided(1, *count, 0, old),
            Vector { count, len, stride, old } => {
                return strided(*count, *len, scaled(*stride, old), old);
            }
            Hvector { count, len, stride, old } => {
                return strided(*count, *len, *stride as i128, old);
            }
            Indexed { lens, displacements, old } => {
                (scaled(*displacements.get(index)?, old), lens[index], old)
            }
            Hindexed { lens, displacements, old } => {
                (*displacements.get(index)? as i128, lens[index], old)
            }
            IndexedBlock { len, displacements, old } => {
                (scaled(*displacements.get(index)?, old), *len, old)
            }
            HindexedBlock { len, displacements, old } => {
                (*displacements.get(index)? as i128, *len, old)
            }
            Struct { lens, displacements, types } => {
                (*displacements.get(index)? as i128, lens[index], &types[index])
            }
            Subarray { .. }
            | Darray { .. }
            | F90Integer { .. }
            | F90Real { .. }
            | F90Complex { .. } => {
                return whole(self.expansion.as_ref()?);
            }
        };
        Some(Part::block(offset, len, old.description()))
    }

    /// The parts that are there at least once.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        (0..).map_while(|index| self.part(index)).filter(|part| part.count > 0 && part.len > 0)
    }

    /// Calls `visit` once for each distinct description, after those that `children` lists for it.
    pub(crate) fn fold<'a, T, E>(
        &'a self,
        children: impl Fn(&'a Description, &mut Vec<&'a Description>),
        mut visit: impl FnMut(&'a Description, &Folded<T>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut done = Folded(FxHashMap::default());
        let mut stack = vec![(self, false)];
        let mut listed = Vec::new();
        loop {
            let (next, is_ready) = stack.pop().expect("the root is popped last, and returns");
            if done.0.contains_key(&ptr::from_ref(next)) {
                continue;
            }
            if !is_ready {
                stack.push((next, true));
                children(next, &mut listed);
                stack.extend(listed.drain(..).map(|child| (child, false)));
                continue;
            }
            let value = visit(next, &done)?;
            if stack.is_empty() {
                return Ok(value);
            }
            done.0.insert(next, value);
        }
    }

    /// The types that its parts are made of.
    pub(crate) fn part_types<'a>(&'a self, into: &mut Vec<&'a Description>) {
        for part in self.parts() {
            if !into.last().is_some_and(|last| ptr::eq(*last, part.child)) {
                into.push(part.child);
            }
        }
    }
}

impl Datatype {
    /// This type, built from `new` wherever it is built from `old`.
    pub fn replacing(&self, old: &Datatype, new: &Datatype) -> Result<Datatype> {
        let is_old = |description: &Description| ptr::eq(description, old.description());
        self.description().fold(
            |description, into| {
                let children = description.constructor.children().iter();
                into.extend(children.map(Datatype::description).filter(|_| !is_old(description)));
            },
            |description, done: &Folded<Datatype>| {
                if is_old(description) {
                    return Ok(new.clone());
                }
                let mut constructor = description.constructor.clone();
                for child in constructor.children_mut() {
                    *child = done.of(child.description()).clone();
                }
                Datatype::build(constructor)
            },
        )
    }

    /// This type as it lies in a file whose scalars have the sizes that `size_of` gives, in bytes
    /// with no alignment. Displacements counted in items scale; those in bytes stay (section 14.5.1).
    pub fn in_representation<E: From<TypeError>>(
        &self,
        mut size_of: impl FnMut(Primitive) -> Result<usize, E>,
    ) -> Result<Datatype, E> {
        self.description().fold(
            |description, into| {
                into.extend(description.constructor.children().iter().map(Datatype::description));
            },
            |description, done: &Folded<Datatype>| {
                let mut constructor = description.constructor.clone();
                let size = match (constructor.children_mut(), description.measures.unit) {
                    ([], Some(Unit::Scalar(scalar))) => size_of(scalar)?,
                    ([], Some(Unit::Pair { value, index })) => {
                        size_of(value)?.saturating_add(size_of(index)?)
                    }
                    (children, _) => {
                        for child in children {
                            *child = done.of(child.description()).clone();
                        }
                        return Ok(Datatype::build(constructor)?);
                    }
                };
                Ok(Datatype::of(Primitive::Byte).contiguous(size)?)
            },
        )
    }
}
