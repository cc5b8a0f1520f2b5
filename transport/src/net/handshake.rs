//! How both ends of a new connection prove that they know the secret of the pair, and get its keys.
//!
//! ```text
//! caller:    magic, its name, psk, e →            its greeting →
//! listener:                            ← e, ee                   ← its own, and whether it is wanted
//! ```
//!
//! The first two are Noise's `NNpsk0` handshake, with the magic and the name as its prologue. The
//! third shows that the first was no replay. Every message has a fixed length: a stranger cannot
//! make the listener allocate or wait.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use snow::HandshakeState;
use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};
use socket2::Socket;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::tune;
use super::channel::{Channel, send_all};
use super::cipher::{Cipher, PREFIX, TAG, tampered};
use super::connection::is_hang_up;
use super::keys::hash;
use super::{Address, SILENCE, Secret, patiently};
use crate::{Name, settings};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
/// Changes with anything that processes say to each other.
const MAGIC: [u8; 8] = *b"transom4";
/// A public key and a tag.
const KEY_MESSAGE: usize = 32 + TAG;
const GREETING_MESSAGE: usize = PREFIX + size_of::<Greeting>() + TAG;
/// With more callers than this still to prove themselves, the oldest is dropped.
const MOST_UNPROVEN: usize = 256;

/// A listener drops a true caller only in a flood of others, or after a long pause of its own.
const ATTEMPTS: usize = 3;
/// The kernel repeats a lost SYN at ever longer intervals, so a fresh call is soon the better chance.
const CONNECT_TIME: Duration = Duration::from_secs(7);

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Hello {
    magic: [u8; 8],
    name: Name,
}

/// What each end tells the other about itself.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Greeting {
    /// Where it listens.
    pub address: Address,
    wants_cipher: u32,
    turns_away: u32,
}

impl Greeting {
    /// The kernel itself keeps a Unix socket's bytes from others.
    pub fn new(address: Address) -> Greeting {
        let wants_cipher = address.ip().is_some() && settings::ENCRYPT.is_on().unwrap_or(true);
        Greeting { address, wants_cipher: wants_cipher.into(), ..Greeting::default() }
    }
}

pub(super) fn noise(secret: &Secret, prologue: &[u8], calls: bool) -> io::Result<HandshakeState> {
    let key = hash(secret);
    let build = || {
        let primitives = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
        let builder = snow::Builder::with_resolver(PROTOCOL.parse()?, Box::new(primitives));
        let builder = builder.prologue(prologue)?.psk(0, &key)?;
        if calls { builder.build_initiator() } else { builder.build_responder() }
    };
    build().map_err(io::Error::other)
}

fn key_message(noise: &mut HandshakeState) -> io::Result<[u8; KEY_MESSAGE]> {
    let mut message = [0; KEY_MESSAGE];
    noise.write_message(&[], &mut message).map(|_| message).map_err(io::Error::other)
}

/// One end's ciphers.
struct Keys {
    sealer: Cipher,
    opener: Cipher,
}

impl Keys {
    fn of(noise: &mut HandshakeState) -> Keys {
        let (first, second) = noise.dangerously_get_raw_split();
        let (out, back) = if noise.is_initiator() { (first, second) } else { (second, first) };
        Keys { sealer: Cipher::new(&out), opener: Cipher::new(&back) }
    }

    fn read_greeting(&mut self, message: &mut [u8]) -> io::Result<Greeting> {
        Greeting::read_from_bytes(self.opener.open_whole(message)?).map_err(|_| tampered())
    }

    /// It is encrypted if either end wants that.
    fn channel(self, socket: Socket, greetings: [&Greeting; 2]) -> Channel {
        match greetings.iter().any(|it| it.wants_cipher != 0) {
            true => Channel { socket, sealer: Some(self.sealer), opener: Some(self.opener) },
            false => Channel::clear(socket),
        }
    }
}

/// Reads what has come, and says whether `heard` now has `goal` bytes.
fn hear(mut socket: &Socket, heard: &mut Vec<u8>, goal: usize) -> io::Result<bool> {
    while heard.len() < goal {
        let mut room = [0; GREETING_MESSAGE + KEY_MESSAGE];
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

/// The caller's side. It never blocks.
pub(super) struct Dial {
    socket: Socket,
    noise: HandshakeState,
    ours: Greeting,
    since: Instant,
    /// Until the socket has connected.
    first_message: Option<Vec<u8>>,
    keys: Option<Keys>,
    heard: Vec<u8>,
}

impl Dial {
    pub fn start(address: Address, secret: &Secret, me: Name, ours: Greeting) -> io::Result<Dial> {
        let hello = Hello { magic: MAGIC, name: me };
        let mut noise = noise(secret, hello.as_bytes(), true)?;
        let first_message = Some([hello.as_bytes(), &key_message(&mut noise)?].concat());
        let (socket, since) = (address.connect()?, Instant::now());
        Ok(Dial { socket, noise, ours, since, first_message, keys: None, heard: Vec::new() })
    }

    /// What becomes ready when [`advance`](Self::advance) has work.
    pub fn interest(&self) -> PollFd<'_> {
        let flags =
            if self.first_message.is_some() { PollFlags::POLLOUT } else { PollFlags::POLLIN };
        PollFd::new(self.socket.as_fd(), flags)
    }

    /// The listener's greeting, once that has let it in. `AlreadyExists` means that it is calling too.
    ///
    /// Only connecting has a time limit, since a listener may be stopped in a debugger.
    pub fn advance(&mut self) -> io::Result<Option<Greeting>> {
        let Dial { socket, noise, heard, .. } = self;
        if let Some(message) = &self.first_message {
            match send_all(socket, message) {
                Ok(()) => self.first_message = None,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if self.since.elapsed() < CONNECT_TIME => return Ok(None),
                Err(_) => return Err(io::ErrorKind::TimedOut.into()),
            }
        }
        let keys = match &mut self.keys {
            Some(keys) => keys,
            None if !hear(socket, heard, KEY_MESSAGE)? => return Ok(None),
            None => {
                noise.read_message(&std::mem::take(heard), &mut []).map_err(|_| tampered())?;
                let keys = self.keys.insert(Keys::of(noise));
                send_all(socket, &keys.sealer.sealed(self.ours.as_bytes()))?;
                keys
            }
        };
        if !hear(socket, heard, GREETING_MESSAGE)? {
            return Ok(None);
        }
        match keys.read_greeting(heard)? {
            Greeting { turns_away: 1.., .. } => Err(io::ErrorKind::AlreadyExists.into()),
            theirs => Ok(Some(theirs)),
        }
    }

    /// Takes what [`advance`](Self::advance) has given.
    pub fn finish(self, theirs: &Greeting) -> Channel {
        self.keys.expect("a greeting has been opened").channel(self.socket, [&self.ours, theirs])
    }
}

/// Connects as `me`, and blocks until the listener has answered. The error `WouldBlock` means that
/// `limit` has passed first.
pub fn call(
    address: Address,
    secret: &Secret,
    me: Name,
    limit: Option<Duration>,
) -> io::Result<Channel> {
    let since = Instant::now();
    let attempt = |_| {
        let mut call = patiently(|| Dial::start(address, secret, me, Greeting::new(address)))?;
        loop {
            if let Some(theirs) = call.advance()? {
                return Ok(call.finish(&theirs));
            }
            if limit.is_some_and(|limit| since.elapsed() >= limit) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            patiently(|| poll(&mut [call.interest()], 50_u8))?;
        }
    };
    let last = (0..ATTEMPTS).map(attempt).find(|attempt| !attempt.as_ref().is_err_and(is_hang_up));
    last.unwrap_or_else(|| Err(io::ErrorKind::ConnectionReset.into()))
}

/// The listener's side.
struct Caller {
    socket: Socket,
    since: Instant,
    heard: Vec<u8>,
    /// Known once its first message has been answered.
    named: Option<(Name, Box<Keys>)>,
}

impl Caller {
    /// Reads what has come, and gives the caller's greeting once it is proven and wanted.
    fn advance(
        &mut self,
        ours: Greeting,
        secret_for: &impl Fn(Name) -> Option<Secret>,
        wants: &impl Fn(Name) -> bool,
    ) -> io::Result<Option<Greeting>> {
        let Caller { socket, heard, .. } = self;
        let refusal = || io::Error::from(io::ErrorKind::InvalidData);
        let (name, keys) = match &mut self.named {
            Some(named) => named,
            None if !hear(socket, heard, size_of::<Hello>() + KEY_MESSAGE)? => return Ok(None),
            None => {
                let first = std::mem::take(heard);
                let (hello, message) = Hello::read_from_prefix(&first).map_err(|_| refusal())?;
                let secret =
                    secret_for(hello.name).filter(|_| hello.magic == MAGIC).ok_or_else(refusal)?;
                let mut noise = noise(&secret, hello.as_bytes(), false)?;
                noise.read_message(message, &mut []).map_err(|_| refusal())?;
                send_all(socket, &key_message(&mut noise)?)?;
                self.named.insert((hello.name, Keys::of(&mut noise).into()))
            }
        };
        if !hear(socket, heard, GREETING_MESSAGE)? {
            return Ok(None);
        }
        let (theirs, is_wanted) = (keys.read_greeting(heard)?, wants(*name));
        let answer = Greeting { turns_away: (!is_wanted).into(), ..ours };
        send_all(socket, &keys.sealer.sealed(answer.as_bytes()))?;
        if is_wanted { Ok(Some(theirs)) } else { Err(refusal()) }
    }
}

/// A listener, and the callers that have yet to prove themselves. It never blocks.
pub struct Door {
    listener: Socket,
    pub(super) greeting: Greeting,
    callers: Vec<Caller>,
}

impl Door {
    /// A door on the result of [`Address::listen`].
    pub fn new((listener, address): (Socket, Address)) -> Door {
        Door { listener, greeting: Greeting::new(address), callers: Vec::new() }
    }

    /// What becomes readable when [`admit`](Self::admit) has work.
    pub fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.callers.iter().map(|caller| &caller.socket).chain([&self.listener])
    }

    /// The next caller that has proved that it knows `secret`, if any.
    pub fn admit(&mut self, secret: Secret) -> io::Result<Option<(Channel, Name)>> {
        Ok(self.admit_if(|_| Some(secret), |_| true)?.map(|(channel, name, _)| (channel, name)))
    }

    /// The same, with a secret for each caller, and turning away those whom it `wants` not.
    pub(super) fn admit_if(
        &mut self,
        secret_for: impl Fn(Name) -> Option<Secret>,
        wants: impl Fn(Name) -> bool,
    ) -> io::Result<Option<(Channel, Name, Greeting)>> {
        let mut index = 0;
        while index < self.callers.len() || self.take_caller()? {
            let caller = &mut self.callers[index];
            match caller.advance(self.greeting, &secret_for, &wants) {
                Ok(Some(theirs)) => {
                    let Caller { socket, named, .. } = self.callers.remove(index);
                    let (name, keys) = named.expect("a greeting has been opened");
                    return Ok(Some((
                        keys.channel(socket, [&self.greeting, &theirs]),
                        name,
                        theirs,
                    )));
                }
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
        self.callers.push(Caller { socket, since: Instant::now(), heard: Vec::new(), named: None });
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
        let mut door = Door::new((listener, address));
        let name = |rank| Name { job: 1, rank };
        let callers = std::thread::spawn(move || {
            let _silent = address.connect().unwrap();
            (&address.connect().unwrap()).write_all(&[0xff; 4096]).unwrap();
            // One who has recorded a true first message still lacks the keys.
            let mut true_call =
                Dial::start(address, &[7; 16], name(1), Greeting::default()).unwrap();
            let replayer = address.connect().unwrap();
            let first = true_call.first_message.take().unwrap();
            (&replayer).write_all(&[&first[..], &[0; GREETING_MESSAGE]].concat()).unwrap();
            assert!(call(address, &[8; 16], name(2), None).is_err());
            call(address, &[7; 16], name(3), None).unwrap()
        });
        let first =
            std::iter::repeat_with(|| door.admit([7; 16]).unwrap()).flatten().next().unwrap();
        assert_eq!(first.1, name(3));
        callers.join().unwrap();
    }
}
