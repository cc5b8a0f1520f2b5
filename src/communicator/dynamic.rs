//! Starting other jobs, and meeting those that run already (sections 11.8 to 11.10).

use std::ffi::OsStr;
use std::os::fd::AsFd;

use transom_dynamic as dynamic;

use super::Communicator;
use crate::{Info, Rank, Result, Session};

/// A place at which another job can [`connect`](Communicator::connect_to). Dropping it closes it,
/// and withdraws the names under which it was published.
#[derive(Debug)]
pub struct Port {
    name: String,
    services: Vec<String>,
}

impl Port {
    /// What the other job needs to know. It holds a secret that admits whoever has it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets this user's other jobs find it with [`Session::look_up`].
    pub fn publish(&mut self, service: &str) -> Result<()> {
        dynamic::publish(service, &self.name).map(|()| self.services.push(service.into()))
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.services.iter().for_each(|service| _ = dynamic::unpublish(service, &self.name));
        let _ = dynamic::close_port(&self.name);
    }
}

impl Session {
    /// The intercommunicator to the group that spawned this job, if one did.
    pub fn parent(&self) -> Result<Option<Communicator>> {
        super::construct::wrap(dynamic::parent())
    }

    /// Opens a port for [`Communicator::accept`].
    pub fn open_port(&self) -> Result<Port> {
        Ok(Port { name: dynamic::open_port()?, services: Vec::new() })
    }

    /// The name of the port that is published as `service`.
    pub fn look_up(&self, service: &str) -> Result<String> {
        dynamic::look_up(service)
    }

    /// The intercommunicator to the process at the other end of `socket`, which does the same.
    pub fn join(&self, socket: impl AsFd) -> Result<Communicator> {
        dynamic::join(socket.as_fd()).map(Communicator::from_raw)
    }
}

impl Communicator {
    /// Starts a job of `ranks` copies of `program` on the host of `root`, whose arguments count,
    /// and returns the intercommunicator to it. Collective.
    pub fn spawn(
        &self,
        root: Rank,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        ranks: usize,
    ) -> Result<Communicator> {
        self.spawn_with(root, program, arguments, ranks, &Info::new())
    }

    /// The same with the `hints` of `root`: `wdir`, `path`, and `host` or `hostfile`, which name
    /// hosts as `mpiexec` takes them. Collective.
    pub fn spawn_with(
        &self,
        root: Rank,
        program: impl AsRef<OsStr>,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
        ranks: usize,
        hints: &Info,
    ) -> Result<Communicator> {
        let arguments = arguments.into_iter().map(|it| it.as_ref().into()).collect();
        let program = || dynamic::program(program.as_ref().into(), arguments, ranks, hints);
        dynamic::spawn(self.raw(), root, || Ok(vec![program()?])).map(Communicator::from_raw)
    }

    /// Waits for a group to connect to the `port` that `root` has. Collective.
    pub fn accept(&self, root: Rank, port: Option<&Port>) -> Result<Communicator> {
        let name = || Ok(port.map(|port| port.name.clone()).unwrap_or_default());
        dynamic::accept(self.raw(), root, name).map(Communicator::from_raw)
    }

    /// Joins the group that accepts at the port which `root` names, within a minute. Collective.
    pub fn connect_to(&self, root: Rank, port: &str) -> Result<Communicator> {
        dynamic::connect(self.raw(), root, || Ok((port.into(), Info::new())))
            .map(Communicator::from_raw)
    }

    /// Waits for all its ranks, after which other jobs among them may fail by themselves. Collective.
    pub fn disconnect(self) -> Result<()> {
        dynamic::disconnect(self.raw())
    }
}
