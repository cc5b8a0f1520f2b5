//! The C interface: everything that the three ABIs share.
//!
//! A call passes through three layers. A generated *entry* wraps each raw argument by its kind in
//! `abi/table/functions.txt`. [`arguments`] checks it and converts it to the type that the *body*
//! declares. The body, `pub fn mpi_name` in [`bodies`], does the work for the plain and the
//! large-count function on every face. A failure goes to the error handler that the table names.
//!
//! This crate is compiled once. A leaf crate links it into a library and chooses the [`Face`].

#![allow(rustdoc::private_intra_doc_links)]

mod arguments;
mod bodies;
mod calls;
#[rustfmt::skip]
mod constants;
#[doc(hidden)]
pub mod door;
#[doc(hidden)]
pub mod entries;
mod errors;
mod face;
mod fortran;
mod handle;
mod instrumented;
mod objects;
mod prelude;
mod process;
mod shared;
mod table;

#[doc(hidden)]
pub use calls::Label;
pub use face::{Exported, Face, Object};
#[doc(hidden)]
pub use fortran::Sentinels;
#[doc(hidden)]
pub use transom_comm::Call;
