//! Datatypes, copy kernels and reduction kernels for Transom (MPI 5.0, chapter 5).
//!
//! A [`Datatype`] remembers how it was built, which gives its bounds and its signature. Where
//! its bytes lie is compiled once into a [`Layout`], which a [`Cursor`] walks. A [`Buffer`] puts
//! a datatype at an address; everything that moves or combines data takes buffers.
//!
//! A position in a buffer is a *packed offset*: the number of data bytes before it in the order
//! of the type map. Nothing here recurses, and only a GPU's buffer leads to a system call.
//!
//! Every copy and every predefined reduction tolerates a race on its data: see [`racy`].

mod buffer;
mod copy;
mod describe;
mod device;
mod error;
pub mod external32;
mod footprint;
mod layout;
mod long_moves;
mod moves;
mod primitive;
pub mod racy;
mod reduce;
mod spares;
mod store_choice;
mod stream;

pub use buffer::{Buffer, Scratch};
pub use copy::{copy, pack, unpack};
pub use describe::{Constructor, Datatype, Distributed, Distribution, Order, Signature};
pub use device::{Inflow, Outflow};
pub use error::{TypeError, TypeErrorClass};
pub use footprint::{Footprint, FootprintKey, Footprints};
pub use layout::{Batch, Cursor, Grid, Layout, Runs};
pub use long_moves::{assume_slow_strings, is_askew, is_awkward};
pub use moves::{Strided, move_run, move_strided, move_word};
pub use primitive::{Format, Primitive, TypeClass, Unit};
pub use reduce::{Builtin, Kernel, Op, Reduction, UserOp};
pub use store_choice::StoreChoice;
pub use stream::Streamer;
