//! `transom heat`, run as a user runs it.

mod inputs;
mod interruptions;
mod results;
mod support;
mod survival;
