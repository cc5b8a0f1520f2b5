//! The calls and structures of `cuda.h` that are used, as of CUDA 12.0.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use libloading::os::unix::{Library, RTLD_LAZY};

const LIBRARY: &str = "libcuda.so.1";

/// A context, a stream, a module or a function.
pub type Handle = usize;
pub type Status = c_uint;

pub const OUT_OF_MEMORY: Status = 2;
/// An invalid value, a driver that is not yet or no longer initialized or only a stub, no device,
/// and no context: the answers about an address that cannot be a GPU's.
pub const UNKNOWN_ADDRESS: [Status; 6] = [1, 3, 4, 34, 100, 201];

// Attributes of a pointer.
pub const CONTEXT: c_int = 1;
pub const MEMORY_TYPE: c_int = 2;
pub const SYNC_MEMOPS: c_int = 6;
pub const BUFFER_ID: c_int = 7;
pub const IS_MANAGED: c_int = 8;
pub const DEVICE_ORDINAL: c_int = 9;
pub const RANGE_START_ADDR: c_int = 11;
pub const RANGE_SIZE: c_int = 12;

pub const MEMORYTYPE_DEVICE: u64 = 2;
pub const MEMORYTYPE_UNIFIED: c_uint = 4;
pub const ATTRIBUTE_MAX_PITCH: c_int = 11;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const HOST_PORTABLE: c_uint = 1;
pub const IPC_LAZY_PEER_ACCESS: c_uint = 1;

/// One end of a `CUDA_MEMCPY3D`.
#[derive(Default)]
#[repr(C)]
pub struct End {
    pub x_y_z_and_level: [usize; 4],
    pub memory_type: c_uint,
    pub host: usize,
    pub device: usize,
    pub array_and_reserved: [usize; 2],
    pub pitch: usize,
    pub height: usize,
}

#[repr(C)]
pub struct Copy3D {
    pub from: End,
    pub to: End,
    pub width_height_and_depth: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);

/// Why GPU memory cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("the CUDA driver lacks {0}; Transom needs that of CUDA 12.0 or later")]
    Lacks(&'static str),
    #[error("the CUDA driver's {call} has failed with {}", name_of(*status))]
    Failed { call: &'static str, status: Status },
}

impl Error {
    /// Whether the cause is a lack of memory.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Error::Failed { status: OUT_OF_MEMORY, .. })
    }
}

macro_rules! driver {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case, reason = "the driver's names")]
        pub struct Driver {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl Driver {
            fn of(library: &'static Library) -> Result<Driver, Error> {
                // SAFETY: these are the signatures of `cuda.h`, and the library stays loaded.
                unsafe {
                    Ok(Driver {$(
                        $name: *library.get(stringify!($name)).map_err(|_| Error::Lacks(stringify!($name)))?,
                    )*})
                }
            }
        }
    };
}

driver! {
    cuGetErrorName(Status, *mut *const c_char);
    cuPointerGetAttributes(c_uint, *const c_int, *const *mut u64, usize);
    cuPointerSetAttribute(*const c_uint, c_int, usize);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxGetCurrent(*mut Handle);
    cuCtxGetDevice(*mut c_int);
    cuCtxGetId(Handle, *mut u64);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuStreamCreate(*mut Handle, c_uint);
    cuStreamSynchronize(Handle);
    cuMemAlloc_v2(*mut usize, usize);
    cuMemHostAlloc(*mut usize, usize, c_uint);
    cuMemFreeHost(usize);
    cuMemHostRegister_v2(usize, usize, c_uint);
    cuMemHostUnregister(usize);
    cuMemcpyAsync(usize, usize, usize, Handle);
    cuMemcpy3DAsync_v2(*const Copy3D, Handle);
    cuModuleLoadData(*mut Handle, *const c_char);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
        *const *const usize, *const c_void
    );
    cuIpcGetMemHandle(*mut IpcHandle, usize);
    cuIpcOpenMemHandle_v2(*mut usize, IpcHandle, c_uint);
    cuIpcCloseMemHandle(usize);
}

/// Calls the driver, which has been found, and gives a `Result`.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        match ($crate::driver::found().$name)($($argument),*) {
            0 => Ok(()),
            status => Err($crate::Error::Failed { call: stringify!($name), status }),
        }
    };
}
pub(crate) use call;

static DRIVER: OnceLock<Result<Driver, Error>> = OnceLock::new();

/// The driver, if the process has loaded it by now.
pub fn find() -> Result<Option<&'static Driver>, Error> {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    if DRIVER.get().is_none() {
        let loads = count_loads();
        // Pairs with the Release store below, after which another thread's find is in `DRIVER`.
        if LOADS_SEEN.load(Acquire) != loads {
            // SAFETY: it runs no code of the library, since it loads none.
            let library = unsafe { Library::open(Some(LIBRARY), RTLD_LAZY | libc::RTLD_NOLOAD) };
            if let Ok(library) = library {
                DRIVER.get_or_init(|| Driver::of(Box::leak(Box::new(library))));
            }
            LOADS_SEEN.store(loads, Release);
        }
    }
    DRIVER.get().map(|driver| driver.as_ref().map_err(Error::clone)).transpose()
}

pub fn found() -> &'static Driver {
    DRIVER.get().and_then(|driver| driver.as_ref().ok()).expect("a device has a driver")
}

/// How often the process has loaded a library. To ask by name would search the file system.
fn count_loads() -> u64 {
    unsafe extern "C" fn note(
        first: *mut libc::dl_phdr_info,
        _: usize,
        count: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an entry, and the pointer from below.
        unsafe { *count.cast() = (*first).dlpi_adds };
        1
    }
    let mut count = 0_u64;
    // SAFETY: the callback fills `count`.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut count).cast()) };
    count
}

fn name_of(status: Status) -> String {
    let mut name = std::ptr::null();
    // SAFETY: on success it gives static text.
    unsafe {
        match call!(cuGetErrorName(status, &mut name)) {
            Ok(()) => CStr::from_ptr(name).to_string_lossy().into(),
            Err(_) => format!("error {status}"),
        }
    }
}
