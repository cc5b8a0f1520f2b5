//! Huge pages from which an aggregator's direct writes leave.
//!
//! A device is handed each physically contiguous piece of a buffer on its own, and shared memory
//! has small pages. On a virtio disk, a copy to huge pages first doubles the rate of
//! `transom bench checkpoint`.

use std::ops::Range;
use std::ptr;

use memmap2::{Advice, MmapMut, MmapRaw};

use crate::hints::WINDOWS_PER_AGGREGATOR;

const HUGE_PAGE: usize = 2 << 20;

pub(super) struct Runway {
    memory: MmapRaw,
    window: usize,
}

impl Runway {
    /// Room for each of an aggregator's windows, or `None` if there are no huge pages to be had.
    pub fn new(window: usize) -> Option<Runway> {
        let bytes = (window * WINDOWS_PER_AGGREGATOR).next_multiple_of(HUGE_PAGE) + HUGE_PAGE;
        let memory = MmapMut::map_anon(bytes).ok()?;
        memory.advise(Advice::HugePage).ok()?;
        Some(Runway { memory: memory.into(), window })
    }

    /// Copies `bytes` of an image to the room of `group`, and gives their new address.
    ///
    /// # Safety
    /// They must be readable at `image`, and no write may be leaving from their place in that room.
    pub unsafe fn take(&mut self, group: usize, image: usize, bytes: Range<usize>) -> usize {
        assert!(group < WINDOWS_PER_AGGREGATOR && bytes.end <= self.window);
        let start = self.memory.as_mut_ptr().expose_provenance().next_multiple_of(HUGE_PAGE);
        let address = start + group * self.window + bytes.start;
        let source = ptr::with_exposed_provenance::<u8>(image + bytes.start);
        // SAFETY: the caller's promise; `new` left room for every group after the alignment.
        unsafe {
            source.copy_to_nonoverlapping(ptr::with_exposed_provenance_mut(address), bytes.len())
        };
        address
    }
}
