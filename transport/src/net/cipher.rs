//! A stream of bytes as Noise transport messages (Noise, revision 34, sections 5.1 and 11.3).
//!
//! ```text
//! length | its complement | ciphertext | tag
//! ```
//!
//! Messages are numbered by their nonces, so one that is changed, repeated or left out does not
//! open. The complement keeps a reader from waiting for a length that was never sent. They are
//! sealed and opened where they lie, which saves each end the copy that `snow` would make.

use std::io;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

/// What comes before the text of a message.
pub(super) const PREFIX: usize = 4;
/// What comes after it.
pub(super) const TAG: usize = 16;
/// The longest text. Its message still fits one segment of the loopback interface.
pub const LONGEST_TEXT: usize = 63 << 10;
/// So that no key covers more than 64 GiB.
const MESSAGES_PER_KEY: u64 = 1 << 20;

/// One direction of a connection, at either end.
pub struct Cipher {
    key: LessSafeKey,
    count: u64,
}

fn nonce(count: u64) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[4..].copy_from_slice(&count.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

fn key(bytes: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, bytes).expect("a key of the right length"))
}

pub(super) fn tampered() -> io::Error {
    let cause = "what came from it fails authentication, so it was changed on the way";
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// The length of the message that has this prefix.
pub(super) fn message_len(prefix: [u8; PREFIX]) -> io::Result<usize> {
    let [len, complement] = zerocopy::transmute!(prefix);
    let len = Some(u16::from_be(len)).filter(|_| len == !complement).map(usize::from);
    len.map(|len| PREFIX + len).ok_or_else(tampered)
}

impl Cipher {
    /// With one of the two keys that a handshake ends in.
    pub fn new(secret: &[u8; 32]) -> Cipher {
        Cipher { key: key(secret), count: 0 }
    }

    /// Makes a message of the text that lies between room for the prefix and room for the tag.
    pub fn seal(&mut self, message: &mut [u8]) {
        let (prefix, rest) = message.split_at_mut(PREFIX);
        let len = u16::try_from(rest.len()).expect("no text is too long");
        prefix.copy_from_slice([len.to_be_bytes(), (!len).to_be_bytes()].as_flattened());
        let (text, tag) = rest.split_at_mut(rest.len() - TAG);
        let made = self.key.seal_in_place_separate_tag(nonce(self.count), Aad::empty(), text);
        tag.copy_from_slice(made.expect("no text is too long").as_ref());
        self.advance();
    }

    /// The message with this text.
    pub(super) fn sealed(&mut self, text: &[u8]) -> Vec<u8> {
        let mut message = [&[0; PREFIX], text, &[0; TAG]].concat();
        self.seal(&mut message);
        message
    }

    /// Takes the next message from the front of `bytes` if it is whole, and gives its text.
    pub(super) fn open<'a>(&mut self, bytes: &mut &'a mut [u8]) -> io::Result<Option<&'a [u8]>> {
        let Some(&prefix) = bytes.first_chunk() else { return Ok(None) };
        let len = message_len(prefix)?;
        if bytes.len() < len {
            return Ok(None);
        }
        let message;
        (message, *bytes) = std::mem::take(bytes).split_at_mut(len);
        let text = self.key.open_in_place(nonce(self.count), Aad::empty(), &mut message[PREFIX..]);
        self.advance();
        text.map(|text| Some(&*text)).map_err(|_| tampered())
    }

    /// The same for what must be one message.
    pub(super) fn open_whole<'a>(&mut self, mut message: &'a mut [u8]) -> io::Result<&'a [u8]> {
        self.open(&mut message)?.filter(|_| message.is_empty()).ok_or_else(tampered)
    }

    fn advance(&mut self) {
        self.count += 1;
        if self.count.is_multiple_of(MESSAGES_PER_KEY) {
            let mut next = [0; 32];
            let _tag =
                self.key.seal_in_place_separate_tag(nonce(u64::MAX), Aad::empty(), &mut next);
            self.key = key(&next);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::handshake::noise;

    #[test]
    fn messages_are_those_of_noise_also_after_a_new_key() {
        let [mut caller, mut listener] = [true, false].map(|it| noise(&[1; 16], b"", it).unwrap());
        let mut room = [0; 100];
        let len = caller.write_message(&[], &mut room).unwrap();
        listener.read_message(&room[..len], &mut []).unwrap();
        let len = listener.write_message(&[], &mut room).unwrap();
        caller.read_message(&room[..len], &mut []).unwrap();
        let mut ours = Cipher::new(&caller.dangerously_get_raw_split().0);
        let mut theirs = listener.into_transport_mode().unwrap();
        ours.count = MESSAGES_PER_KEY - 1;
        theirs.set_receiving_nonce(ours.count);
        for text in [&b"before"[..], b"after"] {
            let len = theirs.read_message(&ours.sealed(text)[PREFIX..], &mut room).unwrap();
            assert_eq!(&room[..len], text);
            theirs.rekey_incoming();
        }
    }

    #[test]
    fn no_byte_can_be_changed_repeated_or_dropped() {
        let mut sender = Cipher::new(&[2; 32]);
        let stream = [sender.sealed(b"some text"), sender.sealed(b"")].concat();
        let read = |mut stream: Vec<u8>| {
            let (mut reader, mut rest) = (Cipher::new(&[2; 32]), &mut stream[..]);
            std::iter::from_fn(|| reader.open(&mut rest).transpose())
                .try_for_each(|it| it.map(drop))
        };
        read(stream.clone()).unwrap();
        for at in 0..PREFIX + 9 + TAG {
            let mut forged = [stream.clone(), stream.clone(), stream.clone()];
            forged[0][at] ^= 0x40;
            forged[1].insert(at, stream[at]);
            forged[2].remove(at);
            assert!(forged.into_iter().all(|stream| read(stream).is_err()), "byte {at}");
        }
    }
}
