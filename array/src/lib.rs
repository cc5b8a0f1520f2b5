//! Distributed arrays for Transom: decomposition, halos, `.npy` files and checkpoints.
//!
//! Nothing here knows the element type at compile time. An [`Array`] owns its memory and
//! exchanges halos; files and checkpoints take a [`Piece`], which can also describe memory
//! that a C or Fortran program has divided in its own way.

mod array;
mod collective;
mod decomposition;
mod disk;
mod halo;
mod piece;
mod scalar;
#[cfg(test)]
mod testing;

pub mod checkpoint;
pub mod npy;

pub use array::Array;
pub use decomposition::{Axis, Decomposition, MAX_AXES, Span, product_text, strides};
pub use halo::Synchronization;
pub use piece::{Block, Piece};
pub use scalar::{Kind, Scalar};
