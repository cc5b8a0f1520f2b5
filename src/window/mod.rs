//! One-sided communication (chapter 12): memory that other ranks read and write without its owner's help.
//!
//! ```
//! use transom::Window;
//! use transom::op::Sum;
//!
//! transom::launch(3, |world| {
//!     let mut window = Window::<u64>::allocate(world, 2)?;
//!     let next = (world.rank() + 1) % world.size();
//!     window.fence(|epoch| {
//!         epoch.put(&7, next, 0)?;
//!         epoch.accumulate(&1, 0, 1, Sum)
//!     })?;
//!     let arrivals = if world.rank() == 0 { world.size() as u64 } else { 0 };
//!     assert_eq!(window.into_vec()?, [7, arrivals]);
//!     Ok(())
//! })?;
//! # Ok::<(), transom::Error>(())
//! ```
//!
//! A [`Window`] owns its memory, and an [`Epoch`] is a closure, so no `mem::forget` can leave one open.
//!
//! A borrow cannot restrain another process. So a slice of the memory exists only in
//! [`Window::local`], which holds this rank's exclusive lock, while this rank is in no fence or
//! exposure epoch. Within epochs there are only copies, which act as relaxed atomic accesses to each
//! byte. Those that race may tear values, and any bytes are a valid [`Element`]. A peer written in C
//! that breaks the epoch rules is outside this guarantee.

mod arrival;
mod atomics;
mod copies;
mod dynamic;
mod epoch;
mod mapped;
mod memory;
mod notifications;
mod own;
mod place;
mod synchronization;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use arrival::Arrival;
pub use atomics::Comparable;
pub use dynamic::Address;
pub use epoch::{Active, Epoch, Passive};
pub use mapped::Mapped;
use memory::Block;
pub use own::Own;
pub use place::Place;
pub use synchronization::Exposure;
use transom_comm::bail;
use transom_rma as raw;
pub use transom_rma::{Flavor, LockMode};

use crate::unwind::{abort_because, or_abort};
use crate::{Communicator, Element, Error, Group, Info, Rank, Result};

/// Elements on each rank of a communicator that all of its ranks can access. See the [module](self).
///
/// [`free`](Self::free) it at the end. Dropping it waits for nobody, so it must leak any vector that
/// it was given: other ranks may still be using that.
pub struct Window<T> {
    raw: raw::Window,
    /// This rank's part, if the program brought it.
    brought: Option<Block<T>>,
    regions: dynamic::Regions<T>,
    /// Set once this rank is out of step with the others, after which they may write at any time.
    failure: OnceLock<Error>,
    /// Tells it from one that it has been swapped with.
    serial: u64,
}

/// The bytes that an index of one stands for.
const fn unit<T>() -> usize {
    const { assert!(size_of::<T>() > 0, "a window's elements must have a size") };
    size_of::<T>()
}

fn bytes_of<T>(len: usize) -> Result<usize> {
    match len.checked_mul(unit::<T>()) {
        Some(bytes) => Ok(bytes),
        None => bail!(Size, "{len} elements of {} bytes do not fit the address space", unit::<T>()),
    }
}

impl<T: Element> Window<T> {
    /// Makes a window with `len` zeroed elements on this rank; lengths may differ. Collective.
    ///
    /// This is the fastest kind: on one host, each operation is a plain copy.
    pub fn allocate(communicator: &Communicator, len: usize) -> Result<Self> {
        Self::allocate_with(communicator, len, &Info::new())
    }

    /// The same with hints, such as `mpi_minimum_memory_alignment`. Collective.
    pub fn allocate_with(communicator: &Communicator, len: usize, info: &Info) -> Result<Self> {
        let _call = transom_comm::Call::enter("Window::allocate");
        let bytes = communicator.agree(bytes_of::<T>(len))?;
        Self::aligned(
            communicator,
            raw::Window::allocate(communicator.raw(), bytes, unit::<T>(), info)?,
        )
    }

    /// Like [`allocate`](Self::allocate), with the ranks' parts in one row of memory. Collective.
    pub fn allocate_shared(communicator: &Communicator, len: usize) -> Result<Self> {
        let _call = transom_comm::Call::enter("Window::allocate_shared");
        let (bytes, info) = (communicator.agree(bytes_of::<T>(len))?, Info::new());
        let raw = raw::Window::allocate_shared(communicator.raw(), bytes, unit::<T>(), &info)?;
        Self::aligned(communicator, raw)
    }

    /// Makes a window of these elements, which [`into_vec`](Self::into_vec) gives back. Collective.
    pub fn from_vec(communicator: &Communicator, elements: Vec<T>) -> Result<Self> {
        let _call = transom_comm::Call::enter("Window::from_vec");
        let block = Block::from_vec(elements);
        // SAFETY: the block is released only after the window has been freed.
        let raw =
            unsafe { raw::Window::create(communicator.raw(), block.segment(), &Info::new()) }?;
        Ok(Window { brought: Some(block), ..Self::new(raw) })
    }

    /// Runs `body` with a window on borrowed `elements`, and frees it. Collective.
    ///
    /// If `body` panics or puts another window in its place, the job is aborted: other ranks might
    /// go on writing to the elements.
    pub fn lend<R>(
        communicator: &Communicator,
        elements: &mut [T],
        body: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let (address, len) = (elements.as_mut_ptr().expose_provenance(), size_of_val(elements));
        let segment = raw::Segment { address, len, unit: unit::<T>() };
        // SAFETY: this call does not end, nor does the borrow, unless the window has been freed.
        let mut window = Self::new(transom_comm::Call::run("Window::lend", || unsafe {
            raw::Window::create(communicator.raw(), segment, &Info::new())
        })?);
        let serial = window.serial;
        let outcome = or_abort("a window on borrowed memory", || body(&mut window));
        if window.serial != serial {
            abort_because("a window on borrowed memory was moved out of its closure");
        }
        if let Err(error) = window.free() {
            abort_because(format_args!("cannot free a window on borrowed memory: {error}"));
        }
        outcome
    }

    fn new(raw: raw::Window) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let serial = MADE.fetch_add(1, Relaxed);
        Window { raw, brought: None, regions: Default::default(), failure: OnceLock::new(), serial }
    }

    /// Parts start on pages, or follow those of ranks that may have another element type.
    fn aligned(communicator: &Communicator, raw: raw::Window) -> Result<Self> {
        let own = raw.local();
        if communicator.any(own.len > 0 && !own.address.is_multiple_of(align_of::<T>()))? {
            bail!(Type, "a rank's part of the window is not aligned for its elements");
        }
        Ok(Self::new(raw))
    }

    /// Ends the window once all ranks are done with it. Collective.
    pub fn free(mut self) -> Result<()> {
        let _call = transom_comm::Call::enter("Window::free");
        self.close().map(drop)
    }

    /// Like [`free`](Self::free), and gives this rank's elements. Collective.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        let _call = transom_comm::Call::enter("Window::into_vec");
        let brought = self.close()?;
        // SAFETY: no rank accesses a freed window, whose own part stays in place until it is dropped.
        Ok(brought.unwrap_or_else(|| unsafe { memory::slice_of(self.raw.local()) }.to_vec()))
    }

    fn close(&mut self) -> Result<Option<Vec<T>>> {
        self.in_step()?.free()?;
        // SAFETY: no rank accesses a freed window.
        unsafe {
            self.regions.release_all()?;
            self.brought.take().map(|block| block.into_vec()).transpose()
        }
    }

    /// Runs `body` on this rank's elements, under its exclusive lock. Local.
    ///
    /// Ranks that want a lock on this one wait meanwhile, so `body` must not wait for them.
    ///
    /// The slice cannot outlive the lock.
    pub fn local<R>(&mut self, body: impl FnOnce(&mut [T]) -> R) -> Result<R> {
        let own = self.raw.local();
        self.exclusively(|_| {
            // SAFETY: the part is aligned, and no rank has an epoch on it.
            Ok(body(unsafe { memory::slice_of(own) }))
        })
    }

    /// Runs `body` while no other rank can access this one. The lock keeps out passive epochs, and
    /// active ones need this rank to be in a closure that borrows the window too.
    fn exclusively<R>(&mut self, body: impl FnOnce(&Epoch<T, Passive>) -> Result<R>) -> Result<R> {
        self.lock(self.rank(), LockMode::Exclusive, body)
    }

    fn in_step(&self) -> Result<&raw::Window> {
        match self.failure.get() {
            None => Ok(&self.raw),
            Some(failure) => {
                bail!(RmaSync, "the window is unusable since an earlier error: {failure}")
            }
        }
    }

    /// This process's rank.
    pub fn rank(&self) -> Rank {
        self.raw.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// Its ranks.
    pub fn group(&self) -> Group {
        Group(self.raw.group().clone())
    }

    /// The number of elements on `rank`, attached regions aside.
    pub fn len_of(&self, rank: Rank) -> Result<usize> {
        Ok(self.raw.len_of(rank)? / unit::<T>())
    }

    /// How it came by its memory.
    pub fn flavor(&self) -> Flavor {
        self.raw.flavor()
    }

    /// The name that this process has given it.
    pub fn name(&self) -> String {
        self.raw.name()
    }

    /// Names it in this process's error messages.
    pub fn set_name(&self, name: &str) {
        self.raw.set_name(name);
    }

    /// Its hints.
    pub fn info(&self) -> Info {
        self.raw.info()
    }

    /// Changes the hints that `info` names.
    pub fn set_info(&self, info: &Info) {
        self.raw.set_info(info);
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Window");
        fields.field("name", &self.raw.name()).field("flavor", &self.raw.flavor());
        fields.finish_non_exhaustive()
    }
}
