//! Tests of Transom between real processes.

mod c;
mod hosts;
mod installed;
mod python;

pub use c::{Abi, CProgram, run_on_both_abis, run_on_every_abi, strict_fabric};
pub use hosts::{HOSTS, across_hosts, across_hosts_with};
pub use installed::{Finished, installed, prefix, source_folder};
pub use python::python;
