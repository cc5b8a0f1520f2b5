//! Mapping the GPU memory of another process of this host, by CUDA's IPC handles.
//!
//! Whatever the driver refuses here, such as managed memory, goes through the host instead.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::driver::{IPC_LAZY_PEER_ACCESS, IpcHandle, call};
use crate::{Allocation, Device, locked, policy};

/// Opening a handle takes as long as copying many megabytes, so this many stay open. Each keeps its
/// allocation from being given back.
const KEPT_IMPORTS: usize = 32;

/// The one that was used last is at the back.
static KEPT: Mutex<VecDeque<Arc<Import>>> = Mutex::new(VecDeque::new());

/// What another process needs to map an allocation.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Export {
    handle: [u8; 64],
    /// Its addresses in its owner.
    start: usize,
    end: usize,
    id: u64,
}

impl Export {
    /// That of the allocation which holds all `len` bytes at `address`.
    pub fn of(address: usize, len: usize) -> Option<Export> {
        let Allocation { device, bytes, is_managed, id } = Allocation::at(address).ok()??;
        if is_managed || !policy().shares || address + len > bytes.end {
            return None;
        }
        let mut handle = IpcHandle([0; 64]);
        // SAFETY: it fills the handle.
        device.within(|| unsafe { call!(cuIpcGetMemHandle(&mut handle, bytes.start)) }).ok()?;
        Some(Export { handle: handle.0, start: bytes.start, end: bytes.end, id })
    }
}

/// Another process's allocation, mapped until this is dropped.
pub struct Import {
    device: Device,
    owner: usize,
    export: Export,
    start: usize,
}

impl Import {
    /// Where this process has the `len` bytes that the owner has at `address`, if they lie in it.
    pub fn address_of(&self, address: usize, len: usize) -> Option<usize> {
        let offset = address.checked_sub(self.export.start)?;
        (len <= self.export.end.checked_sub(address)?).then_some(self.start + offset)
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        // SAFETY: it is open. This fails only if the context is gone, and the mapping with it.
        let _ = self.device.within(|| unsafe { call!(cuIpcCloseMemHandle(self.start)) });
    }
}

impl Device {
    /// Maps what the process numbered `owner` has exported.
    pub fn import(self, owner: usize, export: &Export) -> Option<Import> {
        // An older allocation at these addresses has been freed, and would stand in the way.
        let is_stale =
            |old: &Export| old != export && old.start < export.end && export.start < old.end;
        locked(&KEPT).retain(|import| import.owner != owner || !is_stale(&import.export));
        let (mut start, handle) = (0, IpcHandle(export.handle));
        // SAFETY: it fills the address, and refuses a handle that is none.
        let open =
            || unsafe { call!(cuIpcOpenMemHandle_v2(&mut start, handle, IPC_LAZY_PEER_ACCESS)) };
        self.within(open).ok().map(|()| Import { device: self, owner, export: *export, start })
    }

    /// The same, and keeps it for the next time.
    pub fn import_and_keep(self, owner: usize, export: &Export) -> Option<Arc<Import>> {
        let is_it = |it: &Arc<Import>| (it.device, it.owner, &it.export) == (self, owner, export);
        let mut kept = locked(&KEPT);
        let known = kept.iter().rposition(is_it).and_then(|place| kept.remove(place));
        drop(kept);
        let import = known.or_else(|| self.import(owner, export).map(Arc::new))?;
        let mut kept = locked(&KEPT);
        if kept.len() >= KEPT_IMPORTS {
            kept.pop_front();
        }
        kept.push_back(import.clone());
        Some(import)
    }
}

/// Closes the imports that have been kept.
pub fn close_imports() {
    locked(&KEPT).clear();
}
