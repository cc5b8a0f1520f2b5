//! `libmpi.so.12`: the shared C interface, with MPICH's constants and layouts, and the
//! further symbols that programs built against MPICH import.

#[rustfmt::skip]
mod entries;
mod fortran;

#[unsafe(no_mangle)]
static TRANSOM_FACE: transom_abi::Face = transom_abi::Face::Mpich;
#[unsafe(no_mangle)]
static TRANSOM_OBJECTS: &[transom_abi::Exported] = &[];

/// What `MPI_COMM_DUP_FN` and its kin expand to.
///
/// # Safety
/// `copy` and `flag` are writable.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _: u32,
    _: i32,
    _: usize,
    value: usize,
    copy: *mut usize,
    flag: *mut i32,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { (*copy, *flag) = (value, 1) };
    0
}
