//! What the library's own threads have in common.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Starts a thread that takes no signal but its own faults: the others are for the program.
pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let mut blocked = SigSet::all();
    [Signal::SIGSEGV, Signal::SIGBUS].into_iter().for_each(|fault| blocked.remove(fault));
    // A new thread inherits this mask.
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = Builder::new().name(name.into()).spawn(work);
    before.thread_set_mask()?;
    thread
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
