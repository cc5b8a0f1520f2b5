//! Ends a rank when its launcher ends, however that happens.
//!
//! The launcher holds the only writing end of a pipe and never writes. The rank inherits
//! the reading end, set up so that the kernel sends SIGKILL when the other end closes.
//! At first the signal is aimed at the rank's process group, which covers wrapper scripts.
//! If a wrapper has put the program in another group, the program aims it at itself.
//! If a wrapper has closed the pipe, as Python's do, a thread waits for the launcher's end.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::sys::signal::{Signal, raise};
use nix::unistd::{getpgrp, getpid};

use crate::{Helper, liveness};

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

/// Makes sure that this process ends with the launcher that has made `memory`.
pub(crate) fn hold(memory: &File) -> io::Result<()> {
    let descriptor = std::env::var(VARIABLE).ok().and_then(|text| text.parse().ok());
    // The number of a closed descriptor may now be another file's.
    let Some(descriptor) = descriptor.filter(|&it| control(it, F_GETSIG, 0) == Ok(libc::SIGKILL))
    else {
        let memory = memory.try_clone()?;
        let watch = move || {
            liveness::await_end(&memory, liveness::LAUNCHER).and_then(|()| raise(Signal::SIGKILL))
        };
        return Helper::Monitor.spawn(watch).map(drop);
    };
    if control(descriptor, libc::F_GETOWN, 0) != Ok(-getpgrp().as_raw()) {
        control(descriptor, libc::F_SETOWN, getpid().as_raw())?;
    }
    let mut watch = libc::pollfd { fd: descriptor, events: 0, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`, which outlives the call.
    if unsafe { libc::poll(&mut watch, 1, 0) } == 1 && watch.revents & libc::POLLHUP != 0 {
        // The launcher ended before the signal was aimed here.
        raise(Signal::SIGKILL)?;
    }
    Ok(())
}
