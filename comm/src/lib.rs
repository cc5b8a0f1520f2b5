//! Groups, communicators, messages and collectives: chapters 3, 4, 6, 7 and 8 of MPI 5.0.
//!
//! One engine per process matches and moves messages, behind one lock. Anything
//! with several steps is a future, and anything that blocks does so in [`wait_until`].
//!
//! Operations take a [`Buffer`](transom_datatype::Buffer), whose maker has promised
//! that the memory outlasts them, so they are safe functions. `MPI_PROC_NULL` is
//! left to the language bindings.

mod call;
pub mod check;
mod collective;
mod communicator;
mod construct;
mod context;
mod courier;
mod engine;
mod error;
mod exchange;
mod group;
mod handover;
mod hosts;
mod info;
mod partitioned;
mod patience;
mod point_to_point;
pub mod process_sets;
mod progress;
mod request;
mod runtime;
pub mod settings;
mod short_messages;
mod tasks;
mod text;
pub mod topology;
mod witness;

pub use call::Call;
pub use collective::{Blocks, Persistent, Plain, Plan, Root};
pub use communicator::Communicator;
pub use construct::{Bridge, Line, SplitType, hardware_resources};
pub use context::Context;
pub use courier::{Courier, Inquiries, Service};
pub use error::{Error, ErrorClass, Result};
pub use group::{Group, Similarity};
pub use handover::Handover;
pub use hosts::Hosts;
pub use info::Info;
pub use partitioned::{PartitionedReceive, PartitionedSend};
pub use point_to_point::{Message, Pattern, SendMode, check_tag};
pub use progress::{advance, block_on, progress, until, wait_at_most, wait_until};
pub use request::{Completer, Request, Status};
pub use runtime::{
    abort, abort_because, finalize, host, init, or_abort, promise_one_caller, release, solo, world,
};
pub use tasks::{spawn, spawn_in_background};
pub use text::decode_typed;
pub use topology::{Cartesian, Topology, balance_dims};
pub use transom_diagnose::Need;
pub use transom_transport::{Process, spawn_thread};
pub use witness::{is_asked, lacking};

/// A process's number within a group.
pub type Rank = usize;

/// A message's tag, from 0 to `Tag::MAX`.
pub type Tag = i32;
