//! Distributed arrays: split over the ranks, with halos, `.npy` files and checkpoints.
//!
//! ```
//! use transom::array::{Array, Decomposition};
//!
//! transom::launch(3, |world| {
//!     let ring = Decomposition::new([12]).halo(1).periodic(0);
//!     let mut cells = Array::<i64, _>::new(world, &ring)?;
//!     cells.fill_with(|index| index as i64);
//!     cells.exchange_halos()?;
//!     let first = cells.local()[0];
//!     assert_eq!(cells.with_halos()[0], (first + 11) % 12);
//!     Ok(())
//! })?;
//! # Ok::<(), transom::Error>(())
//! ```

mod checkpoint;
mod decomposition;
mod distributed;
pub mod npy;
mod number;
mod pieces;

pub use checkpoint::{Checkpoints, Restore, Restored, Save, Saved};
pub use decomposition::Decomposition;
pub use distributed::{AnyArray, Array, HaloExchange, exchange_halos};
/// The crate that local data is viewed through.
pub use ndarray;
pub use number::Number;
pub use transom_array::Synchronization;
