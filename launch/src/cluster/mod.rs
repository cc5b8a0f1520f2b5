//! A job on several hosts: `mpiexec` starts an agent on each, which is the launcher there.

mod agent;
mod head;
mod login;
mod watching;
mod wire;

use std::ffi::OsString;
use std::net::IpAddr;

pub use agent::serve_as_agent;
pub(crate) use agent::{Command, Uplink};
pub(crate) use head::run;
pub use login::RemoteShell;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use transom_transport::Layout;

use crate::Program;
use crate::hosts::{Order, Placement, Turns, renumber};

/// Where the ranks of a job run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    /// The hosts' names. Each has at least one rank.
    pub hosts: Vec<String>,
    /// For each rank, the index of its host.
    #[serde(serialize_with = "write_layout", deserialize_with = "read_layout")]
    pub layout: Layout,
    /// What runs a command on a host.
    pub remote_shell: RemoteShell,
    /// The command that calls [`serve_as_agent`], the same on every host.
    pub agent: Vec<OsString>,
    /// The interface on which ranks listen, if not the one that their host's name leads to.
    pub interface: Option<String>,
}

impl Cluster {
    /// Deals out the ranks of `programs`, unless they all stay with the launcher. One that names no
    /// hosts goes on with the first that any names. `choose` says how the hosts are reached.
    pub fn place(
        programs: &[Program],
        order: Order,
        choose: impl FnOnce(&[String]) -> Result<RemoteShell, String>,
    ) -> Result<Option<Cluster>, String> {
        let lists = || programs.iter().map(|program| &program.hosts);
        let Some(common) = lists().find(|list| !list.is_empty()) else { return Ok(None) };
        let mut in_common = Turns::new(common, order.turn);
        let mut placement = Placement::new(lists().flatten());
        for Program { hosts, ranks, .. } in programs {
            let first = placement.host_of_rank.len();
            match hosts.is_empty() || std::ptr::eq(hosts, common) {
                true => placement.place(&mut in_common, *ranks)?,
                false => placement.place(&mut Turns::new(hosts, order.turn), *ranks)?,
            }
            order.renumbering.inspect(|&turn| renumber(&mut placement.host_of_rank[first..], turn));
        }
        let Placement { hosts, host_of_rank, .. } = placement;
        let remote_shell = choose(&hosts)?;
        let is_here = matches!(&hosts[..], [only] if is_this_host(only))
            && !matches!(remote_shell, RemoteShell::Command(_));
        let layout = host_of_rank.into_iter().collect();
        Ok((!is_here).then(|| Cluster { hosts, layout, remote_shell, ..Cluster::default() }))
    }

    /// Whether all hosts are names of this machine.
    pub fn is_local(&self) -> bool {
        self.hosts.iter().all(|host| is_this_host(host))
    }
}

fn write_layout<S: Serializer>(layout: &Layout, to: S) -> Result<S::Ok, S::Error> {
    layout.as_bytes().serialize(to)
}

fn read_layout<'de, D: Deserializer<'de>>(from: D) -> Result<Layout, D::Error> {
    Vec::deserialize(from).map(|bytes| Layout::from_bytes(&bytes))
}

/// The name of this machine.
pub fn own_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether `name` plainly means this machine.
pub fn is_this_host(name: &str) -> bool {
    let (own, slurms) = (own_name(), std::env::var("SLURMD_NODENAME").unwrap_or_default());
    let names = ["localhost", &own, own.split('.').next().unwrap_or_default(), &slurms];
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
        || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
