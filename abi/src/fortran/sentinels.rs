//! `MPI_BOTTOM` and its kin: variables that the library knows by their addresses.
//!
//! They have the names and layouts that MPICH gives them. A program has its own copy of each, and
//! the dynamic linker points the library's references at that.

use crate::prelude::*;

/// Defines the variables, for a face whose status has so many integers.
#[doc(hidden)]
#[macro_export]
macro_rules! fortran_sentinels {
    ($status:literal) => {
        $crate::fortran_sentinels! {
            mpipriv1_: [i32; 2 + $status],
            mpipriv2_: [i32; $status + 1],
            mpiprivc_: [u8; 2],
            mpifcmb5_: [i32; 1],
            mpifcmb9_: [i32; 1],
            mpifcmba_: [i32; 1],
            MPIR_F08_MPI_BOTTOM: [i32; 1],
            MPIR_F08_MPI_IN_PLACE: [i32; 1],
            MPIR_F08_MPI_STATUS_IGNORE_OBJ: [i32; $status],
            MPIR_F08_MPI_STATUSES_IGNORE_OBJ: [i32; $status],
            __mpi_f08_link_constants_MOD_mpi_buffer_automatic: [i32; 1],
            __mpi_f08_link_constants_MOD_mpi_unweighted: [i32; 1],
            __mpi_f08_link_constants_MOD_mpi_weights_empty: [i32; 1],
            __mpi_f08_link_constants_MOD_mpi_errcodes_ignore: [i32; 1],
            __mpi_f08_link_constants_MOD_mpi_argv_null: [u8; 1],
            __mpi_f08_link_constants_MOD_mpi_argvs_null: [u8; 1],
        }
        // How C code recognises them.
        $crate::fortran_sentinels! {
            MPI_F_STATUS_IGNORE = mpipriv1_[2],
            MPI_F_STATUSES_IGNORE = mpipriv2_[0],
            MPI_F08_STATUS_IGNORE = MPIR_F08_MPI_STATUS_IGNORE_OBJ[0],
            MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ[0],
        }
    };
    ($($name:ident = $variable:ident[$index:literal],)*) => {$(
        #[unsafe(no_mangle)]
        static mut $name: *mut i32 = (&raw mut $variable).cast::<i32>().wrapping_add($index);
    )*};
    ($($name:ident: [$element:ty; $len:expr],)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_upper_case_globals)]
        static mut $name: [$element; $len] = [0; $len];
    )*};
}

/// The address of a variable that the leaf defines.
macro_rules! at {
    ($name:ident) => {{
        unsafe extern "C" {
            static $name: u8;
        }
        (&raw const $name).addr()
    }};
}

pub fn automatic() -> usize {
    at!(mpifcmba_)
}

#[inline(always)]
pub fn choice(address: usize) -> usize {
    match address {
        _ if address == at!(mpipriv1_) => mpi::BOTTOM.size(),
        _ if address == at!(mpipriv1_) + 4 => mpi::IN_PLACE.size(),
        _ if address == automatic() => mpi::BUFFER_AUTOMATIC.size(),
        _ => address,
    }
}

/// The same for `mpi_f08`, whose variables are others in MPICH's module.
#[inline(always)]
pub fn f08_choice(address: usize) -> usize {
    match address {
        _ if address == at!(MPIR_F08_MPI_BOTTOM) => mpi::BOTTOM.size(),
        _ if address == at!(MPIR_F08_MPI_IN_PLACE) => mpi::IN_PLACE.size(),
        _ if address == at!(__mpi_f08_link_constants_MOD_mpi_buffer_automatic) => {
            mpi::BUFFER_AUTOMATIC.size()
        }
        _ => choice(address),
    }
}

#[inline(always)]
pub fn statuses(address: usize) -> usize {
    let ignored = [
        at!(mpipriv1_) + 8,
        at!(mpipriv2_),
        at!(MPIR_F08_MPI_STATUS_IGNORE_OBJ),
        at!(MPIR_F08_MPI_STATUSES_IGNORE_OBJ),
    ];
    if ignored.contains(&address) { mpi::STATUS_IGNORE.size() } else { address }
}

pub fn edge_weights(address: usize) -> usize {
    if [at!(mpifcmb5_), at!(__mpi_f08_link_constants_MOD_mpi_unweighted)].contains(&address) {
        mpi::UNWEIGHTED.size()
    } else if [at!(mpifcmb9_), at!(__mpi_f08_link_constants_MOD_mpi_weights_empty)]
        .contains(&address)
    {
        mpi::WEIGHTS_EMPTY.size()
    } else {
        address
    }
}

pub fn error_codes(address: usize) -> usize {
    let ignored = [
        at!(mpipriv2_) + 4 * mpi::F_STATUS_SIZE.size(),
        at!(__mpi_f08_link_constants_MOD_mpi_errcodes_ignore),
    ];
    if ignored.contains(&address) { mpi::ERRCODES_IGNORE.size() } else { address }
}

/// Whether it is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(address: usize) -> bool {
    [
        at!(mpiprivc_),
        at!(mpiprivc_) + 1,
        at!(__mpi_f08_link_constants_MOD_mpi_argv_null),
        at!(__mpi_f08_link_constants_MOD_mpi_argvs_null),
    ]
    .contains(&address)
}
