//! How the other hosts of its job reach a rank.

use std::net::IpAddr;

use socket2::Socket;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use crate::libfabric::{Choice, Port, PortName, choose};
use crate::net::Address;
use crate::{Error, Result};

/// What a rank publishes through its launcher. It is all zeroes for one that has never listened.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Contact {
    pub(crate) socket: Address,
    /// The start of the name of its libfabric provider, or zeroes.
    provider: [u8; 16],
    pub(crate) port: PortName,
}

impl Contact {
    fn network(&self) -> String {
        match String::from_utf8_lossy(&self.provider).trim_end_matches('\0') {
            "" => "TCP".into(),
            name => format!("libfabric's provider {name}"),
        }
    }

    /// Refuses a peer that has chosen another network.
    pub(crate) fn check_peer(&self, theirs: &Contact) -> Result<()> {
        match theirs.provider == self.provider || theirs.socket.ip().is_none() {
            true => Ok(()),
            false => Err(Error::Networks { ours: self.network(), theirs: theirs.network() }),
        }
    }
}

/// A rank that is ready for other hosts, but does not serve them yet.
pub(crate) struct Listening {
    pub listener: Socket,
    pub port: Option<Port>,
    pub contact: Contact,
}

impl Listening {
    /// A job that `survives` deaths uses TCP, since an RDMA with a dead rank cannot be called off.
    pub fn open(interface: IpAddr, survives: bool) -> Result<Listening> {
        let (listener, socket) = Address::listen(Some(interface))
            .map_err(Error::trying_to("listen for the job's other hosts"))?;
        let mut contact = Contact { socket, ..Contact::new_zeroed() };
        if survives && crate::settings::NETWORK.choice()? == "libfabric" {
            return Err(Error::Libfabric("it cannot serve a job that tolerates failures".into()));
        }
        let choice = (!survives).then(|| choose(interface)).transpose()?;
        let Some(Choice::Libfabric(provider, _)) = choice else {
            return Ok(Listening { listener, port: None, contact });
        };
        let port = Port::open(&provider, true)?;
        contact.provider.iter_mut().zip(port.provider.bytes()).for_each(|(to, byte)| *to = byte);
        contact.port = port.name;
        Ok(Listening { listener, port: Some(port), contact })
    }
}
