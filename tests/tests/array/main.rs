//! Distributed arrays, their files and checkpoints.

mod benchmark;
mod bindings;
mod contents;
mod disk_faults;
mod folders;
mod halos;
mod levels;
mod power_cut;
mod python;
mod restarts;
mod support;
mod transfers;
mod tutorial;
