//! Distributed arrays, their files and checkpoints, and `transom heat`.

mod bindings;
mod disk_faults;
mod folders;
mod power_cut;
mod support;
