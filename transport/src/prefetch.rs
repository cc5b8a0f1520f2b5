//! Hints that start a cache line on its way to this core.

use std::arch::asm;

macro_rules! hint {
    ($place:ident, $x86:literal, $arm:literal) => {{
        let address = $place.addr();
        // SAFETY: a prefetch changes nothing, and a processor that lacks it does nothing.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!($x86, in(reg) address, options(nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!($arm, in(reg) address, options(nomem, nostack, preserves_flags));
        }
    }};
}

/// Starts to take the line of `place` away from other cores, for a store that comes later.
#[inline(always)]
pub fn prepare_to_write<T>(place: *const T) {
    hint!(place, "prefetchw [{}]", "prfm pstl1keep, [{}]")
}

#[inline(always)]
pub(crate) fn prepare_to_read<T>(place: *const T) {
    hint!(place, "prefetcht0 [{}]", "prfm pldl1keep, [{}]")
}
