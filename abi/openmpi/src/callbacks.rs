//! What `MPI_COMM_DUP_FN` and its kin expand to (section 7.7.2).

use std::mem::MaybeUninit;

type Out<'a, T> = &'a mut MaybeUninit<T>;

macro_rules! callbacks {
    ($($duplicate:ident $no_copy:ident $no_delete:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $duplicate(_: usize, _: i32, _: usize, value: usize, copy: Out<usize>, flag: Out<i32>) -> i32 {
            copy.write(value);
            flag.write(1);
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn $no_copy(_: usize, _: i32, _: usize, _: usize, _: usize, flag: Out<i32>) -> i32 {
            flag.write(0);
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn $no_delete(_: usize, _: i32, _: usize, _: usize) -> i32 {
            0
        }
    )*};
}

callbacks! {
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN;
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN;
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN;
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN;
}
