//! `MPI_BOTTOM` and its kin: variables that the library knows by their addresses.
//!
//! The leaf defines them. A program has its own copy of each, and the dynamic linker points the
//! library's references at that.

use crate::face::Exported;
use crate::prelude::*;

/// Where the variables are, for `mpif.h` and then for `mpi_f08`.
#[doc(hidden)]
pub struct Sentinels {
    pub bottom: [Exported; 2],
    pub in_place: [Exported; 2],
    pub automatic: [Exported; 2],
    pub status: [Exported; 2],
    pub statuses: [Exported; 2],
    pub unweighted: [Exported; 2],
    pub weights_empty: [Exported; 2],
    pub error_codes: [Exported; 2],
    pub argv: [Exported; 2],
    pub argvs: [Exported; 2],
}

// SAFETY: each leaf defines this symbol, immutable and with this type.
unsafe extern "Rust" {
    safe static TRANSOM_SENTINELS: Sentinels;
}

/// Defines MPICH's variables, for a face whose status has so many integers. Its other forms serve any names.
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
        $crate::fortran_sentinels! {
            bottom: mpipriv1_ + 0, MPIR_F08_MPI_BOTTOM;
            in_place: mpipriv1_ + 4, MPIR_F08_MPI_IN_PLACE;
            automatic: mpifcmba_ + 0, __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
            status: mpipriv1_ + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ;
            statuses: mpipriv2_ + 0, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
            unweighted: mpifcmb5_ + 0, __mpi_f08_link_constants_MOD_mpi_unweighted;
            weights_empty: mpifcmb9_ + 0, __mpi_f08_link_constants_MOD_mpi_weights_empty;
            error_codes: mpipriv2_ + 4 * $status, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
            argv: mpiprivc_ + 1, __mpi_f08_link_constants_MOD_mpi_argv_null;
            argvs: mpiprivc_ + 0, __mpi_f08_link_constants_MOD_mpi_argvs_null;
        }
        // How C code recognises them.
        $crate::fortran_sentinels! {
            MPI_F_STATUS_IGNORE = mpipriv1_[2],
            MPI_F_STATUSES_IGNORE = mpipriv2_[0],
            MPI_F08_STATUS_IGNORE = MPIR_F08_MPI_STATUS_IGNORE_OBJ[0],
            MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ[0],
        }
    };
    ($($field:ident: $block:ident + $offset:expr, $f08:ident;)*) => {
        #[unsafe(no_mangle)]
        static TRANSOM_SENTINELS: $crate::Sentinels = $crate::Sentinels {$(
            $field: [
                $crate::Exported((&raw const $block).cast::<u8>().wrapping_add($offset)),
                $crate::Exported((&raw const $f08).cast()),
            ],
        )*};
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

#[inline(always)]
fn is_either(address: usize, [classic, f08]: [Exported; 2]) -> bool {
    address == classic.0.addr() || address == f08.0.addr()
}

pub fn automatic() -> usize {
    TRANSOM_SENTINELS.automatic[0].0.addr()
}

#[inline(always)]
fn choice_in(binding: usize, address: usize) -> Option<usize> {
    let Sentinels { bottom, in_place, automatic, .. } = &TRANSOM_SENTINELS;
    match address {
        _ if address == bottom[binding].0.addr() => Some(mpi::BOTTOM.size()),
        _ if address == in_place[binding].0.addr() => Some(mpi::IN_PLACE.size()),
        _ if address == automatic[binding].0.addr() => Some(mpi::BUFFER_AUTOMATIC.size()),
        _ => None,
    }
}

#[inline(always)]
pub fn choice(address: usize) -> usize {
    choice_in(0, address).unwrap_or(address)
}

/// The same for `mpi_f08`, whose variables are others in MPICH's module.
#[inline(always)]
pub fn f08_choice(address: usize) -> usize {
    choice_in(1, address).unwrap_or_else(|| choice(address))
}

#[inline(always)]
pub fn statuses(address: usize) -> usize {
    let Sentinels { status, statuses, .. } = TRANSOM_SENTINELS;
    let is_ignored = is_either(address, status) || is_either(address, statuses);
    if is_ignored { mpi::STATUS_IGNORE.size() } else { address }
}

pub fn edge_weights(address: usize) -> usize {
    match address {
        _ if is_either(address, TRANSOM_SENTINELS.unweighted) => mpi::UNWEIGHTED.size(),
        _ if is_either(address, TRANSOM_SENTINELS.weights_empty) => mpi::WEIGHTS_EMPTY.size(),
        _ => address,
    }
}

pub fn error_codes(address: usize) -> usize {
    let is_ignored = is_either(address, TRANSOM_SENTINELS.error_codes);
    if is_ignored { mpi::ERRCODES_IGNORE.size() } else { address }
}

/// Whether it is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(address: usize) -> bool {
    is_either(address, TRANSOM_SENTINELS.argv) || is_either(address, TRANSOM_SENTINELS.argvs)
}
