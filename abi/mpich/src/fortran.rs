//! What programs that were compiled with MPICH's Fortran modules import, besides the routines:
//! the modules' own variables and procedures, under the names that gfortran gives them.

use std::mem::MaybeUninit;

use transom_abi::{fortran_aliases, fortran_comparisons, fortran_sizes};

transom_abi::fortran_sentinels!(5);

fortran_aliases!(common);

fortran_comparisons!(== "__mpi_constants_MOD_" KIND "eq");
fortran_comparisons!(!= "__mpi_constants_MOD_" KIND "neq");
fortran_comparisons!(== "__mpi_f08_types_MOD_mpi_" KIND "_eq");
fortran_comparisons!(!= "__mpi_f08_types_MOD_mpi_" KIND "_neq");
fortran_comparisons!(== "__mpi_f08_types_MOD_mpi_" KIND "_f08_eq_f");
fortran_comparisons!(!= "__mpi_f08_types_MOD_mpi_" KIND "_f08_neq_f");
fortran_comparisons!(== "__mpi_f08_types_MOD_mpi_" KIND "_f_eq_f08");
fortran_comparisons!(!= "__mpi_f08_types_MOD_mpi_" KIND "_f_neq_f08");

fortran_sizes!("__mpi_sizeofs_MOD_mpi_sizeof_" "": "ch" 1, "i1" 1, "i2" 2, "i" 4, "i8" 8, "l" 4, "r" 4, "d" 8, "cx" 8);
fortran_sizes!("__mpi_sizeofs_MOD_mpi_sizeof_" "": "chv" 1, "i1v" 1, "i2v" 2, "iv" 4, "i8v" 8, "lv" 4, "rv" 4, "dv" 8, "cxv" 8);
fortran_sizes!("__mpi_sizeofs_MOD_mpi_sizeof_" "": "ch1" 1, "i4" 4, "l4" 4, "r4" 4, "r8" 8, "cx8" 8, "cx16" 16);
fortran_sizes!("__mpi_sizeofs_MOD_mpi_sizeof_" "": "ch1v" 1, "i4v" 4, "l4v" 4, "r4v" 4, "r8v" 8, "cx8v" 8, "cx16v" 16);
fortran_sizes!("__mpi_f08_types_MOD_mpi_sizeof_" "": "character" 1, "logical" 4, "xint8" 1, "xint16" 2, "xint32" 4, "xint64" 8);
fortran_sizes!("__mpi_f08_types_MOD_mpi_sizeof_" "": "xreal32" 4, "xreal64" 8, "xreal128" 16, "xcomplex32" 8, "xcomplex64" 16, "xcomplex128" 32);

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
