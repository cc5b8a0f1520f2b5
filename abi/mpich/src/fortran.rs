//! What programs that were compiled with MPICH's Fortran modules import, besides the routines:
//! the modules' own variables and procedures, under the names that gfortran gives them.

use std::mem::MaybeUninit;

transom_abi::fortran_sentinels!(5);

/// Further names for a routine. Each is a jump, so it needs to know nothing of the arguments.
macro_rules! aliases {
    ($($routine:ident: $($name:ident)*;)*) => {$(
        const _: () = {
            unsafe extern "C" {
                fn $routine();
            }
            $(
                #[unsafe(naked)]
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $name() {
                    #[cfg(target_arch = "x86_64")]
                    std::arch::naked_asm!("jmp {}@PLT", sym $routine);
                    #[cfg(target_arch = "aarch64")]
                    std::arch::naked_asm!("b {}", sym $routine);
                }
            )*
        };
    )*};
}
pub(crate) use aliases;

aliases! {
    mpi_dup_fn_: MPI_DUP_FN mpi_dup_fn mpi_dup_fn__;
    mpi_null_copy_fn_: MPI_NULL_COPY_FN mpi_null_copy_fn mpi_null_copy_fn__;
    mpi_null_delete_fn_: MPI_NULL_DELETE_FN mpi_null_delete_fn mpi_null_delete_fn__;
    mpi_comm_dup_fn_: MPI_COMM_DUP_FN mpi_comm_dup_fn mpi_comm_dup_fn__;
    mpi_comm_null_copy_fn_: MPI_COMM_NULL_COPY_FN mpi_comm_null_copy_fn mpi_comm_null_copy_fn__;
    mpi_comm_null_delete_fn_: MPI_COMM_NULL_DELETE_FN mpi_comm_null_delete_fn mpi_comm_null_delete_fn__;
    mpi_type_dup_fn_: MPI_TYPE_DUP_FN mpi_type_dup_fn mpi_type_dup_fn__;
    mpi_type_null_copy_fn_: MPI_TYPE_NULL_COPY_FN mpi_type_null_copy_fn mpi_type_null_copy_fn__;
    mpi_type_null_delete_fn_: MPI_TYPE_NULL_DELETE_FN mpi_type_null_delete_fn mpi_type_null_delete_fn__;
    mpi_win_dup_fn_: MPI_WIN_DUP_FN mpi_win_dup_fn mpi_win_dup_fn__;
    mpi_win_null_copy_fn_: MPI_WIN_NULL_COPY_FN mpi_win_null_copy_fn mpi_win_null_copy_fn__;
    mpi_win_null_delete_fn_: MPI_WIN_NULL_DELETE_FN mpi_win_null_delete_fn mpi_win_null_delete_fn__;
    pmpi_f_sync_reg_: MPI_F_SYNC_REG mpi_f_sync_reg mpi_f_sync_reg__;
    // What `use mpi` calls where the base is a `TYPE(C_PTR)`.
    pmpi_alloc_mem_: mpi_alloc_mem_cptr_ pmpi_alloc_mem_cptr_;
    pmpi_win_allocate_: mpi_win_allocate_cptr_ pmpi_win_allocate_cptr_;
    pmpi_win_allocate_shared_: mpi_win_allocate_shared_cptr_ pmpi_win_allocate_shared_cptr_;
    pmpi_win_shared_query_: mpi_win_shared_query_cptr_ pmpi_win_shared_query_cptr_;
}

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
sizes!("sizeofs": "ch1" 1, "i4" 4, "l4" 4, "r4" 4, "r8" 8, "cx8" 8, "cx16" 16);
sizes!("sizeofs": "ch1v" 1, "i4v" 4, "l4v" 4, "r4v" 4, "r8v" 8, "cx8v" 8, "cx16v" 16);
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
