//! The safe Rust API for messages, collectives and windows, used as a program would use it.
#![forbid(unsafe_code)]

mod collectives;
mod communicators;
mod elements;
mod failures;
mod messages;
mod requests;
mod windows;

use transom::{Communicator, ErrorClass, Result};

#[track_caller]
fn on(ranks: usize, body: impl FnOnce(&Communicator) -> Result<()>) {
    transom::launch(ranks, body).unwrap();
}

#[track_caller]
fn class_of<T>(result: Result<T>) -> ErrorClass {
    result.err().expect("the call should fail").class()
}

/// Long enough that a send waits for its receive.
const LONG: usize = 300_000;
