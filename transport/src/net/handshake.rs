//! How both ends of a new connection prove that they know the listener's secret.
//!
//! ```text
//! caller:    magic, its name, nonce →                  proof →
//! listener:                           ← nonce, proof            ← whether it is wanted
//! ```
//!
//! A proof is a keyed hash of all that came before, so the secret never travels. Every message
//! has a fixed length: a stranger cannot make the listener allocate or wait.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use siphasher::sip128::SipHasher24;
use socket2::Socket;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::tune;
use super::{Address, SILENCE};
use crate::Name;

/// Changes with anything that processes say to each other.
const MAGIC: [u8; 8] = *b"transom2";
/// With more callers than this still to prove themselves, the oldest is dropped.
const MOST_UNPROVEN: usize = 256;

/// A listener drops a true caller only in a flood of others, or after a long pause of its own.
const ATTEMPTS: usize = 3;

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
        match socket.send_with_flags(bytes, libc::MSG_NOSIGNAL) {
            Ok(len) => bytes = &bytes[len..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Connects as `me`, and blocks until the listener has answered or `patience` is over.
/// The error `AlreadyExists` means that the listener is calling this process.
pub fn call(
    address: Address,
    secret: &Secret,
    me: Name,
    patience: Option<Duration>,
) -> io::Result<Socket> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, Interrupted, UnexpectedEof};
    let was_dropped = |error: &io::Error| {
        matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe | Interrupted)
    };
    let mut attempts = (0..ATTEMPTS).map(|_| call_once(address, secret, me, patience));
    let last = attempts.find(|attempt| !attempt.as_ref().is_err_and(was_dropped));
    last.unwrap_or_else(|| Err(ConnectionReset.into()))
}

fn call_once(
    address: Address,
    secret: &Secret,
    me: Name,
    patience: Option<Duration>,
) -> io::Result<Socket> {
    let socket = address.connect()?;
    socket.set_read_timeout(patience)?;
    let hello = Hello { magic: MAGIC, name: me, nonce: random()? };
    send_all(&socket, hello.as_bytes())?;
    let mut answer = [0; 32];
    (&socket).read_exact(&mut answer)?;
    socket.set_read_timeout(None)?;
    let (nonce, theirs) = answer.split_at(16);
    if theirs != proof(secret, b"listener", &hello, nonce) {
        return Err(io::Error::other("the listener there has another secret"));
    }
    send_all(&socket, &proof(secret, b"caller", &hello, nonce))?;
    let mut is_wanted = [0];
    (&socket).read_exact(&mut is_wanted)?;
    if is_wanted == [0] { Err(io::ErrorKind::AlreadyExists.into()) } else { Ok(socket) }
}

struct Caller {
    socket: Socket,
    since: Instant,
    heard: Vec<u8>,
    nonce: [u8; 16],
}

impl Caller {
    /// Reads what has come, and gives the caller's name once it is proven and wanted.
    fn advance(
        &mut self,
        secret: &Secret,
        wants: &impl Fn(Name) -> bool,
    ) -> io::Result<Option<Name>> {
        const HELLO: usize = size_of::<Hello>();
        let refusal = || io::Error::from(io::ErrorKind::InvalidData);
        loop {
            let goal = if self.heard.len() < HELLO { HELLO } else { HELLO + 16 };
            let mut room = [0; HELLO];
            match (&self.socket).read(&mut room[..goal - self.heard.len()]) {
                Ok(0) => return Err(refusal()),
                Ok(len) => self.heard.extend(&room[..len]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
            if self.heard.len() < goal {
                continue;
            }
            let (hello, theirs) = Hello::read_from_prefix(&self.heard).map_err(|_| refusal())?;
            let proof_of = |side| proof(secret, side, &hello, &self.nonce);
            if theirs.is_empty() && hello.magic == MAGIC {
                send_all(&self.socket, &[self.nonce, proof_of(b"listener")].concat())?;
            } else if theirs == proof_of(b"caller") {
                let is_wanted = wants(hello.name);
                send_all(&self.socket, &[is_wanted.into()])?;
                return if is_wanted { Ok(Some(hello.name)) } else { Err(refusal()) };
            } else {
                return Err(refusal());
            }
        }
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
        self.admit_if(|_| true)
    }

    /// The same, but turns away those whom it `wants` not.
    pub(super) fn admit_if(
        &mut self,
        wants: impl Fn(Name) -> bool,
    ) -> io::Result<Option<(Socket, Name)>> {
        let mut index = 0;
        while index < self.callers.len() || self.take_caller()? {
            let caller = &mut self.callers[index];
            match caller.advance(&self.secret, &wants) {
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
        let socket = match self.listener.accept() {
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
        self.callers.push(Caller { socket, since, heard, nonce });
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
