//! Stores that go past the caches, and do not first read what the memory held.

use std::mem::MaybeUninit;

use crate::{Cursor, move_run, pack};

const LINE: usize = 64;
/// Scattered data is gathered in a tray that stays in the first-level cache.
const TRAY_BYTES: usize = 4096;

/// What it stores is in order with later stores once it is dropped.
#[derive(Default)]
pub struct Streamer(std::marker::PhantomData<*const ()>);

impl Streamer {
    /// [`pack`], past the caches.
    ///
    /// # Safety
    /// As for [`pack`], and for [`stream`](Self::stream).
    pub unsafe fn pack(&self, mut to: usize, base: usize, cursor: &mut Cursor, len: usize) {
        if let Some(offset) = cursor.take_run(len) {
            // SAFETY: the caller's promise.
            return unsafe { self.stream(to, base.wrapping_add_signed(offset), len) };
        }
        let mut tray = MaybeUninit::<[u128; TRAY_BYTES / 16]>::uninit();
        let (tray, end) = (tray.as_mut_ptr().expose_provenance(), to + len);
        while to < end {
            let len = (end - to).min(TRAY_BYTES - to % LINE);
            // SAFETY: the caller's promise, and the tray holds `len`.
            unsafe {
                pack(tray, base, cursor, len);
                self.stream(to, tray, len);
            }
            to += len;
        }
    }

    /// # Safety
    /// `len` bytes must be readable at `from` and writable at `to`, the two must not overlap, and
    /// nobody may use the destination until `self` is dropped.
    pub unsafe fn stream(&self, to: usize, from: usize, len: usize) {
        let head = len.min(to.wrapping_neg() % LINE);
        let tail = len - (len - head) % LINE;
        // SAFETY: the three parts make up `len`, and the lines are aligned.
        unsafe {
            move_run(to, from, head);
            (head..tail).step_by(LINE).for_each(|at| stream_line(to + at, from + at));
            move_run(to + tail, from + tail, len - tail);
        }
    }
}

impl Drop for Streamer {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has it.
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// # Safety
/// As for [`Streamer::stream`], with a line that starts at `to`.
#[inline(always)]
unsafe fn stream_line(to: usize, from: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller's promise. Unlike the intrinsics, this may move uninitialised bytes.
    unsafe {
        std::arch::asm!(
            "movups {a}, [{from}]", "movups {b}, [{from} + 16]",
            "movups {c}, [{from} + 32]", "movups {d}, [{from} + 48]",
            "movntps [{to}], {a}", "movntps [{to} + 16], {b}",
            "movntps [{to} + 32], {c}", "movntps [{to} + 48], {d}",
            to = in(reg) to, from = in(reg) from,
            a = out(xmm_reg) _, b = out(xmm_reg) _, c = out(xmm_reg) _, d = out(xmm_reg) _,
            options(nostack, preserves_flags),
        )
    };
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller's promise.
    unsafe {
        move_run(to, from, LINE)
    };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Buffer, Datatype, Primitive};

    #[test]
    fn agrees_with_plain_packing() {
        let mut random = fastrand::Rng::with_seed(4);
        let source: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(40_000).collect();
        for _ in 0..500 {
            let (count, block, gap) =
                (random.usize(1..100), random.usize(1..300), random.usize(..3));
            let datatype =
                Datatype::of(Primitive::Byte).vector(count, block, (block + gap) as isize).unwrap();
            // SAFETY: the item lies in `source`.
            let buffer = unsafe { Buffer::new(source.as_ptr().expose_provenance(), 1, datatype) };
            let (at, from) = (random.usize(..200), random.usize(..buffer.len()));
            let len = random.usize(..=buffer.len() - from);
            let (mut streamed, mut expected) = (vec![0; 40_000], vec![0; 40_000]);
            buffer.pack(from, &mut expected[at..at + len]);
            let to = streamed.as_mut_ptr().expose_provenance() + at;
            // SAFETY: the bytes lie in the buffer, and fit in `streamed`.
            unsafe {
                Streamer::default().pack(to, buffer.address(), &mut buffer.cursor_at(from), len)
            };
            assert!(streamed == expected, "{count} blocks of {block}, {len} bytes from {from}");
        }
    }
}
