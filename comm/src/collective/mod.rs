//! Collectives.

#[derive(Default)]
pub(crate) struct State;
