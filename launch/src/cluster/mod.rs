//! A job on several hosts: `mpiexec` starts an agent on each, which is the launcher there.

mod agent;
mod deadlock;
mod head;
mod login;
mod wire;

use std::ffi::OsString;
use std::net::IpAddr;

pub use agent::serve_as_agent;
pub(crate) use agent::{Command, Uplink};
pub(crate) use head::run;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use transom_transport::Layout;

/// Where the ranks of a job run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    /// The hosts' names. Each has at least one rank.
    pub hosts: Vec<String>,
    /// For each rank, the index of its host.
    #[serde(serialize_with = "write_layout", deserialize_with = "read_layout")]
    pub layout: Layout,
    /// What runs a command on a host, given the two as further arguments. Without it that is
    /// `ssh`, or nothing for a name of this machine.
    pub remote_shell: Vec<OsString>,
    /// The command that calls [`serve_as_agent`], the same on every host.
    pub agent: Vec<OsString>,
    /// The interface on which ranks listen, if not the one that their host's name leads to.
    pub interface: Option<String>,
}

fn write_layout<S: Serializer>(layout: &Layout, to: S) -> Result<S::Ok, S::Error> {
    layout.as_bytes().serialize(to)
}

fn read_layout<'de, D: Deserializer<'de>>(from: D) -> Result<Layout, D::Error> {
    Vec::deserialize(from).map(|bytes| Layout::from_bytes(&bytes))
}

/// Whether `name` plainly means this machine.
pub fn is_this_host(name: &str) -> bool {
    let own = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let names = ["localhost", &own, own.split('.').next().unwrap_or_default()];
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
        || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
