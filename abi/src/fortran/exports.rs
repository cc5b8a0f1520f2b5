//! How a leaf exports what programs that were compiled with another library's modules import.

/// Further names for a routine. Each is a jump, so it needs to know nothing of the arguments.
#[doc(hidden)]
#[macro_export]
macro_rules! fortran_aliases {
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
    // Those that no table gives.
    (common) => {
        $crate::fortran_aliases! {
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
    };
}

/// The handles of `mpi_f08` as variables, under each prefix.
#[doc(hidden)]
#[macro_export]
macro_rules! fortran_handles {
    ($prefix:literal: $($name:literal $value:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $name))]
            static HANDLE: u32 = $value;
        };
    )*};
    ($prefix:literal $other:literal: $($handles:tt)*) => {
        $crate::fortran_handles! { $prefix: $($handles)* }
        $crate::fortran_handles! { $other: $($handles)* }
    };
}

/// An operator between two handles of each kind, or a handle and an integer.
#[doc(hidden)]
#[macro_export]
macro_rules! fortran_comparisons {
    ($operator:tt $before:literal KIND $after:expr) => {
        $crate::fortran_comparisons! { @ $operator $before $after, "comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win" }
    };
    (@ $operator:tt $before:literal $after:expr, $($kind:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!($before, $kind, $after))]
            extern "C" fn compare(one: &i32, other: &i32) -> i32 {
                (one $operator other).into()
            }
        };
    )*};
}

/// The specific procedures of `MPI_Sizeof`, by what stands before and after each type's name.
#[doc(hidden)]
#[macro_export]
macro_rules! fortran_sizes {
    ($before:literal $after:literal: $($name:literal $bytes:literal),*) => {$(
        const _: () = {
            use std::mem::MaybeUninit;
            #[unsafe(export_name = concat!($before, $name, $after))]
            extern "C" fn size_of(_: usize, size: &mut MaybeUninit<i32>, ierror: Option<&mut MaybeUninit<i32>>) {
                size.write($bytes);
                ierror.map(|ierror| ierror.write(0));
            }
        };
    )*};
}
