//! `libmpi_abi.so.1`: the shared C interface, with the constants and layouts of MPI 5.0, chapter 20.

#[rustfmt::skip]
mod entries;

#[unsafe(no_mangle)]
static TRANSOM_FACE: transom_abi::Face = transom_abi::Face::Standard;
#[unsafe(no_mangle)]
static TRANSOM_OBJECTS: &[transom_abi::Exported] = &[];

transom_abi::fortran_sentinels!(8);
