//! Ports (section 11.9). A port's name holds its address and a secret of its own.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use nix::poll::{PollFd, PollFlags, poll};
use transom_comm::{Communicator, Error, ErrorClass, Info, Rank, Result, bail, host};
use transom_transport::locked;
use transom_transport::net::{self, Address, Door, Secret};
use zerocopy::{FromBytes, IntoBytes};

use crate::line::{Wire, with_progress};

const PREFIX: &str = "transom-";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a wait for a caller asks whether it should give up.
const LOOK_MILLISECONDS: u8 = 50;

struct Port {
    door: Mutex<Door>,
    secret: Secret,
}

static OPEN: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

fn failure(action: &str, cause: impl fmt::Display) -> Error {
    Error::new(ErrorClass::Port, format_args!("cannot {action}: {cause}"))
}

/// Opens a port and returns its name. Other hosts can reach it if they can reach this job.
pub fn open_port() -> Result<String> {
    let interface = host().interface().or(net::chosen_interface()?);
    let open = || io::Result::Ok((Address::listen(interface)?, net::random()?));
    let ((listener, address), secret) = open().map_err(|cause| failure("open a port", cause))?;
    let name = PREFIX.to_owned() + &hex::encode([address.as_bytes(), &secret as &Secret].concat());
    locked(&OPEN).insert(
        name.clone(),
        Arc::new(Port { door: Door::new((listener, address)).into(), secret }),
    );
    Ok(name)
}

/// Closes a port that this process has opened.
pub fn close_port(name: &str) -> Result<()> {
    locked(&OPEN).remove(name.trim()).map(drop).ok_or_else(|| not_open(name))
}

fn not_open(name: &str) -> Error {
    Error::new(ErrorClass::Port, format_args!("{name:?} is no port that this process has open"))
}

/// Waits for another group to [`connect`] to the port that `root` names. Collective.
pub fn accept(
    communicator: &Communicator,
    root: Rank,
    name: impl FnOnce() -> Result<String>,
) -> Result<Communicator> {
    communicator.connect_through(root, || await_caller(&name()?, || None))
}

/// The line to the next caller, unless `objection` has something to say first.
pub(crate) fn await_caller(
    name: &str,
    objection: impl Fn() -> Option<Error> + Sync,
) -> Result<Wire> {
    let port = locked(&OPEN).get(name.trim()).cloned().ok_or_else(|| not_open(name))?;
    let wait = || loop {
        let mut door = locked(&port.door);
        if let Some((channel, _)) = door.admit(port.secret)? {
            return Ok(Ok(Wire(channel)));
        }
        if let Some(error) = objection() {
            return Ok(Err(error));
        }
        let readable = door.sockets().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN));
        let _ = poll(&mut readable.collect::<Vec<_>>(), LOOK_MILLISECONDS);
    };
    with_progress(wait).map_err(|cause| failure("accept a connection", cause))?
}

/// Joins the group that accepts at the port which `root` names. Collective. The hint `timeout`
/// says for how many seconds to wait for that.
pub fn connect(
    communicator: &Communicator,
    root: Rank,
    name_and_hints: impl FnOnce() -> Result<(String, Info)>,
) -> Result<Communicator> {
    communicator.connect_through(root, || {
        let (name, hints) = name_and_hints()?;
        let seconds = hints.get("timeout").and_then(|text| text.trim().parse().ok());
        let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = limit.unwrap_or(CONNECT_TIMEOUT).max(Duration::from_millis(1));
        let bytes = name.trim().strip_prefix(PREFIX).and_then(|digits| hex::decode(digits).ok());
        let parts = bytes.as_deref().and_then(|bytes| {
            let (address, secret) = Address::read_from_prefix(bytes).ok()?;
            Some((address, Secret::try_from(secret).ok()?))
        });
        let Some((address, secret)) = parts else {
            bail!(Port, "{name:?} is not a name that MPI_Open_port gives");
        };
        let me = host().name_of(host().me());
        let called = with_progress(|| net::call(address, &secret, me, Some(limit)));
        if called.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            bail!(Port, "nobody accepted within {limit:?}; the hint `timeout` gives more seconds");
        }
        let action = format!("connect to the port, which is at {address}");
        let channel = called.map_err(|cause| failure(&action, cause))?;
        // The other side can call back the way that this call has taken.
        if let Some(interface) = channel.interface() {
            host().listen_on(net::chosen_interface()?.unwrap_or(interface))?;
        }
        Ok(Wire(channel))
    })
}
