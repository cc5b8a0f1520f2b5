//! The hand-written part of each C function. See [`crate::arguments`] for the parameter types.
//!
//! To add one, write `pub fn mpi_name` in a `pub mod` here, with a parameter for each one in its row
//! of `abi/table/functions.txt`. Then run `cargo run -p transom-abi-generator`.

#![allow(clippy::too_many_arguments, reason = "the standard chooses the parameters")]

pub mod arrays;
pub mod attributes;
pub mod collectives;
pub mod communicators;
pub mod constructors;
pub mod datatypes;
pub mod environment;
pub mod errors;
pub mod extensions;
pub mod faults;
pub mod files;
pub mod fortran;
pub mod groups;
pub mod handles;
pub mod info;
pub mod messages;
pub mod operations;
pub mod processes;
pub mod requests;
pub mod sessions;
pub mod statuses;
pub mod tools;
pub mod topologies;
pub mod windows;
