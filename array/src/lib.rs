//! Distributed arrays for Transom: decomposition, halos, `.npy` files and checkpoints.
//!
//! Nothing here knows the element type at compile time, so Rust, C, Fortran and Python share it
//! all. An [`Array`] is memory that has neighbours; a [`Transfer`] moves cells between ranks, for
//! halos or to another decomposition. Files and checkpoints take a [`Piece`].

mod array;
mod collective;
mod cover;
mod decomposition;
mod disk;
mod element;
mod exchange;
mod layout;
mod literal;
mod piece;
mod scalar;
#[cfg(test)]
mod testing;
mod transfer;

pub mod checkpoint;
pub mod npy;

pub use array::{Array, Surroundings};
pub use decomposition::{Axis, Decomposition, MAX_AXES, Span, product_text, strides};
pub use element::{Element, Field};
pub use exchange::Synchronization;
pub use piece::{Block, Piece, Share};
pub use scalar::{Kind, Scalar};
pub use transfer::Transfer;
