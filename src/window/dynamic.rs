//! Windows whose memory comes and goes (section 12.2.4).

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, PoisonError};

use transom_rma as raw;

use super::memory::{Block, slice_of};
use super::{Epoch, Window, unit};
use crate::element::NotArray;
use crate::{Communicator, Datatype, Element, Error, ErrorClass, Info, Result};

/// Where an element of a dynamic window lies on its rank. It can be sent, and stored in windows.
///
/// Each use is checked against the regions that are attached at that time, and must lie where an
/// element starts. All zeros is never an address.
#[derive(Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Address<T>(pub(super) usize, PhantomData<fn() -> T>);

impl<T> Clone for Address<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Address<T> {}

// SAFETY: it is a `usize`.
unsafe impl<T: 'static> Element for Address<T> {
    fn datatype() -> Datatype<Self> {
        Datatype::from_raw(usize::datatype().into_raw())
    }
}

impl<T: 'static> NotArray for Address<T> {}

impl<T> Address<T> {
    /// The address `count` elements further on.
    pub fn offset(self, count: usize) -> Self {
        Address(self.0.saturating_add(count.saturating_mul(unit::<T>())), PhantomData)
    }

    /// Whether it is all zeros, as in a window that nobody has written to.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

/// This rank's attached regions, by address.
pub(super) struct Regions<T>(Mutex<BTreeMap<usize, Block<T>>>);

impl<T> Default for Regions<T> {
    fn default() -> Self {
        Regions(Mutex::default())
    }
}

impl<T: Element> Regions<T> {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, Block<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// No rank may access them any more.
    pub unsafe fn release_all(&mut self) -> Result<()> {
        // SAFETY: the caller's promise.
        std::mem::take(&mut *self.lock())
            .into_values()
            .try_for_each(|block| unsafe { block.release() })
    }
}

fn unattached<T>(start: Address<T>) -> Error {
    Error::new(ErrorClass::RmaRange, format!("no region of this rank starts at {:#x}", start.0))
}

impl<T: Element> Window<T> {
    /// Makes a window with no memory, to which each rank attaches regions when it likes. Collective.
    ///
    /// Operations on it name their place by an [`Address`].
    pub fn dynamic(communicator: &Communicator) -> Result<Self> {
        let _call = transom_comm::Call::enter("Window::dynamic");
        raw::Window::dynamic(communicator.raw(), &Info::new()).map(Self::new)
    }

    /// Adds these elements to a dynamic window, and gives the address of the first. Local.
    pub fn attach(&self, elements: Vec<T>) -> Result<Address<T>> {
        self.attach_block(Block::region_from_vec(elements))
    }

    /// Adds `len` zeroed elements, which ranks of this host reach faster than a vector's. Local.
    pub fn attach_zeroed(&self, len: usize) -> Result<Address<T>> {
        self.attach_block(Block::zeroed_region(len)?)
    }

    fn attach_block(&self, block: Block<T>) -> Result<Address<T>> {
        let raw::Segment { address, len, .. } = block.segment();
        let attached = match len {
            // Empty vectors share one address.
            0 => Err(Error::new(ErrorClass::Size, "a region needs at least one element")),
            // SAFETY: the block is released only after it has been detached or the window freed.
            _ => unsafe { self.raw.attach(address, len) },
        };
        if let Err(error) = attached {
            // SAFETY: no other rank has ever had access.
            return unsafe { block.release() }.and(Err(error));
        }
        self.regions.lock().insert(address, block);
        Ok(Address(address, PhantomData))
    }

    /// Withdraws the region that begins at `start`, under this rank's exclusive lock, and gives
    /// its elements. Local.
    pub fn detach(&mut self, start: Address<T>) -> Result<Vec<T>> {
        self.exclusively(|epoch| {
            let block =
                epoch.window.regions.lock().remove(&start.0).ok_or_else(|| unattached(start))?;
            epoch.window.raw.detach(start.0)?;
            // SAFETY: no access is under way, and later ones will find it detached.
            unsafe { block.into_vec() }
        })
    }

    /// Like [`local`](Self::local), for the region that begins at `start`.
    pub fn local_region<R>(
        &mut self,
        start: Address<T>,
        body: impl FnOnce(&mut [T]) -> R,
    ) -> Result<R> {
        let region = self.regions.lock().get(&start.0).ok_or_else(|| unattached(start))?.segment();
        // SAFETY: a block is aligned, and no rank has an epoch on this one.
        self.exclusively(|_| Ok(body(unsafe { slice_of(region) })))
    }
}

impl<T: Element, Mode> Epoch<'_, T, Mode> {
    /// [`Window::attach`], during an epoch.
    pub fn attach(&self, elements: Vec<T>) -> Result<Address<T>> {
        self.window.attach(elements)
    }

    /// [`Window::attach_zeroed`], during an epoch.
    pub fn attach_zeroed(&self, len: usize) -> Result<Address<T>> {
        self.window.attach_zeroed(len)
    }
}
