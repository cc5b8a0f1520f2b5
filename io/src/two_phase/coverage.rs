//! Which bytes of a block some rank accesses: one bit for each.
//!
//! A count of bytes would be fooled by ranks that overlap, and a list of pieces would need
//! sorting. Cost: a word for every 64 bytes that a batch spans, however small its pieces are.

use std::ops::Range;

use transom_comm::Result;

/// Pieces at most this far apart are marked as a repeating pattern of words.
const PATTERN_STRIDE: usize = 256;
/// The pattern is repeated to about this many words, so that copying it is a vector loop.
const PATTERN_WORDS: usize = 64;

pub(super) struct Coverage {
    words: Vec<u64>,
}

impl Coverage {
    /// For a block of `len` bytes, with nothing marked.
    pub fn new(len: usize) -> Result<Coverage> {
        Ok(Coverage { words: crate::memory::zeroes(len.div_ceil(64))? })
    }

    /// Marks `count` pieces of `len` bytes, `stride` apart, from `offset` on.
    pub fn mark(&mut self, offset: usize, len: usize, stride: usize, count: usize) {
        let piece = |index: usize| offset + index * stride..offset + index * stride + len;
        if count == 1 || stride <= len {
            return fill(&mut self.words, offset..piece(count - 1).end);
        }
        if stride > PATTERN_STRIDE || count * stride < 4 * 64 * stride.max(PATTERN_WORDS) {
            return (0..count).for_each(|index| fill(&mut self.words, piece(index)));
        }
        // Whole words between the first and the last piece repeat after `period` words.
        let inner = offset.div_ceil(64)..piece(count - 1).end / 64;
        let period = stride >> stride.trailing_zeros().min(6);
        let mut pattern = vec![0; period];
        let first = inner.start * 64..(inner.start + period) * 64;
        for bytes in (0..count).map(piece).take_while(|bytes| bytes.start < first.end) {
            let clip = |at: usize| at.clamp(first.start, first.end) - first.start;
            fill(&mut pattern, clip(bytes.start)..clip(bytes.end));
            fill(&mut self.words, bytes);
        }
        while pattern.len() < PATTERN_WORDS {
            pattern.extend_from_within(..);
        }
        for words in self.words[inner.clone()].chunks_mut(pattern.len()) {
            words.iter_mut().zip(&pattern).for_each(|(word, pattern)| *word |= pattern);
        }
        let last = (0..count).rev().map(piece).take_while(|bytes| bytes.end > inner.end * 64);
        last.for_each(|bytes| fill(&mut self.words, bytes));
    }

    /// The longest runs of marked bytes, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let start = self.find(at, 0)?;
            at = self.find(start, u64::MAX).unwrap_or(self.words.len() * 64);
            Some(start..at)
        })
    }

    /// The first bit from `from` on that differs from those of `skipped`.
    fn find(&self, from: usize, skipped: u64) -> Option<usize> {
        let first = (self.words.get(from / 64)? ^ skipped) >> (from % 64);
        if first != 0 {
            return Some(from + first.trailing_zeros() as usize);
        }
        let next = from / 64 + 1;
        let differs = |words: &[u64]| words.iter().fold(0, |all, word| all | (word ^ skipped)) != 0;
        let block = next + 16 * self.words[next..].chunks(16).position(differs)?;
        let index = block + self.words[block..].iter().position(|&word| word != skipped)?;
        Some(index * 64 + (self.words[index] ^ skipped).trailing_zeros() as usize)
    }
}

fn fill(words: &mut [u64], bits: Range<usize>) {
    if bits.is_empty() {
        return;
    }
    let (first, last) = (bits.start / 64, (bits.end - 1) / 64);
    let (head, tail) = (u64::MAX << (bits.start % 64), u64::MAX >> (63 - (bits.end - 1) % 64));
    if first == last {
        words[first] |= head & tail;
    } else {
        words[first] |= head;
        words[first + 1..last].fill(u64::MAX);
        words[last] |= tail;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_flag_for_each_byte() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..400 {
            let size = random.usize(400..150_000);
            let mut model = vec![false; size];
            let mut coverage = Coverage::new(size).unwrap();
            for _ in 0..random.usize(0..4) {
                let longest = [9, 70, 300][random.usize(..3)];
                let stride = random.usize(1..longest);
                let (offset, len) = (random.usize(..90), random.usize(1..=stride + 1));
                let count = random.usize(1..=(size - offset - len) / stride + 1);
                coverage.mark(offset, len, stride, count);
                (0..count).for_each(|index| model[offset + index * stride..][..len].fill(true));
            }
            let (mut at, mut expected) = (0, Vec::new());
            for run in model.chunk_by(|left, right| left == right) {
                expected.extend(run[0].then_some(at..at + run.len()));
                at += run.len();
            }
            assert_eq!(coverage.runs().collect::<Vec<_>>(), expected);
        }
    }
}
