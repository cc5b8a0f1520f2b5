//! Loads and stores in a part of a window that this process has mapped (section 12.2.3).

use std::marker::PhantomData;

use transom_comm::bail;
use transom_datatype::racy;

use super::{Epoch, unit};
use crate::{Element, Rank, Result};

/// One rank's elements, for loads and stores during an [`Epoch`].
///
/// They count as gets and puts: other ranks see a store after a flush or the end of the epoch.
#[derive(Clone, Copy, Debug)]
pub struct Mapped<'epoch, T> {
    address: usize,
    len: usize,
    of: PhantomData<&'epoch [T]>,
}

impl<T: Element, Mode> Epoch<'_, T, Mode> {
    /// The part of `target`, which must be this rank, or one of this host in a window that
    /// allocated its memory.
    pub fn mapped(&self, target: Rank) -> Result<Mapped<'_, T>> {
        let raw = &self.window.raw;
        let part = raw.shared_query(Some(target))?;
        // Fails unless this epoch gives access to the target.
        self.put(&[] as &[T], target, 0)?;
        if part.len != raw.len_of(target)? {
            bail!(
                RmaShared,
                "the memory of rank {target} is private or on another host; use put and get"
            );
        }
        if part.len > 0
            && (part.unit != unit::<T>() || !part.address.is_multiple_of(align_of::<T>()))
        {
            bail!(Type, "rank {target} has another type of element in the window");
        }
        Ok(Mapped { address: part.address, len: part.len / unit::<T>(), of: PhantomData })
    }

    /// Orders this rank's earlier loads and stores before its later ones.
    #[inline]
    pub fn sync(&self) {
        self.window.raw.sync();
    }
}

impl<T: Element> Mapped<'_, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The element at `index`.
    #[inline]
    pub fn load(&self, index: usize) -> Result<T> {
        // SAFETY: it is in the window, and any bytes that a racing store leaves are a valid element.
        Ok(unsafe { racy::load(self.element(index)?) })
    }

    /// Sets the element at `index`.
    #[inline]
    pub fn store(&self, index: usize, value: T) -> Result<()> {
        // SAFETY: it is in the window, of which no slice exists while this rank has an epoch on it.
        unsafe { racy::store(self.element(index)?, value) };
        Ok(())
    }

    #[inline]
    fn element(&self, index: usize) -> Result<usize> {
        if index >= self.len {
            bail!(RmaRange, "there is no element {index} in a part of {} elements", self.len);
        }
        Ok(self.address + index * unit::<T>())
    }
}
