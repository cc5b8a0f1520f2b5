//! The stream from one peer, as records.

use std::io::{self, Read};
use std::sync::Arc;

use super::cipher::Cipher;
use super::connection::Connection;
use super::frame::{FAREWELL, REJOIN, Splitter};
use super::patiently;
use crate::Record;

pub(super) struct Reader {
    pub connection: Arc<Connection>,
    cipher: Option<Cipher>,
    /// The start of a sealed message.
    unopened: Vec<u8>,
    splitter: Splitter,
    pub has_said_farewell: bool,
}

impl Reader {
    pub fn new(connection: Arc<Connection>, cipher: Option<Cipher>) -> Reader {
        let (unopened, splitter) = Default::default();
        Reader { connection, cipher, unopened, splitter, has_said_farewell: false }
    }

    /// Reads once into `room`, hands over what is whole, and says how many frames have ended.
    /// At the stream's end it gives `None`.
    pub fn read(
        &mut self,
        room: &mut [u8],
        mut take: impl FnMut(Record<'_>),
    ) -> io::Result<Option<u64>> {
        let Reader { connection, cipher, unopened, splitter, has_said_farewell } = self;
        let mut socket = connection.socket().expect("only open connections are read");
        let len = patiently(|| socket.read(&mut room[unopened.len()..]))?;
        if len == 0 {
            return Ok(None);
        }
        let mut take = |record: Record<'_>| match record.kind {
            FAREWELL | REJOIN => *has_said_farewell = record.kind == FAREWELL,
            _ => take(record),
        };
        let Some(cipher) = cipher else { return splitter.feed(&room[..len], take).map(Some) };
        room[..unopened.len()].copy_from_slice(unopened);
        let (mut rest, mut frames) = (&mut room[..unopened.len() + len], 0);
        while let Some(text) = cipher.open(&mut rest)? {
            frames += splitter.feed(text, &mut take)?;
        }
        rest.clone_into(unopened);
        Ok(Some(frames))
    }
}
