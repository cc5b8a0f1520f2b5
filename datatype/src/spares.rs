//! Keeps a few large blocks of scratch memory for the next call.
//!
//! The allocator would give them back to the kernel, and their page faults take longer than a
//! reduction of the same size.

use std::alloc::Layout;
use std::ops::RangeInclusive;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

const KEPT_SIZES: RangeInclusive<usize> = 32 << 10..=1 << 20;
const MOST_KEPT_BYTES: usize = 4 << 20;
const PAGE: usize = 4096;

static KEPT: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

/// Uninitialised memory that it owns.
#[derive(Debug)]
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its memory, like a `Box`.
unsafe impl Send for Allocation {}
// SAFETY: it never touches that memory itself.
unsafe impl Sync for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `Block::new` allocated it with this layout.
        unsafe { std::alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// Uninitialised memory, which is kept or freed when this is dropped.
#[derive(Debug)]
pub(crate) struct Block(Option<Allocation>);

impl Block {
    pub fn new(bytes: usize, alignment: usize) -> Option<Block> {
        let mut layout = Layout::from_size_align(bytes.max(1), alignment).ok()?;
        if KEPT_SIZES.contains(&bytes) {
            layout =
                Layout::from_size_align(bytes.next_power_of_two(), alignment.max(PAGE)).ok()?;
            let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(index) = kept.iter().rposition(|it| it.layout == layout) {
                return Some(Block(Some(kept.remove(index))));
            }
        }
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { std::alloc::alloc(layout) })?;
        Some(Block(Some(Allocation { start, layout })))
    }

    pub fn address(&self) -> usize {
        self.0.as_ref().map_or(0, |it| it.start.as_ptr().expose_provenance())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(allocation) = self.0.take_if(|it| KEPT_SIZES.contains(&it.layout.size())) else {
            return;
        };
        let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        kept.push(allocation);
        while kept.iter().map(|it| it.layout.size()).sum::<usize>() > MOST_KEPT_BYTES {
            kept.remove(0);
        }
    }
}
