//! Long copies, where the processor's own way is not the best.
//!
//! The C library and the kernel copy with `rep movsb`. On some processors that falls from 60 to
//! 1.5 GB/s if the destination lies 1 to 31 bytes further into its page than the source does, which
//! is where `malloc` puts every large block. There it also leaves what it has read in a state that
//! makes another core's next store twice as slow. On others it is the fastest way, so the first
//! long copy of a process times it.

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::racy::move_bytes;

const PAGE: usize = 4096;
const LINE: usize = 64;
/// Strings are slow if an awkward one takes this many times as long as another.
const CRAWL: u32 = 4;
/// The C library copies up to this many bytes with vector instructions.
const VECTOR_BYTES: usize = 2048;
/// Beyond the second-level cache it does so again.
const STRING_BYTES: RangeInclusive<usize> = VECTOR_BYTES + 1..=1 << 20;

static ARE_ASSUMED_SLOW: AtomicBool = AtomicBool::new(false);

/// Whether the C library or the kernel would crawl in copying between these addresses or offsets.
#[inline]
pub fn is_awkward(to: usize, from: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % PAGE)) && are_strings_slow()
}

/// Whether they may lose a quarter of their rate beyond the caches, because the two lie
/// differently in their cache lines.
pub fn is_askew(to: usize, from: usize) -> bool {
    !to.wrapping_sub(from).is_multiple_of(LINE)
}

/// Lets a test take the ways around slow strings on any processor.
pub fn assume_slow_strings() {
    ARE_ASSUMED_SLOW.store(true, Relaxed);
}

fn are_strings_slow() -> bool {
    static ARE_SLOW: LazyLock<bool> = LazyLock::new(|| {
        const LEN: usize = 2 * PAGE;
        let mut memory = vec![1_u8; 2 * LEN + PAGE];
        let mut time = |gap| {
            let start = Instant::now();
            std::hint::black_box(&mut memory).copy_within(..std::hint::black_box(LEN), LEN + gap);
            start.elapsed()
        };
        // The least of a few, since an interrupt only ever adds time.
        let [awkward, plain] = [16, PAGE / 2].map(|gap| (0..4).map(|_| time(gap)).min());
        awkward > plain.map(|plain| CRAWL * plain)
    });
    *ARE_SLOW || ARE_ASSUMED_SLOW.load(Relaxed)
}

/// # Safety
/// `len` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
pub(crate) unsafe fn move_long(to: usize, from: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if len <= VECTOR_BYTES { move_bytes(to, from, len) } else { move_pages(to, from, len) }
    }
}

/// # Safety
/// As for [`move_long`].
#[inline(never)]
unsafe fn move_pages(to: usize, from: usize, len: usize) {
    let avoids_strings =
        STRING_BYTES.contains(&len) && are_strings_slow() && to.abs_diff(from) >= len;
    let piece = if avoids_strings { VECTOR_BYTES } else { len };
    for at in (0..len).step_by(piece) {
        // SAFETY: the piece lies within `len`.
        unsafe { move_bytes(to + at, from + at, piece.min(len - at)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_copy() {
        assume_slow_strings();
        let mut random = fastrand::Rng::with_seed(3);
        let before: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(8 * PAGE).collect();
        for _ in 0..2000 {
            let (from, len) = (random.usize(..2 * PAGE), random.usize(..2 * PAGE));
            let to = from + random.usize(..4) * PAGE + random.usize(..40);
            let (mut memory, mut expected) = (before.clone(), before.clone());
            expected.copy_within(from..from + len, to);
            let base = memory.as_mut_ptr().expose_provenance();
            // SAFETY: both runs lie in `memory`.
            unsafe { move_long(base + to, base + from, len) };
            assert!(memory == expected, "{len} bytes from {from} to {to}");
        }
    }
}
