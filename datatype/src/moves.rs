//! The copy loops, specialised by the width of a run and blind to what the bytes mean.
//!
//! They move bytes through raw pointers without looking at them or reading any twice for a
//! decision, so uninitialised data is fine and a racing process can only tear values.
//! They touch no byte outside the runs.

use std::mem::MaybeUninit;
use std::ptr;

/// Where a series of runs starts, and how far apart they are.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub address: usize,
    pub stride: isize,
}

impl Strided {
    #[inline(always)]
    pub fn skip(self, runs: usize) -> Strided {
        self.shift((runs as isize).wrapping_mul(self.stride))
    }

    #[inline(always)]
    pub fn shift(self, bytes: isize) -> Strided {
        Strided { address: self.address.wrapping_add_signed(bytes), ..self }
    }
}

/// # Safety
/// `WIDTH` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn move_word<const WIDTH: usize>(to: usize, from: usize) {
    let from = ptr::with_exposed_provenance::<MaybeUninit<[u8; WIDTH]>>(from);
    // SAFETY: the caller's promise; the type has no alignment and no invalid values.
    unsafe { ptr::with_exposed_provenance_mut::<MaybeUninit<_>>(to).write(from.read()) }
}

/// Moves `WIDTH..=2 * WIDTH` bytes as two words that may overlap.
///
/// # Safety
/// `len` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn move_ends<const WIDTH: usize>(to: usize, from: usize, len: usize) {
    // SAFETY: both words lie within `len`.
    unsafe {
        move_word::<WIDTH>(to, from);
        move_word::<WIDTH>(to + (len - WIDTH), from + (len - WIDTH));
    }
}

/// Moves one run, a short one without a call.
///
/// # Safety
/// `len` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
pub(crate) unsafe fn move_run(to: usize, from: usize, len: usize) {
    // SAFETY: each arm stays within `len`.
    unsafe {
        if len > 32 {
            ptr::copy(
                ptr::with_exposed_provenance::<u8>(from),
                ptr::with_exposed_provenance_mut(to),
                len,
            );
        } else if len > 16 {
            move_ends::<16>(to, from, len);
        } else if len >= 8 {
            move_ends::<8>(to, from, len);
        } else if len >= 4 {
            move_ends::<4>(to, from, len);
        } else if len >= 2 {
            move_ends::<2>(to, from, len);
        } else if len == 1 {
            move_word::<1>(to, from);
        }
    }
}

#[inline(always)]
fn each_run(mut to: Strided, mut from: Strided, count: usize, one: impl Fn(usize, usize)) {
    for _ in 0..count {
        one(to.address, from.address);
        (to, from) = (to.skip(1), from.skip(1));
    }
}

/// Moves `count` runs of `len` bytes.
///
/// # Safety
/// Each run of `from` must be readable and each run of `to` writable.
pub(crate) unsafe fn move_strided(to: Strided, from: Strided, len: usize, count: usize) {
    // SAFETY: each arm stays within the `len` bytes of each run.
    unsafe {
        match len {
            1 => each_run(to, from, count, |to, from| move_word::<1>(to, from)),
            2 => each_run(to, from, count, |to, from| move_word::<2>(to, from)),
            4 => each_run(to, from, count, |to, from| move_word::<4>(to, from)),
            8 => each_run(to, from, count, |to, from| move_word::<8>(to, from)),
            16 => each_run(to, from, count, |to, from| move_word::<16>(to, from)),
            3 => each_run(to, from, count, |to, from| move_ends::<2>(to, from, len)),
            5..8 => each_run(to, from, count, |to, from| move_ends::<4>(to, from, len)),
            9..16 => each_run(to, from, count, |to, from| move_ends::<8>(to, from, len)),
            17..=32 => each_run(to, from, count, |to, from| move_ends::<16>(to, from, len)),
            33..=64 => each_run(to, from, count, |to, from| move_ends::<32>(to, from, len)),
            65..=128 => each_run(to, from, count, |to, from| move_ends::<64>(to, from, len)),
            _ => each_run(to, from, count, |to, from| move_run(to, from, len)),
        }
    }
}
