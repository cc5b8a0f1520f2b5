//! Files, between real processes and on every back end.

mod access;
mod faults;
mod model;
mod settings;
mod support;
