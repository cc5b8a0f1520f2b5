//! The one point that every system call on a file passes, where tests make it fail.
//!
//! Cost: one load of a flag while no hook is set.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use transom_transport::locked;

/// A system call, or its counterpart on a ring, that is about to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum SystemCall {
    Open,
    Stat,
    Read,
    Write,
    Map,
    Store,
    Truncate,
    Allocate,
    Reserve,
    WriteBack,
    Sync,
    Close,
    Unlink,
    RingSetup,
    RingEnter,
}

/// What happens in place of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails with this `errno`.
    Fail(i32),
    /// A read or write moves at most this many bytes. Other calls go ahead.
    Short(usize),
}

type Hook = Box<dyn FnMut(SystemCall) -> Option<Fault> + Send>;

static IS_SET: AtomicBool = AtomicBool::new(false);
static HOOK: Mutex<Option<Hook>> = Mutex::new(None);

/// Lets `hook` decide the fate of every later call in this process.
pub fn inject(hook: impl FnMut(SystemCall) -> Option<Fault> + Send + 'static) {
    *locked(&HOOK) = Some(Box::new(hook));
    IS_SET.store(true, Ordering::Relaxed);
}

/// Removes the hook.
pub fn clear() {
    IS_SET.store(false, Ordering::Relaxed);
}

#[inline]
pub(crate) fn is_set() -> bool {
    IS_SET.load(Ordering::Relaxed)
}

#[inline]
pub(crate) fn before(call: SystemCall) -> Option<Fault> {
    if !is_set() {
        return None;
    }
    locked(&HOOK).as_mut().and_then(|hook| hook(call))
}

/// Makes a call once.
pub(crate) fn once<T>(call: SystemCall, make: impl FnOnce() -> nix::Result<T>) -> nix::Result<T> {
    match before(call) {
        Some(Fault::Fail(errno)) => Err(Errno::from_raw(errno)),
        _ => make(),
    }
}

/// Makes a call, again if a signal interrupts it.
pub(crate) fn retrying<T>(
    call: SystemCall,
    mut make: impl FnMut() -> nix::Result<T>,
) -> nix::Result<T> {
    loop {
        match once(call, &mut make) {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}
