//! Distributed arrays, their files and checkpoints.

mod benchmark;
mod bindings;
mod disk_faults;
mod folders;
mod halos;
mod power_cut;
mod restarts;
mod support;
