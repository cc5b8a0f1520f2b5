//! The primitives under the ring and the doorbell. `tests/model.rs` swaps them for loom's.

use std::ptr::{from_ref, null};
pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
use std::time::Duration;

use nix::sys::time::TimeSpec;

/// Sleeps while `word` holds `expected`, for at most `limit`. May return early, as after a signal.
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32, limit: Option<Duration>) {
    futex(word, libc::FUTEX_WAIT, expected, limit.map(TimeSpec::from).as_ref());
}

/// Wakes every thread, in any process, that sleeps on `word`.
pub(crate) fn futex_wake(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32, None);
}

fn futex(word: &AtomicU32, operation: i32, value: u32, limit: Option<&TimeSpec>) {
    let limit = limit.map_or(null(), |limit| from_ref::<libc::timespec>(limit.as_ref()));
    // SAFETY: `word` is a live, aligned 32-bit atomic, and both operations only read it.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, limit) };
}
