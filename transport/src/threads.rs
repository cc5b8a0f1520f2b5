//! Every thread of the library is listed and started here.
//!
//! None takes a signal but its own faults, since the others are for the program. Each has the same
//! room on its stack, however many thread-local variables the program has.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

const STACK_BYTES: usize = 2 << 20;

/// What a thread of the library is for.
#[derive(Clone, Copy)]
pub enum Helper {
    /// Serves windows and files while the program computes.
    Service,
    /// Makes and admits connections, and turns a ready socket into a ring of the bells.
    Network,
    /// Drives libfabric while the program is elsewhere.
    Fabric,
    /// Does nothing but end its process, or first its waits, when a rank or the launcher dies.
    Monitor,
    /// Looks for a deadlock where no launcher does.
    Watchdog,
    /// Runs the nonblocking calls of a file.
    File,
    /// Starts written data for the disk.
    WriteBack,
    /// Saves a checkpoint in the background.
    Save,
    /// Sums it meanwhile.
    Checksum,
    /// Shows other hosts that a folder of checkpoints is still in use.
    Lease,
    /// Blocks on a port while messages go on.
    Port,
    /// Waits for a spawned job.
    Spawn,
    /// Reads or writes a launcher's line to another process.
    Login,
}

impl Helper {
    /// Begins every name. Such a thread may complete an operation whatever the program has promised.
    pub const PREFIX: &str = "transom-";

    /// The name of its threads.
    pub const fn name(self) -> &'static str {
        match self {
            Helper::Service => "transom-service",
            Helper::Network => "transom-net",
            Helper::Fabric => "transom-fabric",
            Helper::Monitor => "transom-monitor",
            Helper::Watchdog => "transom-watch",
            Helper::File => "transom-io",
            Helper::WriteBack => "transom-flush",
            Helper::Save => "transom-save",
            Helper::Checksum => "transom-sum",
            Helper::Lease => "transom-lease",
            Helper::Port => "transom-port",
            Helper::Spawn => "transom-spawn",
            Helper::Login => "transom-link",
        }
    }

    /// Starts one.
    pub fn spawn<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        start(self.name(), |builder| builder.spawn(work))
    }

    /// Starts one that ends with `scope`.
    pub fn spawn_scoped<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        start(self.name(), |builder| builder.spawn_scoped(scope, work))
    }
}

fn start<T>(name: &str, spawn: impl FnOnce(Builder) -> io::Result<T>) -> io::Result<T> {
    let builder = Builder::new().name(name.into()).stack_size(STACK_BYTES + thread_local_bytes());
    without_signals(|| spawn(builder))?
}

/// Runs what may start threads, which inherit the mask.
pub(crate) fn without_signals<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let mut blocked = SigSet::all();
    [Signal::SIGSEGV, Signal::SIGBUS].into_iter().for_each(|fault| blocked.remove(fault));
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let outcome = work();
    before.thread_set_mask()?;
    Ok(outcome)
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
        let theirs = Helper::Service.spawn(mask).unwrap().join().unwrap();
        assert!(theirs.contains(Signal::SIGALRM) && theirs.contains(Signal::SIGTERM));
        assert!(!theirs.contains(Signal::SIGSEGV));
        assert_eq!(mask(), before);
    }
}
