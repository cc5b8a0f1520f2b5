//! Ends a rank when its launcher ends, however that happens, without a thread.
//!
//! The launcher holds the only writing end of a pipe and never writes. The rank inherits
//! the reading end, set up so that the kernel sends SIGKILL when the other end closes.
//! At first the signal is aimed at the rank's process group, which covers wrapper scripts.
//! If a wrapper has put the program in another group, the program aims it at itself.

use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::sys::signal::{Signal, raise};
use nix::unistd::{getpgrp, getpid};

/// Holds the number of the reading end.
pub const VARIABLE: &str = "TRANSOM_JOB_LIFELINE";

// From `<asm-generic/fcntl.h>`.
const F_SETSIG: i32 = 10;
const F_GETSIG: i32 = 11;

fn control(descriptor: RawFd, request: i32, value: i32) -> nix::Result<i32> {
    // SAFETY: every request in this file takes an integer, and fails on a closed descriptor.
    let answer = unsafe { libc::fcntl(descriptor, request, value) };
    Errno::result(answer)
}

/// Aims the reading end at the caller's process group. Safe to call between `fork` and `exec`.
pub fn arm(descriptor: RawFd) -> nix::Result<()> {
    control(descriptor, libc::F_SETOWN, -getpgrp().as_raw())?;
    control(descriptor, F_SETSIG, libc::SIGKILL)?;
    control(descriptor, libc::F_SETFL, libc::O_ASYNC).map(drop)
}

/// Makes sure that the lifeline reaches this process, if it has inherited one.
pub(crate) fn hold() {
    let Some(descriptor) = std::env::var(VARIABLE).ok().and_then(|text| text.parse().ok()) else {
        return;
    };
    // A wrapper may have closed it, and the number may now be another file's.
    if control(descriptor, F_GETSIG, 0) != Ok(libc::SIGKILL) {
        return;
    }
    if control(descriptor, libc::F_GETOWN, 0) != Ok(-getpgrp().as_raw()) {
        let _ = control(descriptor, libc::F_SETOWN, getpid().as_raw());
    }
    let mut watch = libc::pollfd { fd: descriptor, events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    if unsafe { libc::poll(&mut watch, 1, 0) } == 1 && watch.revents & libc::POLLHUP != 0 {
        // The launcher ended before the signal was aimed here.
        let _ = raise(Signal::SIGKILL);
    }
}
