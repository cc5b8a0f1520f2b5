//! The memory that holds a copy of the arrays while they are saved in the background.

use memmap2::{Advice, MmapMut};
use transom_comm::{Error, ErrorClass, Result};
use transom_gpu::{Device, Pinned};

pub(super) struct Snapshot {
    /// Comes first, so that it is dropped first.
    pinned: Option<Pinned>,
    memory: MmapMut,
}

impl Snapshot {
    pub fn new(bytes: usize) -> Result<Snapshot> {
        let refused = |cause| {
            Error::new(ErrorClass::NoMem, format!("cannot copy {bytes} bytes of arrays: {cause}"))
        };
        let memory = MmapMut::map_anon(bytes).map_err(refused)?;
        // Only speed depends on it.
        let _ = memory.advise(Advice::HugePage);
        Ok(Snapshot { pinned: None, memory })
    }

    pub fn len(&self) -> usize {
        self.memory.len()
    }

    /// Its bytes, which a `device` that is to fill some can reach directly.
    pub fn bytes_for(&mut self, device: Option<Device>) -> &mut [u8] {
        if let Some(device) = device.filter(|_| self.pinned.is_none()) {
            let start = self.memory.as_mut_ptr().expose_provenance();
            // SAFETY: the memory is dropped later.
            self.pinned = unsafe { device.pin(start..start + self.len()) };
        }
        &mut self.memory
    }
}
