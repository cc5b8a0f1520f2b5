//! The buffers through which frames pass, registered once, each with the context of its operation.

use memmap2::{MmapMut, MmapRaw};

use super::link::HEAD;
use super::port::{Context, Local, Port};
use crate::{Access, Error, MAX_PAYLOAD, Result, Span};

/// The longest frame.
pub const SLOT_BYTES: usize = HEAD + MAX_PAYLOAD;
const STRIDE: usize = SLOT_BYTES.next_multiple_of(64);
/// The first so many slots take what arrives, and as many again what leaves.
pub const RECEIVING: usize = 64;
pub const SLOTS: usize = 2 * RECEIVING;

/// They last as long as the process.
pub struct Slots {
    memory: MmapRaw,
    descriptor: usize,
    contexts: &'static [Context],
}

// SAFETY: only the provider touches a context.
unsafe impl Sync for Slots {}
// SAFETY: the same.
unsafe impl Send for Slots {}

impl Slots {
    pub fn new(port: &mut Port) -> Result<&'static Slots> {
        let memory = MmapMut::map_anon(SLOTS * STRIDE).map_err(Error::trying_to("map buffers"))?;
        let memory = MmapRaw::from(memory);
        let span = Span { address: memory.as_ptr().expose_provenance(), len: memory.len() };
        // SAFETY: the memory is leaked below.
        let register = |port: &mut Port| unsafe { port.register(span, Access::Slots) };
        let registration = port.needs_descriptors().then(|| register(port)).transpose();
        let registration =
            registration.map_err(|cause| Error::Libfabric(format!("{cause} (see ulimit -l)")))?;
        let descriptor = registration.map_or(0, |registration| registration.descriptor);
        let contexts = Vec::from_iter((0..SLOTS).map(|_| Context::default())).leak();
        Ok(Box::leak(Box::new(Slots { memory, descriptor, contexts })))
    }

    /// An operation on the first `len` bytes of `slot`.
    #[inline]
    pub fn local(&self, slot: usize, len: usize) -> Local {
        assert!(len <= SLOT_BYTES);
        let context = self.contexts[slot].address();
        let address = self.memory.as_ptr().expose_provenance() + slot * STRIDE;
        Local { span: Span { address, len }, descriptor: self.descriptor, context }
    }

    /// The slot whose operation has this context.
    #[inline]
    pub fn of_context(&self, context: usize) -> Option<usize> {
        let offset = context.checked_sub(self.contexts[0].address())?;
        Some(offset / size_of::<Context>()).filter(|&slot| slot < SLOTS)
    }

    /// # Safety
    /// Nobody else, the provider included, uses the slot while the slice lives.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn bytes(&self, slot: usize, len: usize) -> &mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.local(slot, len).span.address);
        // SAFETY: the caller's promise, and `local` has checked the bounds.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }
}
