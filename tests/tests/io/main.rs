//! Files, between real processes and on every back end.

mod access;
mod benchmark;
mod faults;
mod file_systems;
mod hosts;
mod model;
mod programs;
mod safe;
mod settings;
mod support;
