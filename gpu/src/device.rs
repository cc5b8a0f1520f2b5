//! Which GPU an address belongs to.

use std::ffi::c_int;
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use crate::driver::{self, Handle, call};
use crate::stream::Lane;
use crate::{Error, is_expected, locked};

/// A GPU, as one of the program's contexts sees it.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static Context);

pub(crate) struct Context {
    handle: Handle,
    /// A context that is destroyed may leave its handle to another, but not this.
    id: u64,
    ordinal: c_int,
    pub most_pitch: usize,
    pub lanes: Mutex<Vec<Lane>>,
    pub kernel: OnceLock<Handle>,
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "GPU {}", self.0.ordinal)
    }
}

/// Device or managed memory, as the program has allocated it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Allocation {
    pub device: Device,
    pub bytes: Range<usize>,
    pub is_managed: bool,
    /// No other of this process has it, then or later.
    pub(crate) id: u64,
}

impl Allocation {
    /// The one that holds `address`. Pinned memory counts as the host's.
    pub fn at(address: usize) -> Result<Option<Allocation>, Error> {
        use driver::*;
        if !is_expected() || find()?.is_none() {
            return Ok(None);
        }
        let asked = [
            MEMORY_TYPE,
            IS_MANAGED,
            CONTEXT,
            DEVICE_ORDINAL,
            RANGE_START_ADDR,
            RANGE_SIZE,
            BUFFER_ID,
            SYNC_MEMOPS,
        ];
        // Each answer fills the low bytes of its word.
        let mut answers = [0_u64; 8];
        let places = answers.each_mut().map(std::ptr::from_mut);
        // SAFETY: there is a place for each attribute, and none is longer than a word.
        match unsafe { call!(cuPointerGetAttributes(8, asked.as_ptr(), places.as_ptr(), address)) }
        {
            Err(Error::Failed { status, .. }) if UNKNOWN_ADDRESS.contains(&status) => {
                return Ok(None);
            }
            outcome => outcome?,
        }
        let [kind, is_managed, context, ordinal, start, len, id, is_synchronous] = answers;
        if kind != MEMORYTYPE_DEVICE && is_managed == 0 {
            return Ok(None);
        }
        let device = match context {
            0 => Device::primary(ordinal as c_int)?,
            handle => Device::of(handle as Handle)?,
        };
        // Otherwise `cudaMemcpy` may return before the data is there, and programs count on it being so.
        // SAFETY: the value is the `unsigned` that this attribute takes, and 0 is the default stream.
        let settle = || unsafe {
            // Pooled and mapped memory refuses, and has no such calls.
            let is_set = call!(cuPointerSetAttribute(&1, SYNC_MEMOPS, address)).is_ok();
            if is_set { call!(cuStreamSynchronize(0)) } else { Ok(()) }
        };
        if is_synchronous == 0 {
            device.within(settle)?;
        }
        let bytes = start as usize..(start + len) as usize;
        Ok(Some(Allocation { device, bytes, is_managed: is_managed != 0, id }))
    }
}

/// Whether the processor is known to be able to touch `address`.
pub fn is_of_host(address: usize) -> bool {
    matches!(Allocation::at(address), Ok(None))
}

impl Device {
    /// That of this thread's context, if it has one.
    pub fn current() -> Option<Device> {
        let mut handle = 0;
        driver::find().ok().flatten().filter(|_| is_expected())?;
        // SAFETY: it fills the handle.
        unsafe { call!(cuCtxGetCurrent(&mut handle)) }.ok().filter(|()| handle != 0)?;
        Device::of(handle).ok()
    }

    /// Its number among those that the process sees.
    pub fn ordinal(self) -> i32 {
        self.0.ordinal
    }

    /// For memory that belongs to no context. One reference is kept for each context.
    fn primary(ordinal: c_int) -> Result<Device, Error> {
        static RETAINED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let (mut gpu, mut handle) = (0, 0);
        // SAFETY: each fills its first argument.
        unsafe {
            call!(cuDeviceGet(&mut gpu, ordinal))?;
            call!(cuDevicePrimaryCtxRetain(&mut handle, gpu))?;
        }
        let (device, mut retained) = (Device::of(handle), locked(&RETAINED));
        match device {
            Ok(device) if !retained.contains(&device) => retained.push(device),
            // SAFETY: it has been retained above.
            _ => unsafe { call!(cuDevicePrimaryCtxRelease_v2(gpu)) }?,
        }
        device
    }

    fn of(handle: Handle) -> Result<Device, Error> {
        static KNOWN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let (mut id, mut ordinal, mut most_pitch) = (0, 0, 0);
        // SAFETY: the driver has given the handle.
        unsafe { call!(cuCtxGetId(handle, &mut id)) }?;
        let mut known = locked(&KNOWN);
        if let Some(&device) = known.iter().find(|device| device.0.id == id) {
            return Ok(device);
        }
        let lane = within(handle, || {
            // SAFETY: each fills its first argument.
            unsafe {
                call!(cuCtxGetDevice(&mut ordinal))?;
                call!(cuDeviceGetAttribute(&mut most_pitch, driver::ATTRIBUTE_MAX_PITCH, ordinal))?;
            }
            Lane::new()
        })?;
        let (most_pitch, lanes) = (most_pitch as usize, vec![lane].into());
        let context = Context { handle, id, ordinal, most_pitch, lanes, kernel: OnceLock::new() };
        known.push(Device(Box::leak(Box::new(context))));
        Ok(known[known.len() - 1])
    }

    /// Runs `calls` in its context, and leaves the thread with the one that it had.
    pub(crate) fn within<T>(self, calls: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        within(self.0.handle, calls)
    }

    /// Lets copies reach the host's `bytes` directly, if the driver has room for that.
    ///
    /// # Safety
    /// They stay mapped until the result is dropped.
    pub unsafe fn pin(self, bytes: Range<usize>) -> Option<Pinned> {
        let (address, flags) = (bytes.start, driver::HOST_PORTABLE);
        // SAFETY: the caller's promise.
        let register = || unsafe { call!(cuMemHostRegister_v2(address, bytes.len(), flags)) };
        self.within(register).ok().map(|()| Pinned { device: self, address })
    }
}

fn within<T>(context: Handle, calls: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    // SAFETY: the driver has given the handle, and refuses it once it is destroyed.
    unsafe { call!(cuCtxPushCurrent_v2(context)) }?;
    let outcome = calls();
    // SAFETY: it pops what was pushed above.
    let popped = unsafe { call!(cuCtxPopCurrent_v2(&mut 0)) };
    outcome.and_then(|value| popped.map(|()| value))
}

/// Memory of the host that is pinned until this is dropped.
pub struct Pinned {
    device: Device,
    address: usize,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it is registered. This fails only if the context is gone, and the registration with it.
        let _ = self.device.within(|| unsafe { call!(cuMemHostUnregister(self.address)) });
    }
}
