//! Every thread of the library is started here.
//!
//! None takes a signal but its own faults, since the others are for the program. Each has the same
//! room on its stack, however many thread-local variables the program has.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

const STACK_BYTES: usize = 2 << 20;

/// Starts a thread.
pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    start(name, |builder| builder.spawn(work))
}

/// Starts a thread that ends with `scope`.
pub fn spawn_scoped_thread<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    start(name, |builder| builder.spawn_scoped(scope, work))
}

fn start<T>(name: &str, spawn: impl FnOnce(Builder) -> io::Result<T>) -> io::Result<T> {
    let mut blocked = SigSet::all();
    [Signal::SIGSEGV, Signal::SIGBUS].into_iter().for_each(|fault| blocked.remove(fault));
    // A new thread inherits this mask.
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread =
        spawn(Builder::new().name(name.into()).stack_size(STACK_BYTES + thread_local_bytes()));
    before.thread_set_mask()?;
    thread
}

/// What the C library takes out of each new stack, at most.
fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(
        object: *mut libc::dl_phdr_info,
        _: usize,
        total: *mut libc::c_void,
    ) -> i32 {
        // SAFETY: the loader passes an object with this many headers, and `total` is the one below.
        unsafe {
            let headers =
                std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            let locals = headers.iter().filter(|header| header.p_type == libc::PT_TLS);
            *total.cast::<u64>() += locals.map(|it| it.p_memsz + it.p_align).sum::<u64>();
        }
        0
    }
    let mut total = 0_u64;
    // SAFETY: `add` uses `total` only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut total).cast()) };
    total as usize
}

/// Takes a lock under which no panic leaves anything half done.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_thread_leaves_signals_to_the_program() {
        let mask = || SigSet::thread_get_mask().unwrap();
        let before = mask();
        let theirs = spawn_thread("test", mask).unwrap().join().unwrap();
        assert!(theirs.contains(Signal::SIGALRM) && theirs.contains(Signal::SIGTERM));
        assert!(!theirs.contains(Signal::SIGSEGV));
        assert_eq!(mask(), before);
    }
}
