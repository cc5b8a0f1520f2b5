//! The primitives under the ring and the doorbell. `tests/model.rs` swaps them for loom's.

use std::ptr::null;
pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

/// Sleeps while `word` holds `expected`. May return early, as after a signal.
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32) {
    futex(word, libc::FUTEX_WAIT, expected);
}

/// Wakes every thread, in any process, that sleeps on `word`.
pub(crate) fn futex_wake(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32);
}

fn futex(word: &AtomicU32, operation: i32, value: u32) {
    // SAFETY: `word` is a live, aligned 32-bit atomic, and both operations only read it.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, null::<libc::timespec>())
    };
}
