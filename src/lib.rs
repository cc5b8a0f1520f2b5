//! An MPI library built around one-sided communication and parallel file I/O.
//!
//! ```no_run
//! use transom::op::Sum;
//!
//! fn main() -> transom::Result<()> {
//!     transom::launch(4, |world| {
//!         let total = world.all_reduce_value(world.rank(), Sum)?;
//!         println!("rank {} of {}: the ranks add up to {total}", world.rank(), world.size());
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Start with [`launch`] or [`run`], and then [`Communicator`]. Safe code cannot cause undefined
//! behaviour here: ranks that disagree about a type get wrong numbers or an error, never worse.

pub mod array;
mod buffer;
mod communicator;
mod datatype;
mod element;
mod file;
pub mod form;
mod group;
mod launch;
pub mod op;
mod pack;
mod persistent;
mod request;
mod scope;
mod session;
mod status;
mod unwind;
pub mod window;

pub use buffer::{
    Blocks, Buffers, Destination, DestinationBlocks, DeviceSlice, InPlace, Memory, Operand, Source,
    SourceBlocks, View,
};
pub use communicator::{
    Agreement, Any, Arrivals, Attribute, Communicator, Message, Partition, PartitionedReceive,
    PartitionedSend, Peer, Port, SourcePattern, TagPattern,
};
pub use datatype::Datatype;
pub use element::Element;
pub use file::{Conversion, File, FileOptions, Representation, Scalar};
pub use group::Group;
pub use launch::{Launch, launch};
pub use num_complex::Complex;
pub use pack::{pack, pack_external32, unpack, unpack_external32};
pub use persistent::Persistent;
pub use request::{Request, block_on, wait_all, wait_any};
pub use scope::{Scope, scope};
pub use session::{Session, abort, init, run};
pub use status::Status;
pub use transom_comm::{Error, ErrorClass, Info, Rank, Result, Root, SendMode, Similarity, Tag};
pub use transom_datatype::{Distributed, Distribution, Order};
pub use transom_derive::Element;
pub use transom_launch::once;
pub use window::Window;

/// How the ranks of a communicator can be arranged.
pub mod topology {
    pub use transom_comm::topology::{
        Cartesian, DistributedGraph, Edge, Graph, Neighbor, Neighborhood, Topology, balance_dims,
    };
}

/// What `#[derive(Element)]` expands to. It is not for direct use, and may change.
#[doc(hidden)]
pub mod __derive {
    pub use transom_datatype::Datatype as RawDatatype;

    pub use crate::element::{
        Field, NotArray, Saved, saved_structure, stored_structure, structure,
    };
}
