//! The copy loops, specialised by the width of a run and blind to what the bytes mean.
//!
//! They move bytes without looking at them, and as [`crate::racy`] does, so uninitialised data is
//! fine and a racing thread or process can only tear values.
//! They touch no byte outside the runs.

use std::cmp::Reverse;
use std::iter::once;
use std::mem::MaybeUninit;

use crate::long_moves::move_long;
use crate::racy::{At, Vector, load_with, opaque, store_with};

/// Where a series of runs starts, and how far apart they are.
#[derive(Clone, Copy)]
pub struct Strided {
    /// The start of the first run.
    pub address: usize,
    /// The bytes from the start of one run to the start of the next.
    pub stride: isize,
}

impl Strided {
    /// The same series without its first `runs`.
    #[inline(always)]
    pub fn skip(self, runs: usize) -> Strided {
        self.shift((runs as isize).wrapping_mul(self.stride))
    }

    #[inline(always)]
    pub(crate) fn shift(self, bytes: isize) -> Strided {
        Strided { address: self.address.wrapping_add_signed(bytes), ..self }
    }
}

/// # Safety
/// `WIDTH` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn move_at<const WIDTH: usize>(to: At, from: At) {
    // SAFETY: the caller's promise; the type has no invalid values.
    unsafe { store_with::<_, Vector>(to, load_with::<MaybeUninit<[u8; WIDTH]>, Vector>(from)) }
}

/// Moves a run whose length is known.
///
/// # Safety
/// `WIDTH` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
pub unsafe fn move_word<const WIDTH: usize>(to: usize, from: usize) {
    // SAFETY: the caller's promise.
    unsafe { move_at::<WIDTH>(At::Address(to), At::Address(from)) }
}

/// Moves `WIDTH..=2 * WIDTH` bytes as two words that may overlap.
///
/// # Safety
/// `len` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn move_ends<const WIDTH: usize>(to: usize, from: usize, len: usize) {
    let last = (len - WIDTH) as isize;
    // SAFETY: both words lie within `len`.
    unsafe {
        move_word::<WIDTH>(to, from);
        move_at::<WIDTH>(At::Sum(to, last), At::Sum(from, last));
    }
}

/// Moves one run, a short one without a call.
///
/// # Safety
/// `len` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
pub unsafe fn move_run(to: usize, from: usize, len: usize) {
    // SAFETY: each arm stays within `len`.
    unsafe {
        if (8..=16).contains(&len) {
            move_ends::<8>(to, from, len);
        } else if len > 32 {
            move_long(to, from, len);
        } else if len > 16 {
            move_ends::<16>(to, from, len);
        } else if len >= 4 {
            move_ends::<4>(to, from, len);
        } else if len >= 2 {
            move_ends::<2>(to, from, len);
        } else if len == 1 {
            move_word::<1>(to, from);
        }
    }
}

/// Fewer rows than this do not repay working out their words.
const FEW_ROWS: usize = 8;
/// A row of more words than this goes run by run.
const MAX_WORDS: usize = 16;
/// Words that one loop moves: their offsets still fit in registers.
const GROUP: usize = 4;
/// Rows that need several loops go through them this many at a time, so as to stay in the cache.
const TILE_ROWS: usize = 64;

/// A run within a row: its offsets in the destination and the source, and its length.
#[derive(Clone, Copy, Default)]
pub(crate) struct Move {
    pub to: isize,
    pub from: isize,
    pub len: usize,
}

/// Moves `rows` rows, each made of `runs`, at each (destination, source) of `starts`.
///
/// # Safety
/// In each row, each run must be readable in the source and writable in the destination.
#[inline(always)]
pub(crate) unsafe fn move_rows(
    starts: impl ExactSizeIterator<Item = (Strided, Strided)>,
    rows: usize,
    runs: impl Iterator<Item = Move> + Clone,
) {
    let mut words =
        Words { groups: Default::default(), loops: [word_loop::<0, 0, 0, 0>; _], used: 0 };
    if rows * starts.len() >= FEW_ROWS && words.cover(runs.clone()).is_some() {
        // SAFETY: the words lie within the runs.
        return starts.for_each(|(to, from)| unsafe { words.move_rows(to, from, rows) });
    }
    for (mut to, mut from) in starts {
        for _ in 0..rows {
            for run in runs.clone() {
                // SAFETY: the caller's promise.
                unsafe {
                    move_run(to.shift(run.to).address, from.shift(run.from).address, run.len)
                };
            }
            (to, from) = (to.skip(1), from.skip(1));
        }
    }
}

/// Moves `count` runs of `len` bytes.
///
/// # Safety
/// Each run of `from` must be readable and each run of `to` writable.
pub unsafe fn move_strided(to: Strided, from: Strided, len: usize, count: usize) {
    let word = &[Move::default(); GROUP];
    // SAFETY: each arm stays within the `len` bytes of each run.
    unsafe {
        match len {
            _ if count == 1 => move_run(to.address, from.address, len),
            4 => word_loop::<4, 0, 0, 0>(to, from, count, word),
            8 => word_loop::<8, 0, 0, 0>(to, from, count, word),
            16 => word_loop::<16, 0, 0, 0>(to, from, count, word),
            32 => word_loop::<32, 0, 0, 0>(to, from, count, word),
            _ => move_rows(once((to, from)), count, once(Move { to: 0, from: 0, len })),
        }
    }
}

/// A row as the moves of 1, 2, 4, 8 or 16 bytes that a C compiler would make of it.
struct Words {
    /// Words not in use have no length.
    groups: [[Move; GROUP]; MAX_WORDS / GROUP],
    loops: [WordLoop; MAX_WORDS / GROUP],
    /// Groups in use.
    used: usize,
}

impl Words {
    /// Fails if the row is too long.
    #[inline]
    fn cover(&mut self, runs: impl Iterator<Item = Move>) -> Option<()> {
        let mut count = 0;
        for run in runs {
            if run.len > GROUP * 16 {
                return None;
            }
            let (widest, mut done) = (1 << run.len.min(16).checked_ilog2()?, 0);
            while done < run.len {
                // The last word may reach back into the one before.
                let len = (run.len - done).next_power_of_two().min(widest);
                let at = done.min(run.len - len) as isize;
                *self.groups.as_flattened_mut().get_mut(count)? =
                    Move { to: run.to + at, from: run.from + at, len };
                count += 1;
                done += len;
            }
        }
        self.used = count.div_ceil(GROUP);
        for (group, chosen) in self.groups[..self.used].iter_mut().zip(&mut self.loops) {
            group.sort_by_key(|word| Reverse(word.len));
            *chosen = choose_loop(group.map(|word| word.len));
        }
        Some(())
    }

    /// # Safety
    /// As for [`move_rows`].
    #[inline]
    unsafe fn move_rows(&self, mut to: Strided, mut from: Strided, mut rows: usize) {
        while rows > 0 {
            let tile = if self.used > 1 { TILE_ROWS.min(rows) } else { rows };
            for (group, chosen) in self.groups[..self.used].iter().zip(&self.loops) {
                // SAFETY: the loop was chosen for the widths of these words.
                unsafe { chosen(to, from, tile, group) };
            }
            (to, from, rows) = (to.skip(tile), from.skip(tile), rows - tile);
        }
    }
}

type WordLoop = unsafe fn(Strided, Strided, usize, &[Move; GROUP]);

/// # Safety
/// In each row, each word must be valid for the width given for it.
unsafe fn word_loop<const A: usize, const B: usize, const C: usize, const D: usize>(
    mut to: Strided,
    mut from: Strided,
    rows: usize,
    &[a, b, c, d]: &[Move; GROUP],
) {
    let mut next_row = || {
        // SAFETY: the caller's promise; a word of no width touches nothing.
        unsafe {
            move_at::<A>(At::Sum(to.address, a.to), At::Sum(from.address, a.from));
            move_at::<B>(At::Sum(to.address, b.to), At::Sum(from.address, b.from));
            move_at::<C>(At::Sum(to.address, c.to), At::Sum(from.address, c.from));
            move_at::<D>(At::Sum(to.address, d.to), At::Sum(from.address, d.from));
        }
        // The optimiser would otherwise step a pointer for every word.
        (to.address, from.address) = (opaque(to.skip(1).address), opaque(from.skip(1).address));
    };
    let unroll = if B == 0 { 4 } else { 2 };
    (0..rows / unroll).for_each(|_| (0..unroll).for_each(|_| next_row()));
    (0..rows % unroll).for_each(|_| next_row());
}

/// The loop for words of these widths, which must not grow. There are 126 such loops.
fn choose_loop(widths: [usize; GROUP]) -> WordLoop {
    macro_rules! choose {
        ([$($known:literal)*] [] $_:tt) => { word_loop::<$($known),*> };
        ([$($known:literal)*] [$index:literal $($later:literal)*] [$last:literal]) => {
            choose!([$($known)* $last] [$($later)*] [$last])
        };
        ([$($known:literal)*] [$index:literal $($later:literal)*] [$width:literal $($narrower:literal)+]) => {
            if widths[$index] == $width {
                choose!([$($known)* $width] [$($later)*] [$width $($narrower)+])
            } else {
                choose!([$($known)*] [$index $($later)*] [$($narrower)+])
            }
        };
    }
    choose!([] [0 1 2 3] [16 8 4 2 1 0])
}
