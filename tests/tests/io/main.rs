//! Files, between real processes and on every back end.

mod access;
mod faults;
mod hosts;
mod model;
mod programs;
mod safe;
mod settings;
mod support;
