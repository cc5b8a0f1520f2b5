//! Ending the whole job (section 11.4.2).

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use transom_transport::RankState;

use crate::state::{host, try_state};

/// Writes out what the program has printed, before it is ended.
pub(crate) fn flush_output() {
    use std::io::Write;
    let _ = std::io::stdout().flush();
    // SAFETY: a null stream asks the C library to flush all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Ends the whole job with this exit code.
pub fn abort(code: i32) -> ! {
    flush_output();
    if try_state().is_some() {
        transom_diagnose::Findings::of(host().observer()).await_turns();
        host().life_cycle().set_state(RankState::Aborted(code));
    }
    // SAFETY: always sound. Exit handlers are skipped because they may call MPI and wait for ever.
    unsafe { libc::_exit(code) }
}

/// Ends the whole job as a Rust program that panicked would end, with this reason.
pub fn abort_because(reason: impl Display) -> ! {
    eprintln!("transom: {reason}");
    abort(101)
}

/// Runs `body`, and aborts the job if that panics.
#[inline]
pub fn or_abort<R>(place: &str, body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        abort_because(format_args!("a panic left {place}, on which other ranks may depend"))
    })
}
