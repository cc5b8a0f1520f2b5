//! What every C++ program imports from `libmpi_cxx` just by including Open MPI 4.1's `mpi.h`.
//!
//! The bindings themselves left the standard with MPI 3.0, and are not here: the loader refuses a
//! program that uses `MPI::COMM_WORLD`, and names that symbol.

use std::io::Write;
use std::mem::MaybeUninit;

/// An object of any of the handle classes.
#[repr(C)]
struct Instance {
    virtual_table: MaybeUninit<usize>,
    handle: MaybeUninit<usize>,
}

unsafe extern "C" {
    static ompi_mpi_comm_null: u8;
    fn MPI_Type_free(datatype: *mut usize) -> i32;
    fn MPI_Win_free(win: *mut usize) -> i32;
}

/// `MPI::Comm::Comm()`. The class is abstract, so a derived one goes on to set the virtual table.
#[unsafe(export_name = "_ZN3MPI4CommC2Ev")]
extern "C" fn construct_comm(this: &mut Instance) {
    this.handle.write((&raw const ompi_mpi_comm_null).expose_provenance());
}

#[unsafe(export_name = "_ZN3MPI8Datatype4FreeEv")]
extern "C" fn free_datatype(this: &mut Instance) {
    // SAFETY: the pointer is to the object's handle. A failure goes to the error handler.
    unsafe { MPI_Type_free(this.handle.as_mut_ptr()) };
}

#[unsafe(export_name = "_ZN3MPI3Win4FreeEv")]
extern "C" fn free_window(this: &mut Instance) {
    // SAFETY: as in `free_datatype`.
    unsafe { MPI_Win_free(this.handle.as_mut_ptr()) };
}

/// Both serve only `MPI::Op::Init`, which has no way to return an error.
#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback() -> ! {
    let line = "Transom has no C++ bindings: call MPI_Op_create instead of MPI::Op::Init\n";
    drop(std::io::stderr().write_all(line.as_bytes()));
    std::process::abort()
}

#[unsafe(no_mangle)]
extern "C" fn ompi_mpi_cxx_op_intercept() -> ! {
    ompi_op_set_cxx_callback()
}
