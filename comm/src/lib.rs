//! Groups, communicators, messages and collectives: chapters 3, 4, 6, 7 and 8 of MPI 5.0.
//!
//! One engine per process matches and moves messages, behind one lock. Anything
//! with several steps is a future, and anything that blocks does so in [`wait_until`].
//!
//! Operations take a [`Buffer`](transom_datatype::Buffer), whose maker has promised
//! that the memory outlasts them, so they are safe functions. `MPI_PROC_NULL` is
//! left to the language bindings.

mod abort;
mod blocked;
mod call;
pub mod check;
mod collective;
mod communicator;
mod completion;
mod construct;
mod context;
mod engine;
mod envelope;
mod error;
mod exchange;
mod fault;
mod gpu;
mod group;
mod hosts;
mod info;
pub mod last_words;
mod life_cycle;
mod partitioned;
mod point_to_point;
pub mod process_sets;
pub mod profile;
mod progress;
mod request;
mod service;
pub mod settings;
mod short_messages;
mod state;
mod tasks;
pub mod topology;

pub use abort::{abort, abort_because, or_abort};
pub use blocked::polling::note_rereading;
pub use blocked::{is_asked, lacking};
pub use call::Call;
pub use collective::{Blocks, Errand, Persistent, Plain, Plan, Root};
pub use communicator::Communicator;
pub use completion::Status;
pub use construct::{Bridge, Line, SplitType, hardware_resources};
pub use context::Context;
pub use engine::{Answers, CopyPath, CopyPaths, Handler, Query, Requester, Stretch};
pub use error::{Error, ErrorClass, Result};
pub use exchange::Exchange;
pub use fault::Agreement;
pub use gpu::{memory_kinds, takes_gpu_memory};
pub use group::{Group, Similarity};
pub use hosts::Hosts;
pub use info::Info;
pub use life_cycle::{finalize, init, is_last_user, promise_one_caller, release, solo, world};
pub use partitioned::{PartitionedReceive, PartitionedSend};
pub use point_to_point::{Message, Pattern, SendMode, check_tag};
pub use progress::{
    advance, block_on, progress, try_wait_until, until, wait_at_most, wait_unless, wait_until,
};
pub use request::{Completer, Request, spawn};
pub use service::Service;
pub use state::host;
pub use topology::{Cartesian, Topology, balance_dims};
pub use transom_diagnose::Need;
pub use transom_transport::{Helper, Process};

/// A process's number within a group.
pub type Rank = usize;

/// A message's tag, from 0 to `Tag::MAX`.
pub type Tag = i32;
