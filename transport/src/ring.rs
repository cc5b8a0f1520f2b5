//! The ring that carries records from one rank to another.
//!
//! Each ordered pair of ranks has one ring and no other route, so messages
//! cannot overtake each other and need no sequence numbers.
//!
//! A record fills whole cache lines and never wraps. Its first word, the stamp,
//! is written last: whoever sees this lap's stamp sees the whole record. The line
//! after a record might still hold an old payload that looks like a stamp, so the
//! writer remembers such lines and clears one just before the reader gets to it.
//!
//! Cost: a record of one line moves one cache line. The writer reads the
//! reader's position only when the ring looks full.

use crate::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::{AtomicU32, AtomicU64, fence};

/// The most lines that a ring may have.
pub(crate) const MAX_LINES: usize = 256;

// A stamp holds, from its lowest bit up: the lap, the number of lines, the caller's label.
const LAP_MASK: u32 = 0b11;
const LINES_SHIFT: u32 = 2;
const LABEL_SHIFT: u32 = 10;
/// The line count of a record that only pads the ring to its end.
const PADDING: usize = 0;

/// One cache line. Word 0 is the stamp if a record starts here.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [AtomicU32; 16]);

/// What the reader tells the writer.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Control {
    /// How many lines, since the ring was made, the reader has finished with.
    released: AtomicU64,
    writer_waits: AtomicU32,
}

/// The shared memory of a ring. The number of lines is a power of two, at least 4.
#[derive(Clone, Copy)]
pub(crate) struct Ring<'a> {
    pub control: &'a Control,
    pub lines: &'a [Line],
}

impl<'a> Ring<'a> {
    #[inline]
    fn index(&self, position: u64) -> usize {
        position as usize & (self.lines.len() - 1)
    }

    #[inline]
    fn stamp(&self, position: u64) -> &'a AtomicU32 {
        &self.lines[self.index(position)].0[0]
    }

    /// 1 or 2, so that neither fresh memory nor the lap before matches.
    #[inline]
    fn lap(&self, position: u64) -> u32 {
        1 + u32::from(position & self.lines.len() as u64 != 0)
    }

    /// The longest record.
    #[inline]
    pub fn quarter(&self) -> usize {
        self.lines.len().div_ceil(4)
    }
}

/// The only writer of a ring.
pub(crate) struct Writer<'a> {
    ring: Ring<'a>,
    position: u64,
    released: u64,
    /// The lines whose first word is not a stamp of their latest lap.
    unstamped: [bool; MAX_LINES],
}

impl<'a> Writer<'a> {
    pub fn new(ring: Ring<'a>) -> Self {
        Self { ring, position: 0, released: 0, unstamped: [false; MAX_LINES] }
    }

    /// How many lines have been written since the ring was made.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether the reader has finished with everything before `position`.
    #[inline]
    pub fn is_released(&mut self, position: u64) -> bool {
        if self.released < position {
            // Pairs with the Release store in `Reader::release`.
            self.released = self.ring.control.released.load(Acquire);
        }
        self.released >= position
    }

    /// Makes the reader's next release report a waiting writer. Look for room once more after this.
    #[cold]
    pub fn ask_for_room(&self) {
        if self.ring.control.writer_waits.load(Relaxed) == 0 {
            self.ring.control.writer_waits.store(1, Relaxed);
        }
        // Pairs with the fence in `Reader::release`.
        fence(SeqCst);
    }

    /// The lines of the next record, if there is room. They are the caller's until it publishes them.
    #[inline(always)]
    pub fn reserve(&mut self, count: usize) -> Option<&'a [Line]> {
        let capacity = self.ring.lines.len();
        let to_end = capacity - self.ring.index(self.position);
        let padding = if count > to_end { to_end } else { 0 };
        if !self
            .is_released((self.position + (padding + count) as u64).saturating_sub(capacity as u64))
        {
            return None;
        }
        if padding > 0 {
            self.advance(padding, PADDING, 0);
        }
        Some(&self.ring.lines[self.ring.index(self.position)..][..count])
    }

    /// The line that lies `distance` beyond the next, if the reader has finished with it.
    #[inline(always)]
    pub fn free_line(&self, distance: u64) -> Option<&'a Line> {
        let position = self.position + distance;
        (position < self.released + self.ring.lines.len() as u64)
            .then(|| &self.ring.lines[self.ring.index(position)])
    }

    /// Hands the `count` reserved lines to the reader, with a label of up to 22 bits.
    #[inline(always)]
    pub fn publish(&mut self, count: usize, label: u32) {
        self.advance(count, count, label);
    }

    #[inline(always)]
    fn advance(&mut self, count: usize, stated_count: usize, label: u32) {
        let (start, end) = (self.position, self.position + count as u64);
        let first = self.ring.index(start);
        self.unstamped[first] = false;
        if count > 1 {
            self.unstamped[first + 1..first + count].fill(true);
        }
        // The line at `end` is free, or else it starts the oldest record and so is stamped.
        if self.unstamped[self.ring.index(end)] {
            self.ring.stamp(end).store(0, Relaxed);
        }
        let stamp =
            label << LABEL_SHIFT | (stated_count as u32) << LINES_SHIFT | self.ring.lap(start);
        // Pairs with the Acquire load in `Reader::peek`.
        self.ring.stamp(start).store(stamp, Release);
        self.position = end;
    }
}

/// The only reader of a ring.
pub(crate) struct Reader<'a> {
    ring: Ring<'a>,
    position: u64,
    released: u64,
}

impl<'a> Reader<'a> {
    pub fn new(ring: Ring<'a>) -> Self {
        Self { ring, position: 0, released: 0 }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The label and lines of the oldest record. They stay as they are until released.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<(u32, &'a [Line])> {
        loop {
            // Pairs with the Release store in `Writer::advance`.
            let stamp = self.ring.stamp(self.position).load(Acquire);
            if stamp & LAP_MASK != self.ring.lap(self.position) {
                return None;
            }
            let rest = &self.ring.lines[self.ring.index(self.position)..];
            match usize::from((stamp >> LINES_SHIFT) as u8) {
                PADDING => self.position += rest.len() as u64,
                count => return Some((stamp >> LABEL_SHIFT, &rest[..count])),
            }
        }
    }

    /// The line that lies `distance` beyond the next, whatever it holds.
    #[inline(always)]
    pub fn line(&self, distance: u64) -> &'a Line {
        &self.ring.lines[self.ring.index(self.position + distance)]
    }

    /// Tells, without this reader, when the next record may have come.
    #[inline]
    pub fn arrival(&self) -> impl Fn() -> bool + use<'a> {
        let (stamp, lap) = (self.ring.stamp(self.position), self.ring.lap(self.position));
        move || stamp.load(Relaxed) & LAP_MASK == lap
    }

    /// Steps past a record of `count` lines, and says whether the writer must be woken.
    ///
    /// Unless it is `urgent`, lines go back a quarter of the ring at a time: the other
    /// three quarters always hold the longest record and its padding.
    #[inline]
    pub fn consume(&mut self, count: usize, urgent: bool) -> bool {
        self.position += count as u64;
        (urgent || self.position - self.released >= self.ring.quarter() as u64) && self.release()
    }

    fn release(&mut self) -> bool {
        let control = self.ring.control;
        self.released = self.position;
        // Pairs with the Acquire load in `Writer::is_released`.
        control.released.store(self.position, Release);
        // Pairs with the fence in `Writer::ask_for_room`.
        fence(SeqCst);
        control.writer_waits.load(Relaxed) != 0 && control.writer_waits.swap(0, SeqCst) != 0
    }
}
