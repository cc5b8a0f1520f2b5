//! Where a process listens: on TCP between hosts, and otherwise on an abstract Unix socket.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, io};

use nix::ifaddrs::getifaddrs;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{SILENCE, random};
use crate::{Error, Result, settings};

const PENDING_CONNECTIONS: i32 = 4096;

/// The address of a listener.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Address {
    /// An IPv6 or mapped IPv4 address; without a port, the random name of a Unix socket.
    bytes: [u8; 16],
    port: u64,
}

impl Address {
    /// Listens on a free port of `interface`, or on a Unix socket if there is none.
    pub fn listen(interface: Option<IpAddr>) -> io::Result<(Socket, Address)> {
        let mut address = Address { bytes: random()?, port: 0 };
        let wanted = match interface {
            Some(ip) => SocketAddr::new(ip, 0).into(),
            None => address.for_socket()?,
        };
        let socket = Socket::new(wanted.domain(), Type::STREAM, None)?;
        socket.bind(&wanted)?;
        socket.listen(PENDING_CONNECTIONS)?;
        socket.set_nonblocking(true)?;
        if let Some(bound) = socket.local_addr()?.as_socket() {
            let ip = match bound.ip() {
                IpAddr::V4(ip) => ip.to_ipv6_mapped(),
                IpAddr::V6(ip) => ip,
            };
            address = Address { bytes: ip.octets(), port: bound.port().into() };
        }
        Ok((socket, address))
    }

    /// Its interface, unless it is a Unix socket.
    pub fn ip(self) -> Option<IpAddr> {
        (self.port != 0).then(|| Ipv6Addr::from(self.bytes).to_canonical())
    }

    /// Begins to connect, on a socket that does not block.
    pub(crate) fn connect(self) -> io::Result<Socket> {
        let address = self.for_socket()?;
        let socket = Socket::new(address.domain(), Type::STREAM.nonblocking(), None)?;
        tune(&socket)?;
        match socket.connect(&address) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(socket),
        }
    }

    fn for_socket(self) -> io::Result<SockAddr> {
        match self.ip() {
            Some(ip) => Ok(SocketAddr::new(ip, self.port as u16).into()),
            None => SockAddr::unix(format!("\0transom-{:x}", u128::from_ne_bytes(self.bytes))),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip() {
            Some(ip) => SocketAddr::new(ip, self.port as u16).fmt(out),
            None => out.write_str("a socket that only its own host can reach"),
        }
    }
}

/// Sends without delay, and notices a peer that has been silent for [`SILENCE`] on an idle link.
pub(super) fn tune(socket: &Socket) -> io::Result<()> {
    if socket.local_addr()?.is_unix() {
        return Ok(());
    }
    socket.set_tcp_nodelay(true)?;
    let probes = TcpKeepalive::new().with_time(SILENCE / 2).with_interval(Duration::from_secs(1));
    socket.set_tcp_keepalive(&probes.with_retries(SILENCE.as_secs() as u32 / 2))
}

fn interfaces() -> Result<Vec<(String, IpAddr)>> {
    let all = getifaddrs().map_err(Error::trying_to("list the network interfaces"))?;
    let mut found: Vec<(String, IpAddr)> = all
        .filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|it| IpAddr::V4(it.ip()));
            let v6 = address.as_sockaddr_in6().map(|it| it.ip());
            let ip = v4.or(v6.filter(|ip| !ip.is_unicast_link_local()).map(IpAddr::V6))?;
            Some((interface.interface_name, ip))
        })
        .collect();
    found.sort_by_key(|(_, ip)| ip.is_ipv6());
    Ok(found)
}

/// The address that `TRANSOM_INTERFACE` names, if it is set.
pub fn chosen_interface() -> Result<Option<IpAddr>> {
    settings::INTERFACE.text().map(|name| interface_named(&name)).transpose()
}

/// That, or else the one that this host's own name leads to.
pub fn own_interface() -> Result<IpAddr> {
    let name = nix::unistd::gethostname().unwrap_or_default();
    chosen_interface()?.map_or_else(|| interface_for(&name.to_string_lossy(), false), Ok)
}

/// The address of an interface, given by its name or as that address.
pub fn interface_named(name: &str) -> Result<IpAddr> {
    let name = name.trim();
    if let Ok(ip) = name.parse() {
        return Ok(ip);
    }
    let all = interfaces()?;
    let found = all.iter().find(|(known, _)| known == name).map(|&(_, ip)| ip);
    found.ok_or_else(|| Error::Setting {
        variable: settings::INTERFACE.variable,
        value: name.into(),
        choices: all
            .iter()
            .map(|(name, ip)| format!("{name} ({ip})"))
            .collect::<Vec<_>>()
            .join(", "),
    })
}

/// The address at which other hosts reach this one, which they know as `name`.
///
/// Many systems resolve their own name to loopback, which serves only if `all_are_here`.
pub fn interface_for(name: &str, all_are_here: bool) -> Result<IpAddr> {
    let own = interfaces()?;
    let resolved = (name, 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip());
    // The address that ssh came in by, which also serves for an alias of its configuration.
    let by_ssh = std::env::var("SSH_CONNECTION").ok();
    let by_ssh = by_ssh.and_then(|text| text.split(' ').nth(2)?.parse().ok());
    let is_usable = |ip: &IpAddr| match ip.is_loopback() {
        true => all_are_here,
        false => own.iter().any(|(_, known)| known == ip),
    };
    let mut candidates = resolved.chain(by_ssh).chain(own.iter().map(|&(_, ip)| ip));
    candidates.find(is_usable).ok_or(Error::NoInterface)
}
