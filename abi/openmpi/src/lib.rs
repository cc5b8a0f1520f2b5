//! `libmpi.so.40`: the shared C interface, with Open MPI's constants and layouts, and the
//! further symbols that programs built against Open MPI 4.1 or 5.0 import.

mod callbacks;
mod cxx;
#[rustfmt::skip]
mod entries;
mod fortran;
mod objects;

#[unsafe(no_mangle)]
static TRANSOM_FACE: transom_abi::Face = transom_abi::Face::OpenMpi;
