//! Whether HDF5 is making the current call. Only short reads of one rare kind ask.
//!
//! HDF5 is on the stack if a frame lies in an object that holds it. A shared library shows that by
//! defining `H5open`. A program that was linked against another MPI need not export the symbol of
//! its static HDF5, but even stripped it has the source file's name for HDF5's error messages.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;

use crate::prelude::Lock;

/// The source of HDF5's MPI driver.
const DRIVER: &[u8] = b"H5FDmpio.c";

// A weak reference, for which the linker makes a program export the `H5open` that it has.
std::arch::global_asm!(
    ".weak H5open",
    ".pushsection .data.rel.ro.transom_h5open, \"aw\"",
    ".balign 8",
    ".globl transom_h5open",
    ".hidden transom_h5open",
    "transom_h5open: .8byte H5open",
    ".popsection",
);

unsafe extern "C" {
    safe static transom_h5open: usize;
}

/// The program or a shared library.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Object {
    name: CString,
    /// The start and end of its code and constants.
    segments: Vec<(usize, usize)>,
}

#[cold]
pub fn is_calling() -> bool {
    static KNOWN: Lock<BTreeMap<Object, bool>> = Lock::new(BTreeMap::new());
    let mut frames = Vec::new();
    backtrace::trace(|frame| {
        frames.push(frame.ip().addr());
        true
    });
    let is_caller = |object: &Object| {
        frames.iter().any(|&frame| object.holds(frame)) && !object.holds(DRIVER.as_ptr().addr())
    };
    let mut callers = loaded_objects().into_iter().filter(is_caller);
    callers.any(|object| *KNOWN.lock().entry(object).or_insert_with_key(Object::has_hdf5))
}

impl Object {
    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.segments.iter().map(|&(start, end)| start..end)
    }

    fn holds(&self, address: usize) -> bool {
        self.ranges().any(|range| range.contains(&address))
    }

    /// It must have a frame on this thread's stack, which keeps it loaded.
    fn has_hdf5(&self) -> bool {
        let names_driver = |range: Range<usize>| {
            let start = std::ptr::with_exposed_provenance(range.start);
            // SAFETY: the segment is mapped and readable.
            !unsafe { libc::memmem(start, range.len(), DRIVER.as_ptr().cast(), DRIVER.len()) }
                .is_null()
        };
        self.holds(transom_h5open)
            || self.holds(self.find(c"H5open"))
            || self.ranges().any(names_driver)
    }

    /// The address of a symbol of this object or one that it needs, even if it was loaded privately.
    fn find(&self, symbol: &CStr) -> usize {
        // SAFETY: this loads nothing, and gives back the reference that it takes.
        unsafe {
            let handle = libc::dlopen(self.name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if handle.is_null() {
                return 0;
            }
            let address = libc::dlsym(handle, symbol.as_ptr()).addr();
            libc::dlclose(handle);
            address
        }
    }
}

fn loaded_objects() -> Vec<Object> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, and `list` is the vector below.
        let (base, name, headers, list) = unsafe {
            let libc::dl_phdr_info { dlpi_addr, dlpi_name, dlpi_phdr, dlpi_phnum, .. } = *info;
            let headers = std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into());
            (dlpi_addr, CStr::from_ptr(dlpi_name), headers, &mut *list.cast::<Vec<Object>>())
        };
        let constant = headers.iter().filter(|header| {
            header.p_type == libc::PT_LOAD
                && header.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
        });
        let bounds = constant.map(|header| (base + header.p_vaddr, header.p_memsz));
        let segments =
            bounds.map(|(start, len)| (start as usize, (start + len) as usize)).collect();
        list.push(Object { name: name.into(), segments });
        0
    }
    let mut objects = Vec::<Object>::new();
    // SAFETY: the callback only adds to the vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut objects).cast()) };
    objects
}
