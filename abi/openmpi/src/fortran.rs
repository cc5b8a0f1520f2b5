//! What programs that were compiled with Open MPI's Fortran modules import, besides the routines:
//! its common blocks, and the modules' own procedures under the names that gfortran gives them.

use transom_abi::{
    fortran_aliases, fortran_comparisons, fortran_handles, fortran_sentinels, fortran_sizes,
};

fortran_sentinels! {
    mpi_fortran_bottom_: [i32; 1],
    mpi_fortran_in_place_: [i32; 1],
    mpi_fortran_buffer_automatic_: [i32; 1],
    mpi_fortran_status_ignore_: [i32; 6],
    mpi_fortran_statuses_ignore_: [i32; 6],
    mpi_fortran_unweighted_: [i32; 1],
    mpi_fortran_weights_empty_: [i32; 1],
    mpi_fortran_errcodes_ignore_: [i32; 1],
    mpi_fortran_argv_null_: [u8; 1],
    mpi_fortran_argvs_null_: [u8; 1],
}
fortran_sentinels! {
    bottom: mpi_fortran_bottom_ + 0, mpi_fortran_bottom_;
    in_place: mpi_fortran_in_place_ + 0, mpi_fortran_in_place_;
    automatic: mpi_fortran_buffer_automatic_ + 0, mpi_fortran_buffer_automatic_;
    status: mpi_fortran_status_ignore_ + 0, mpi_fortran_status_ignore_;
    statuses: mpi_fortran_statuses_ignore_ + 0, mpi_fortran_statuses_ignore_;
    unweighted: mpi_fortran_unweighted_ + 0, mpi_fortran_unweighted_;
    weights_empty: mpi_fortran_weights_empty_ + 0, mpi_fortran_weights_empty_;
    error_codes: mpi_fortran_errcodes_ignore_ + 0, mpi_fortran_errcodes_ignore_;
    argv: mpi_fortran_argv_null_ + 0, mpi_fortran_argv_null_;
    argvs: mpi_fortran_argvs_null_ + 0, mpi_fortran_argvs_null_;
}
fortran_sentinels! {
    MPI_F_STATUS_IGNORE = mpi_fortran_status_ignore_[0],
    MPI_F_STATUSES_IGNORE = mpi_fortran_statuses_ignore_[0],
    MPI_F08_STATUS_IGNORE = mpi_fortran_status_ignore_[0],
    MPI_F08_STATUSES_IGNORE = mpi_fortran_statuses_ignore_[0],
}

// Early releases of 4.1 name these without their `_t`.
fortran_handles!("ompi_f08_mpi_": "int8" 58 "uint8" 59 "int16" 60 "uint16" 61);
fortran_handles!("ompi_f08_mpi_": "int32" 62 "uint32" 63 "int64" 64 "uint64" 65);

fortran_aliases!(common);
fortran_aliases! {
    pmpi_f_sync_reg_: mpi_f_sync_reg_f08_ pmpi_f_sync_reg_f08_;
}

// The types lie in one module in 4.1, and in another in 5.0.
fortran_comparisons!(== "__mpi_f08_types_MOD_ompi_" KIND "_op_eq");
fortran_comparisons!(!= "__mpi_f08_types_MOD_ompi_" KIND "_op_ne");
fortran_comparisons!(== "__mpi_types_MOD_ompi_" KIND "_op_eq");
fortran_comparisons!(!= "__mpi_types_MOD_ompi_" KIND "_op_ne");

/// `MPI_Sizeof` has a procedure for each type and rank.
macro_rules! sizes {
    ($($rank:literal)*) => {$(
        sizes!("mpi_sizeof_", $rank);
        sizes!("pmpi_sizeof_", $rank);
    )*};
    ($before:literal, $rank:literal) => {
        fortran_sizes!($before $rank: "character" 1, "logical" 4, "int8" 1, "int16" 2, "int32" 4, "int64" 8);
        fortran_sizes!($before $rank: "real32" 4, "real64" 8, "real128" 16);
        fortran_sizes!($before $rank: "complex32" 8, "complex64" 16, "complex128" 32);
    };
}
sizes!("_scalar_" "_r1_" "_r2_" "_r3_" "_r4_" "_r5_" "_r6_" "_r7_");
sizes!("_r8_" "_r9_" "_r10_" "_r11_" "_r12_" "_r13_" "_r14_" "_r15_");
