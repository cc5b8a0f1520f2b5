//! The loads and stores of a program that was built with `mpicc --check`.
//!
//! The compiler has each one call a hook, which looks its page up in [`PAGES`]. Only if something
//! there is watched does it come here.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, RwLock};

use transom_datatype::Footprint;

use super::{Site, loans};

const PAGE_BITS: u32 = 12;

/// How many watched ranges lie in the pages whose numbers end in each 16 bits.
static PAGES: [AtomicU32; 1 << 16] = [const { AtomicU32::new(0) }; 1 << 16];
static IS_INSTRUMENTED: AtomicBool = AtomicBool::new(false);
static WITNESSES: RwLock<Vec<Arc<dyn Witness>>> = RwLock::new(Vec::new());

/// A load or a store.
#[derive(Clone)]
pub struct Access {
    /// Its addresses.
    pub bytes: Range<usize>,
    /// Whether it is a store.
    pub writes: bool,
    /// Whether it is `volatile`, as in a loop that polls.
    pub is_volatile: bool,
    /// Where the hook returns to.
    pub caller: usize,
}

impl Access {
    /// Such as "a store at ring.c:12".
    pub fn site(caller: usize, writes: bool) -> Site {
        Site::before(if writes { "a store" } else { "a load" }, caller)
    }

    /// Checks it.
    pub fn check(&self) {
        let footprint = Footprint::of_span(self.bytes.start as isize..self.bytes.end as isize);
        loans::check_access(&footprint, self.writes, || Access::site(self.caller, self.writes));
        WITNESSES.read().iter().flat_map(|it| it.iter()).for_each(|it| it.see(self));
    }
}

/// Whoever wants to hear of all accesses to [`Watched`] memory.
pub trait Witness: Send + Sync {
    /// Takes note of one.
    fn see(&self, access: &Access);
}

/// Adds a witness, or takes it out again.
pub fn set_witness(witness: Arc<dyn Witness>, is_present: bool) {
    if let Ok(mut all) = WITNESSES.write() {
        all.retain(|it| !Arc::ptr_eq(it, &witness));
        all.extend((is_present && is_instrumented()).then_some(witness));
    }
}

/// Turns the checks on, for a program that has the hooks, and gives them their table.
pub fn instrument() -> &'static [AtomicU32; 1 << 16] {
    IS_INSTRUMENTED.store(true, Relaxed);
    &PAGES
}

pub(super) fn is_instrumented() -> bool {
    IS_INSTRUMENTED.load(Relaxed)
}

/// Addresses whose accesses are checked until it is dropped.
pub struct Watched(Range<usize>);

impl Watched {
    /// Begins to watch them.
    pub fn new(bytes: Range<isize>) -> Watched {
        let (first, last) =
            (bytes.start as usize >> PAGE_BITS, (bytes.end as usize).wrapping_sub(1) >> PAGE_BITS);
        let count = if is_instrumented() && !bytes.is_empty() {
            PAGES.len().min(last.wrapping_sub(first) + 1)
        } else {
            0
        };
        let watched = Watched(first..first + count);
        watched.counts().for_each(|it| _ = it.fetch_add(1, Relaxed));
        watched
    }

    fn counts(&self) -> impl Iterator<Item = &'static AtomicU32> {
        self.0.clone().map(|page| &PAGES[page % PAGES.len()])
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.counts().for_each(|it| _ = it.fetch_sub(1, Relaxed));
    }
}
