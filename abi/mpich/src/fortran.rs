//! What programs that were compiled with MPICH's Fortran modules import, besides the routines:
//! the modules' own variables and procedures, under the names that gfortran gives them.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicPtr;

transom_abi::fortran_sentinels!(5);

// How C code recognises Fortran's sentinels.
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: AtomicPtr<i32> =
    AtomicPtr::new((&raw mut mpipriv1_).cast::<i32>().wrapping_add(2));
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: AtomicPtr<i32> = AtomicPtr::new((&raw mut mpipriv2_).cast());
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: AtomicPtr<i32> =
    AtomicPtr::new((&raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ).cast());
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: AtomicPtr<i32> =
    AtomicPtr::new((&raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ).cast());

macro_rules! handles {
    ($($name:literal $value:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__mpi_f08_compile_constants_MOD_mpi_", $name))]
            static HANDLE: u32 = $value;
        };
    )*};
}
pub(crate) use handles;

/// `==` and `/=` between two handles, or a handle and an integer.
macro_rules! comparisons {
    ($($kind:literal)*) => {$(
        comparisons! { @ $kind, ==, "eq" }
        comparisons! { @ $kind, !=, "neq" }
    )*};
    (@ $kind:literal, $operator:tt, $word:literal) => {
        comparisons! { @symbol $operator, concat!("__mpi_constants_MOD_", $kind, $word) }
        comparisons! { @symbol $operator, concat!("__mpi_f08_types_MOD_mpi_", $kind, "_", $word) }
        comparisons! { @symbol $operator, concat!("__mpi_f08_types_MOD_mpi_", $kind, "_f08_", $word, "_f") }
        comparisons! { @symbol $operator, concat!("__mpi_f08_types_MOD_mpi_", $kind, "_f_", $word, "_f08") }
    };
    (@symbol $operator:tt, $symbol:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn compare(one: &i32, other: &i32) -> i32 {
                (one $operator other).into()
            }
        };
    };
}
comparisons!("comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win");

/// The specific procedures of `MPI_Sizeof`.
macro_rules! sizes {
    ($module:literal: $($name:literal $bytes:literal),*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__mpi_", $module, "_MOD_mpi_sizeof_", $name))]
            extern "C" fn size_of(_: usize, size: &mut MaybeUninit<i32>, ierror: Option<&mut MaybeUninit<i32>>) {
                size.write($bytes);
                ierror.map(|ierror| ierror.write(0));
            }
        };
    )*};
}
sizes!("sizeofs": "ch" 1, "i1" 1, "i2" 2, "i" 4, "i8" 8, "l" 4, "r" 4, "d" 8, "cx" 8);
sizes!("sizeofs": "chv" 1, "i1v" 1, "i2v" 2, "iv" 4, "i8v" 8, "lv" 4, "rv" 4, "dv" 8, "cxv" 8);
sizes!("f08_types": "character" 1, "logical" 4, "xint8" 1, "xint16" 2, "xint32" 4, "xint64" 8);
sizes!("f08_types": "xreal32" 4, "xreal64" 8, "xreal128" 16, "xcomplex32" 8, "xcomplex64" 16, "xcomplex128" 32);

/// A status has one layout in every binding.
macro_rules! status_conversions {
    ($($name:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__mpi_f08_types_MOD_mpi_status_", $name))]
            extern "C" fn convert(from: &Status, to: &mut Status, ierror: Option<&mut MaybeUninit<i32>>) {
                *to = *from;
                ierror.map(|ierror| ierror.write(0));
            }
        };
    )*};
}
type Status = [MaybeUninit<i32>; 5];
status_conversions!("f082f" "f2f08");
