//! A socket whose ends have proved themselves, and whole messages over it for those who may block.

use std::io::{self, Read};
use std::net::IpAddr;

use socket2::Socket;

use super::cipher::{Cipher, LONGEST_TEXT, PREFIX, message_len};
use super::patiently;

/// A connection, with its keys if it is encrypted.
pub struct Channel {
    pub(super) socket: Socket,
    pub(super) sealer: Option<Cipher>,
    pub(super) opener: Option<Cipher>,
}

/// The sending half of a [`Channel`].
pub struct Sending<'a>(&'a Socket, Option<&'a mut Cipher>);
/// Its receiving half.
pub struct Receiving<'a>(&'a Socket, Option<&'a mut Cipher>);

/// Sends all of `bytes`, without raising SIGPIPE.
pub(super) fn send_all(socket: &Socket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[patiently(|| socket.send_with_flags(bytes, libc::MSG_NOSIGNAL))?..];
    }
    Ok(())
}

impl Channel {
    /// One that the program has connected, and so has no secret.
    pub fn clear(socket: Socket) -> Channel {
        Channel { socket, sealer: None, opener: None }
    }

    /// The address of this end, unless it is a Unix socket.
    pub fn interface(&self) -> Option<IpAddr> {
        Some(self.socket.local_addr().ok()?.as_socket()?.ip())
    }

    /// Its halves, whose calls block.
    pub fn split(&mut self) -> io::Result<(Sending<'_>, Receiving<'_>)> {
        let Channel { socket, sealer, opener } = self;
        socket.set_nonblocking(false)?;
        Ok((Sending(socket, sealer.as_mut()), Receiving(socket, opener.as_mut())))
    }
}

impl Sending<'_> {
    /// Sends one message.
    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let len = (message.len() as u32).to_le_bytes();
        [&len[..]].into_iter().chain(message.chunks(LONGEST_TEXT)).try_for_each(|text| {
            match &mut self.1 {
                Some(cipher) => send_all(self.0, &cipher.sealed(text)),
                None => send_all(self.0, text),
            }
        })
    }
}

impl Receiving<'_> {
    /// Waits for one message.
    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
        let len = self.read(4)?.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
        let (len, mut message) = (u32::from_le_bytes(len) as usize, Vec::new());
        while message.len() < len {
            message.extend(self.read(LONGEST_TEXT.min(len - message.len()))?);
        }
        Ok(message)
    }

    fn read(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let Some(cipher) = &mut self.1 else {
            let mut text = vec![0; len];
            return self.0.read_exact(&mut text).map(|()| text);
        };
        let mut prefix = [0; PREFIX];
        self.0.read_exact(&mut prefix)?;
        let mut message = prefix.to_vec();
        message.resize(message_len(prefix)?, 0);
        self.0.read_exact(&mut message[PREFIX..])?;
        cipher.open_whole(&mut message).map(Into::into)
    }
}
