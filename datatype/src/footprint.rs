//! The exact bytes that an operation touches, and whether two operations share any.
//!
//! Spans settle most questions. The rest take a walk along both layouts, whose verdict is
//! remembered, since a program asks the same in each of its steps.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use crate::{Buffer, Layout};

const MOST_REMEMBERED: usize = 1 << 20;

/// Bytes of memory, of a window or of a file.
#[derive(Clone)]
pub struct Footprint {
    span: Range<isize>,
    /// `None` if it is all of the span.
    pieces: Option<Pieces>,
}

#[derive(Clone)]
struct Pieces {
    base: isize,
    layout: Layout,
    packed: Range<usize>,
    digest: u64,
}

impl Footprint {
    /// The `packed` bytes of items with `layout`, the first of which lies at `base`.
    pub fn new(base: isize, layout: &Layout, packed: Range<usize>) -> Footprint {
        if packed.is_empty() {
            return Footprint { span: 0..0, pieces: None };
        }
        let span = if layout.is_monotonic() {
            layout.offset_of(packed.start)..layout.offset_of(packed.end - 1) + 1
        } else {
            let [first, last] = [packed.start, packed.end - 1]
                .map(|position| (position / layout.size()) as isize * layout.extent());
            let data = layout.true_bounds();
            first.min(last) + data.start..first.max(last) + data.end
        };
        let is_one_run = layout.is_monotonic() && span.len() == packed.len();
        let pieces = (!is_one_run).then(|| {
            let digest = digest((&layout.to_bytes()[..], (packed.start, packed.end)));
            Pieces { base, layout: layout.clone(), packed, digest }
        });
        Footprint { span: base.wrapping_add(span.start)..base.wrapping_add(span.end), pieces }
    }

    /// One run.
    pub fn of_span(span: Range<isize>) -> Footprint {
        Footprint { span, pieces: None }
    }

    /// From its lowest byte to its highest.
    pub fn span(&self) -> Range<isize> {
        self.span.clone()
    }

    /// How many bytes of data it has.
    pub fn bytes(&self) -> usize {
        self.pieces.as_ref().map_or(self.span.len(), |it| it.packed.len())
    }

    /// Fills `into` with its data from byte `from` on, where its offsets count from `base`.
    ///
    /// # Safety
    /// It has that much, and all of it is readable.
    pub unsafe fn pack(&self, base: usize, from: usize, into: &mut [u8]) {
        let (to, len) = (into.as_mut_ptr().expose_provenance(), into.len());
        // SAFETY: the caller's promise.
        unsafe {
            match &self.pieces {
                None => crate::move_run(to, base.wrapping_add_signed(self.span.start) + from, len),
                Some(it) => crate::copy::pack(
                    to,
                    base.wrapping_add_signed(it.base),
                    &mut it.layout.cursor_at(it.packed.start + from),
                    len,
                ),
            }
        }
    }

    /// Whether both are the same one run.
    pub fn is_same_run(&self, other: &Footprint) -> bool {
        self.pieces.is_none() && other.pieces.is_none() && self.span == other.span
    }

    /// The lowest run of bytes that it has twice.
    pub fn repeated(&self) -> Option<Range<isize>> {
        let pieces = self
            .pieces
            .as_ref()
            .filter(|it| !it.layout.is_monotonic() && !is_known_disjoint(it.digest))?;
        let mut runs = self.runs();
        let mut last = runs.next()?;
        runs.find_map(|run| intersection(&std::mem::replace(&mut last, run.clone()), &run))
            .or_else(|| note_disjoint(pieces.digest))
    }

    /// All of a buffer.
    pub fn of(buffer: &Buffer) -> Footprint {
        Footprint::new(buffer.origin() as isize, buffer.datatype().layout(), 0..buffer.len())
    }

    /// The lowest run of bytes that both have.
    pub fn overlap(&self, other: &Footprint) -> Option<Range<isize>> {
        let common = intersection(&self.span, &other.span)?;
        if self.pieces.is_none() && other.pieces.is_none() {
            return Some(common);
        }
        let shape = |it: &Footprint| (it.span.len(), it.pieces.as_ref().map_or(0, |it| it.digest));
        let question = digest(((shape(self), shape(other)), self.span.start - other.span.start));
        if is_known_disjoint(question) {
            return None;
        }
        let (mut ours, mut theirs) = (self.runs().peekable(), other.runs().peekable());
        while let (Some(our), Some(their)) = (ours.peek(), theirs.peek()) {
            if let Some(common) = intersection(our, their) {
                return Some(common);
            }
            if our.end <= their.end {
                ours.next()
            } else {
                theirs.next()
            };
        }
        note_disjoint(question)
    }

    /// In the order of the data.
    pub fn packed_runs(&self) -> Box<dyn Iterator<Item = Range<isize>> + '_> {
        let Some(Pieces { base, layout, packed, .. }) = &self.pieces else {
            return Box::new(std::iter::once(self.span.clone()));
        };
        Box::new(layout.runs(packed.clone()).map(|(offset, len)| {
            let start = base.wrapping_add(offset);
            start..start + len as isize
        }))
    }

    /// In ascending order.
    fn runs(&self) -> Box<dyn Iterator<Item = Range<isize>> + '_> {
        if self.pieces.as_ref().is_none_or(|it| it.layout.is_monotonic()) {
            return self.packed_runs();
        }
        let mut runs: Vec<_> = self.packed_runs().collect();
        runs.sort_unstable_by_key(|run| run.start);
        Box::new(runs.into_iter())
    }

    /// Appends it and a `label`, for another rank to [`read`](Self::read).
    pub fn write(&self, label: &str, out: &mut Vec<u8>) {
        let (place, layout) = match &self.pieces {
            None => ([0, self.span.start as usize, self.span.end as usize], Vec::new()),
            Some(it) => ([it.base as usize, it.packed.start, it.packed.end], it.layout.to_bytes()),
        };
        out.extend(
            place.into_iter().chain([layout.len(), label.len()]).flat_map(usize::to_le_bytes),
        );
        out.extend(layout);
        out.extend(label.as_bytes());
    }

    /// Takes one footprint and its label off the front of `bytes`.
    pub fn read<'a>(bytes: &mut &'a [u8]) -> Option<(Footprint, &'a str)> {
        let mut word = || Some(usize::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
        let [base, start, end, layout, label] = [word()?, word()?, word()?, word()?, word()?];
        let footprint = match bytes.split_off(..layout)? {
            [] => Footprint { span: start as isize..end as isize, pieces: None },
            layout => Footprint::new(base as isize, &Layout::from_bytes(layout).ok()?, start..end),
        };
        Some((footprint, str::from_utf8(bytes.split_off(..label)?).ok()?))
    }
}

static DISJOINT: LazyLock<Mutex<FxHashSet<u64>>> = LazyLock::new(Mutex::default);

fn is_known_disjoint(question: u64) -> bool {
    DISJOINT.lock().unwrap_or_else(PoisonError::into_inner).contains(&question)
}

/// Remembers that verdict, and gives it.
fn note_disjoint(question: u64) -> Option<Range<isize>> {
    let mut disjoint = DISJOINT.lock().unwrap_or_else(PoisonError::into_inner);
    if disjoint.len() == MOST_REMEMBERED {
        disjoint.clear();
    }
    disjoint.insert(question);
    None
}

/// Holds only within this process.
fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn intersection(one: &Range<isize>, other: &Range<isize>) -> Option<Range<isize>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|common| !common.is_empty())
}

/// Tells an entry of [`Footprints`] from the others.
pub type FootprintKey = (isize, u64);

/// Footprints, each with an owner, among which a search passes only those that lie near.
pub struct Footprints<T> {
    by_start: BTreeMap<FootprintKey, (Footprint, T)>,
    longest: usize,
    inserted: u64,
}

impl<T> Footprints<T> {
    /// None.
    pub const fn new() -> Self {
        Footprints { by_start: BTreeMap::new(), longest: 0, inserted: 0 }
    }

    /// Adds one.
    pub fn insert(&mut self, footprint: Footprint, owner: T) -> FootprintKey {
        self.longest =
            footprint.span.len().max(if self.by_start.is_empty() { 0 } else { self.longest });
        self.inserted += 1;
        let key = (footprint.span.start, self.inserted);
        self.by_start.insert(key, (footprint, owner));
        key
    }

    /// Takes one out.
    pub fn remove(&mut self, key: FootprintKey) {
        self.by_start.remove(&key);
    }

    /// The owner of one that overlaps `footprint`, and bytes that both have.
    pub fn find(&self, footprint: &Footprint) -> Option<(&T, Range<isize>)> {
        self.find_where(footprint, |_, _| true)
    }

    /// The same among those that are `wanted`.
    pub fn find_where(
        &self,
        footprint: &Footprint,
        wanted: impl Fn(&Footprint, &T) -> bool,
    ) -> Option<(&T, Range<isize>)> {
        let Range { start, end } = footprint.span;
        let near = self.by_start.range((start.saturating_sub_unsigned(self.longest), 0)..(end, 0));
        near.rev()
            .filter(|(_, (other, owner))| wanted(other, owner))
            .find_map(|(_, (other, owner))| Some((owner, footprint.overlap(other)?)))
    }

    /// All of them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Footprint, T)> {
        self.by_start.values()
    }
}

impl<T> Default for Footprints<T> {
    fn default() -> Self {
        Self::new()
    }
}
