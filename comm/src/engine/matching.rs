//! The queues of posted receives and of unexpected messages (section 3.5).
//!
//! Nearly always the match is among the oldest few entries, so a queue is a plain
//! list. Entries that a search had to pass in bulk move to an index by envelope and
//! are never passed again: a match costs a constant, or at worst a logarithm.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::wire::Envelope;

/// How many entries a search may pass before they are indexed.
const SCAN_LIMIT: usize = 32;

/// Receives, whose envelopes may hold wildcards, searched by a message's envelope.
pub type Posted<T> = Queue<T, true>;
/// Messages, searched by a receive's envelope.
pub type Unexpected<T> = Queue<T, false>;

/// Entries in the order in which they came.
pub struct Queue<T, const HOLDS_PATTERNS: bool> {
    /// All younger than the indexed ones.
    listed: VecDeque<(Envelope, T)>,
    indexed: FxHashMap<u64, (Envelope, T)>,
    index: BTreeSet<(Envelope, u64)>,
    next_number: u64,
}

enum Place {
    Listed(usize),
    Indexed(u64),
}

impl<T, const HOLDS_PATTERNS: bool> Queue<T, HOLDS_PATTERNS> {
    pub fn new() -> Self {
        Self {
            listed: VecDeque::new(),
            indexed: FxHashMap::default(),
            index: BTreeSet::new(),
            next_number: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.indexed.is_empty()
    }

    #[inline]
    pub fn push(&mut self, envelope: Envelope, entry: T) {
        self.listed.push_back((envelope, entry));
    }

    /// All entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.listed.iter().chain(self.indexed.values()).map(|(_, entry)| entry)
    }

    /// The oldest entry that matches.
    pub fn peek(&mut self, key: Envelope) -> Option<&T> {
        Some(match self.find(key, |_| true)? {
            Place::Listed(position) => &self.listed[position].1,
            Place::Indexed(number) => &self.indexed[&number].1,
        })
    }

    /// Removes the oldest entry that matches.
    #[inline(always)]
    pub fn take(&mut self, key: Envelope) -> Option<T> {
        if self.indexed.is_empty() && Self::matches(self.listed.front()?.0, key) {
            return self.listed.pop_front().map(|(_, entry)| entry);
        }
        self.take_if(key, |_| true)
    }

    /// Removes the oldest entry that matches and is `wanted`.
    pub fn take_if(&mut self, key: Envelope, wanted: impl Fn(&T) -> bool) -> Option<T> {
        match self.find(key, wanted)? {
            Place::Listed(position) => self.listed.remove(position).map(|(_, entry)| entry),
            Place::Indexed(number) => {
                let (envelope, entry) = self.indexed.remove(&number)?;
                for filed in Self::spellings(envelope, !HOLDS_PATTERNS) {
                    self.index.remove(&(filed, number));
                }
                Some(entry)
            }
        }
    }

    fn find(&mut self, key: Envelope, wanted: impl Fn(&T) -> bool) -> Option<Place> {
        if !self.indexed.is_empty() {
            let oldest_under = |filed| {
                let mut numbers =
                    self.index.range((filed, 0)..=(filed, u64::MAX)).map(|&(_, number)| number);
                numbers.find(|number| wanted(&self.indexed[number].1))
            };
            if let Some(number) =
                Self::spellings(key, HOLDS_PATTERNS).filter_map(oldest_under).min()
            {
                return Some(Place::Indexed(number));
            }
        }
        let found = self
            .listed
            .iter()
            .position(|(envelope, entry)| Self::matches(*envelope, key) && wanted(entry));
        let passed = found.unwrap_or(self.listed.len());
        if passed <= SCAN_LIMIT {
            return found.map(Place::Listed);
        }
        for (envelope, entry) in self.listed.drain(..passed) {
            self.next_number += 1;
            self.index.extend(
                Self::spellings(envelope, !HOLDS_PATTERNS).map(|filed| (filed, self.next_number)),
            );
            self.indexed.insert(self.next_number, (envelope, entry));
        }
        found.map(|_| Place::Listed(0))
    }

    #[inline]
    fn matches(entry: Envelope, key: Envelope) -> bool {
        if HOLDS_PATTERNS { entry.accepts(key) } else { key.accepts(entry) }
    }

    /// The index is by pattern: a message stands for the four that take it, a receive for its own.
    fn spellings(envelope: Envelope, is_message: bool) -> impl Iterator<Item = Envelope> {
        envelope.patterns().into_iter().take(if is_message { 4 } else { 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;

    fn random_envelope(random: &mut fastrand::Rng, wildcards: bool) -> Envelope {
        let mut field =
            |values| (!wildcards || random.u8(..8) != 0).then(|| random.usize(..values));
        let (source, tag) = (field(5), field(40));
        Envelope::new(Context(random.u64(..2)), source, tag.map(|tag| tag as i32))
    }

    fn agrees_with_a_plain_list<const HOLDS_PATTERNS: bool>() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut queue, mut model) =
            (Queue::<u32, HOLDS_PATTERNS>::new(), Vec::<(Envelope, u32)>::new());
        let mut most_indexed = 0;
        for step in 0..40_000 {
            let filling = step / 500 % 3 == 0;
            if random.u8(..10) < if filling { 9 } else { 1 } {
                let envelope = random_envelope(&mut random, HOLDS_PATTERNS);
                queue.push(envelope, step);
                model.push((envelope, step));
                continue;
            }
            let key = random_envelope(&mut random, !HOLDS_PATTERNS);
            let first = model.iter().position(|&(entry, _)| {
                if HOLDS_PATTERNS { entry.accepts(key) } else { key.accepts(entry) }
            });
            let expected = first.map(|position| model.remove(position).1);
            assert_eq!(queue.peek(key).copied(), expected);
            assert_eq!(queue.take(key), expected);
            assert_eq!(queue.is_empty(), model.is_empty());
            most_indexed = most_indexed.max(queue.indexed.len());
        }
        assert!(most_indexed > SCAN_LIMIT);
        assert_eq!(queue.index.len(), queue.indexed.len() * if HOLDS_PATTERNS { 1 } else { 4 });
    }

    #[test]
    fn the_oldest_accepting_receive_wins() {
        agrees_with_a_plain_list::<true>();
    }

    #[test]
    fn the_oldest_acceptable_message_wins() {
        agrees_with_a_plain_list::<false>();
    }
}
