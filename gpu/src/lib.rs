//! GPU memory for Transom: whose an address is, copies to and from it, and sharing it between
//! processes, all through the CUDA driver that the program has loaded. Nothing here loads one.
//!
//! What can be known before data moves is an [`Error`]. A copy that fails ends the job, since a
//! peer may be waiting for its bytes.
//!
//! Cost: on a host without a GPU, the test of [`is_expected`].

mod device;
mod driver;
mod sharing;
mod stream;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub use device::{Allocation, Device, Pinned, is_of_host};
pub use driver::Error;
pub use sharing::{Export, Import, close_imports};
pub use stream::{CHUNK, Lattice, Stream};

static IS_EXPECTED: AtomicBool = AtomicBool::new(false);
static POLICY: OnceLock<Policy> = OnceLock::new();

/// What the layers above decide.
pub struct Policy {
    /// Whether other processes of the host may map this one's memory.
    pub shares: bool,
    /// Ends the job after a copy has failed.
    pub give_up: fn(Error) -> !,
}

/// Whether this process has a driver, or this host the kernel's part of one (the second under WSL).
pub fn is_present() -> bool {
    ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists())
        || !matches!(driver::find(), Ok(None))
}

/// From now on, any buffer may be a GPU's. The program may load the driver at any later time.
pub fn expect(policy: Policy) {
    POLICY.get_or_init(|| policy);
    IS_EXPECTED.store(true, Relaxed);
}

/// Whether [`expect`] has been called.
#[inline(always)]
pub fn is_expected() -> bool {
    IS_EXPECTED.load(Relaxed)
}

fn policy() -> &'static Policy {
    POLICY.get().expect("no device is found before it is expected")
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
