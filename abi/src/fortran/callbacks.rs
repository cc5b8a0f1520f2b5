//! The predefined callbacks (section 7.7.2), and `MPI_F_sync_reg`.

use super::{Converted, choice, forward, routine};

/// Exports a subroutine under each name, and under the one that MPICH's `mpi_f08` module gives it.
macro_rules! predefined {
    ($($name:ident)*: $parameters:tt $work:block) => {$(
        predefined! { @symbol concat!(stringify!($name), "_"), $parameters $work }
        predefined! { @symbol concat!("__mpi_f08_callbacks_MOD_", stringify!($name)), $parameters $work }
    )*};
    (@symbol $symbol:expr, ($($parameter:tt)*) $work:block) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn subroutine($($parameter)*) $work
        };
    };
}

/// A result that a callback stores. It may not have been initialised.
type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

predefined! {
    mpi_comm_dup_fn mpi_type_dup_fn mpi_win_dup_fn:
    (_: usize, _: usize, _: usize, value: &i64, copy: Out<i64>, flag: Out<i32>, ierror: Out<i32>) {
        copy.write(*value);
        flag.write(1);
        ierror.write(0);
    }
}

predefined! {
    mpi_dup_fn:
    (_: usize, _: usize, _: usize, value: &i32, copy: Out<i32>, flag: Out<i32>, ierror: Out<i32>) {
        copy.write(*value);
        flag.write(1);
        ierror.write(0);
    }
}

predefined! {
    mpi_null_copy_fn mpi_comm_null_copy_fn mpi_type_null_copy_fn mpi_win_null_copy_fn:
    (_: usize, _: usize, _: usize, _: usize, _: usize, flag: Out<i32>, ierror: Out<i32>) {
        flag.write(0);
        ierror.write(0);
    }
}

predefined! {
    mpi_null_delete_fn mpi_comm_null_delete_fn mpi_type_null_delete_fn mpi_win_null_delete_fn:
    (_: usize, _: usize, _: usize, _: usize, ierror: Out<i32>) {
        ierror.write(0);
    }
}

// These are only ever compared.
predefined! {
    mpi_conversion_fn_null mpi_conversion_fn_null_c:
    (_: usize, _: usize, _: usize, _: usize, _: usize, _: usize, ierror: Out<i32>) {
        ierror.write(crate::constants::ERR_CONVERSION.get());
    }
}

pub fn is_no_conversion(address: usize) -> bool {
    unsafe extern "C" {
        fn mpi_conversion_fn_null_();
        fn mpi_conversion_fn_null_c_();
        fn __mpi_f08_callbacks_MOD_mpi_conversion_fn_null();
        fn __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c();
    }
    let all = [
        mpi_conversion_fn_null_,
        mpi_conversion_fn_null_c_,
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null,
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c,
    ];
    all.iter().any(|&function| function as usize == address)
}

// The call alone keeps the compiler from holding the variable in a register.
routine! {
    "MPI_F_sync_reg" [mpi_f_sync_reg_ pmpi_f_sync_reg_ mpi_f_sync_reg_f08ts_ pmpir_f_sync_reg_f08ts_] (buf) -> () {
        std::hint::black_box(choice(buf));
    }
}
// A copy of the variable would be written back over what has arrived meanwhile.
forward! { transom_mpi_f_sync_reg [buf] (buf) -> () => mpi_f_sync_reg_f08ts_ if contiguous mpi_f_sync_reg_ }
forward! { transom_mpi_f_sync_reg_f08ts [buf] (buf) -> () => mpi_f_sync_reg_f08ts_ }
