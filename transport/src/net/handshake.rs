//! How both ends of a new connection prove that they know the secret of the pair.
//!
//! ```text
//! caller:    magic, its name, nonce →                  proof →
//! listener:                           ← nonce, proof            ← whether it is wanted
//! ```
//!
//! A proof is a keyed hash of all that came before, so the secret never travels. Every message
//! has a fixed length: a stranger cannot make the listener allocate or wait.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use siphasher::sip128::SipHasher24;
use socket2::Socket;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::tune;
use super::connection::is_hang_up;
use super::{Address, SILENCE, patiently};
use crate::Name;

/// Changes with anything that processes say to each other.
const MAGIC: [u8; 8] = *b"transom3";
/// With more callers than this still to prove themselves, the oldest is dropped.
const MOST_UNPROVEN: usize = 256;

/// A listener drops a true caller only in a flood of others, or after a long pause of its own.
const ATTEMPTS: usize = 3;
/// The kernel repeats a lost SYN at ever longer intervals, so a fresh call is soon the better chance.
const CONNECT_TIME: Duration = Duration::from_secs(7);

/// What a caller must know.
pub type Secret = [u8; 16];

/// Bytes that nobody can guess.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Hello {
    magic: [u8; 8],
    name: Name,
    nonce: [u8; 16],
}

fn proof(secret: &Secret, side: &[u8], hello: &Hello, nonce: &[u8]) -> [u8; 16] {
    SipHasher24::new_with_key(secret).hash(&[side, hello.as_bytes(), nonce].concat()).as_bytes()
}

/// Sends all of `bytes`, without raising SIGPIPE.
pub fn send_all(socket: &Socket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[patiently(|| socket.send_with_flags(bytes, libc::MSG_NOSIGNAL))?..];
    }
    Ok(())
}

/// Reads what has come, and says whether `heard` now has `goal` bytes.
fn hear(mut socket: &Socket, heard: &mut Vec<u8>, goal: usize) -> io::Result<bool> {
    while heard.len() < goal {
        let mut room = [0; size_of::<Hello>()];
        let room = &mut room[..goal - heard.len()];
        match patiently(|| socket.read(room)) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(len) => heard.extend(&room[..len]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

#[derive(PartialEq)]
enum Stage {
    Connecting,
    Greeted,
    Proved,
}

/// The caller's side. It never blocks.
pub(super) struct Dial {
    socket: Socket,
    secret: Secret,
    hello: Hello,
    since: Instant,
    stage: Stage,
    heard: Vec<u8>,
}

impl Dial {
    pub fn start(address: Address, secret: Secret, me: Name) -> io::Result<Dial> {
        let (hello, socket) =
            (Hello { magic: MAGIC, name: me, nonce: random()? }, address.connect()?);
        let (since, stage) = (Instant::now(), Stage::Connecting);
        Ok(Dial { socket, secret, hello, since, stage, heard: Vec::new() })
    }

    /// What becomes ready when [`advance`](Self::advance) has work.
    pub fn interest(&self) -> PollFd<'_> {
        let flags =
            if self.stage == Stage::Connecting { PollFlags::POLLOUT } else { PollFlags::POLLIN };
        PollFd::new(self.socket.as_fd(), flags)
    }

    /// Says whether the listener has let it in. `AlreadyExists` means that it is calling too.
    ///
    /// Only connecting has a time limit, since a listener may be stopped in a debugger.
    pub fn advance(&mut self) -> io::Result<bool> {
        let Dial { socket, secret, hello, heard, .. } = self;
        if self.stage == Stage::Connecting {
            match send_all(socket, hello.as_bytes()) {
                Ok(()) => self.stage = Stage::Greeted,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if self.since.elapsed() < CONNECT_TIME => return Ok(false),
                Err(_) => return Err(io::ErrorKind::TimedOut.into()),
            }
        }
        if self.stage == Stage::Greeted {
            if !hear(socket, heard, 32)? {
                return Ok(false);
            }
            let (nonce, theirs) = heard.split_at(16);
            if theirs != proof(secret, b"listener", hello, nonce) {
                return Err(io::Error::other("the listener there has another secret"));
            }
            send_all(socket, &proof(secret, b"caller", hello, nonce))?;
            self.stage = Stage::Proved;
        }
        match hear(socket, heard, 33)? {
            true if heard[32] == 0 => Err(io::ErrorKind::AlreadyExists.into()),
            is_admitted => Ok(is_admitted),
        }
    }

    pub fn into_socket(self) -> Socket {
        self.socket
    }
}

/// Connects as `me`, and blocks until the listener has answered. The error `WouldBlock` means that
/// `limit` has passed first.
pub fn call(
    address: Address,
    secret: &Secret,
    me: Name,
    limit: Option<Duration>,
) -> io::Result<Socket> {
    let since = Instant::now();
    let attempt = |_| {
        let mut call = patiently(|| Dial::start(address, *secret, me))?;
        while !call.advance()? {
            if limit.is_some_and(|limit| since.elapsed() >= limit) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            patiently(|| poll(&mut [call.interest()], 50_u8))?;
        }
        call.socket.set_nonblocking(false).map(|()| call.socket)
    };
    let last = (0..ATTEMPTS).map(attempt).find(|attempt| !attempt.as_ref().is_err_and(is_hang_up));
    last.unwrap_or_else(|| Err(io::ErrorKind::ConnectionReset.into()))
}

/// The listener's side.
struct Caller {
    socket: Socket,
    since: Instant,
    heard: Vec<u8>,
    nonce: [u8; 16],
    /// Known once the caller has named itself.
    secret: Option<Secret>,
}

impl Caller {
    /// Reads what has come, and gives the caller's name once it is proven and wanted.
    fn advance(
        &mut self,
        secret_for: &impl Fn(Name) -> Option<Secret>,
        wants: &impl Fn(Name) -> bool,
    ) -> io::Result<Option<Name>> {
        const HELLO: usize = size_of::<Hello>();
        let refusal = || io::Error::from(io::ErrorKind::InvalidData);
        if !hear(&self.socket, &mut self.heard, HELLO)? {
            return Ok(None);
        }
        let (hello, _) = Hello::read_from_prefix(&self.heard).map_err(|_| refusal())?;
        let secret = match self.secret {
            Some(secret) => secret,
            None => {
                let secret =
                    secret_for(hello.name).filter(|_| hello.magic == MAGIC).ok_or_else(refusal)?;
                let answer = [self.nonce, proof(&secret, b"listener", &hello, &self.nonce)];
                send_all(&self.socket, answer.as_bytes())?;
                *self.secret.insert(secret)
            }
        };
        if !hear(&self.socket, &mut self.heard, HELLO + 16)? {
            return Ok(None);
        }
        if self.heard[HELLO..] != proof(&secret, b"caller", &hello, &self.nonce) {
            return Err(refusal());
        }
        let is_wanted = wants(hello.name);
        send_all(&self.socket, &[is_wanted.into()])?;
        if is_wanted { Ok(Some(hello.name)) } else { Err(refusal()) }
    }
}

/// A listener, and the callers that have yet to prove themselves. It never blocks.
pub struct Door {
    listener: Socket,
    secret: Secret,
    callers: Vec<Caller>,
}

impl Door {
    /// A door on the result of [`Address::listen`].
    pub fn new(listener: Socket, secret: Secret) -> Door {
        Door { listener, secret, callers: Vec::new() }
    }

    /// What becomes readable when [`admit`](Self::admit) has work.
    pub fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.callers.iter().map(|caller| &caller.socket).chain([&self.listener])
    }

    /// The next caller that has proved itself, if any. Its socket does not block.
    pub fn admit(&mut self) -> io::Result<Option<(Socket, Name)>> {
        let secret = self.secret;
        self.admit_if(|_| Some(secret), |_| true)
    }

    /// The same, with a secret for each caller, and turning away those whom it `wants` not.
    pub(super) fn admit_if(
        &mut self,
        secret_for: impl Fn(Name) -> Option<Secret>,
        wants: impl Fn(Name) -> bool,
    ) -> io::Result<Option<(Socket, Name)>> {
        let mut index = 0;
        while index < self.callers.len() || self.take_caller()? {
            let caller = &mut self.callers[index];
            match caller.advance(&secret_for, &wants) {
                Ok(Some(name)) => return Ok(Some((self.callers.remove(index).socket, name))),
                Ok(None) if caller.since.elapsed() < SILENCE => index += 1,
                Ok(None) | Err(_) => drop(self.callers.remove(index)),
            }
            if self.callers.len() > MOST_UNPROVEN {
                self.callers.remove(0);
                break;
            }
        }
        Ok(None)
    }

    fn take_caller(&mut self) -> io::Result<bool> {
        let socket = match patiently(|| self.listener.accept()) {
            Ok((socket, _)) => socket,
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                return Err(error);
            }
            Err(_) => return Ok(false),
        };
        if socket.set_nonblocking(true).and(tune(&socket)).is_err() {
            return Ok(false);
        }
        let (since, heard, nonce) = (Instant::now(), Vec::new(), random()?);
        self.callers.push(Caller { socket, since, heard, nonce, secret: None });
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_a_caller_with_the_secret_gets_in() {
        let (listener, address) = Address::listen(None).unwrap();
        let mut door = Door::new(listener, [7; 16]);
        let name = |rank| Name { job: 1, rank };
        let callers = std::thread::spawn(move || {
            let _silent = address.connect().unwrap();
            (&address.connect().unwrap()).write_all(&[0xff; 4096]).unwrap();
            let guesser = address.connect().unwrap();
            let hello = Hello { magic: MAGIC, name: name(1), nonce: [0; 16] };
            (&guesser).write_all(&[hello.as_bytes(), &[0; 16]].concat()).unwrap();
            assert!(call(address, &[8; 16], name(2), None).is_err());
            call(address, &[7; 16], name(3), None).unwrap()
        });
        let first = std::iter::repeat_with(|| door.admit().unwrap()).flatten().next().unwrap();
        assert_eq!(first.1, name(3));
        callers.join().unwrap();
    }
}
