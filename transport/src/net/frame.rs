//! Records as they lie in a stream of bytes.

use std::io;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Header, Record};

/// The longest payload of a record to a far process that arrives whole.
pub const MAX_FRAME: usize = 64 << 10;
/// The sender may end at any time from now on.
pub(super) const FAREWELL: u8 = u8::MAX;
/// The sender has begun another session.
pub(super) const REJOIN: u8 = u8::MAX - 1;
const INDIVISIBLE: u8 = u8::MAX;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct Head {
    len: u32,
    kind: u8,
    /// If the payload may be handed over in parts, the kind of all but the last.
    early_kind: u8,
    header: Header,
}

impl Head {
    pub fn whole(kind: u8, header: Header, len: usize) -> Head {
        Head::divisible([INDIVISIBLE, kind], header, len)
    }

    pub fn divisible([early_kind, kind]: [u8; 2], header: Header, len: usize) -> Head {
        Head { len: len as u32, kind, early_kind, header }
    }
}

/// Cuts a stream into records.
#[derive(Default)]
pub(super) struct Splitter {
    /// The divisible frame whose last `len` bytes are still to come.
    dividing: Option<Head>,
    /// The start of any other.
    held: Vec<u8>,
}

impl Splitter {
    /// Takes the next bytes, hands over the records that are whole, and says how many frames have ended.
    pub fn feed(&mut self, mut bytes: &[u8], mut take: impl FnMut(Record<'_>)) -> io::Result<u64> {
        let mut frames = 0;
        while !self.held.is_empty() && !bytes.is_empty() {
            let mut held = std::mem::take(&mut self.held);
            let payload = Head::read_from_prefix(&held).map_or(0, |(head, _)| head.len as usize);
            let lacking = size_of::<Head>() + payload - held.len();
            held.extend(bytes.split_off(..lacking.min(bytes.len())).unwrap_or_default());
            let (ended, rest) = self.split(&held, &mut take)?;
            held.drain(..held.len() - rest.len());
            (self.held, frames) = (held, frames + ended);
        }
        let (ended, rest) = self.split(bytes, take)?;
        self.held.extend(rest);
        Ok(frames + ended)
    }

    /// Hands over the records in `bytes`, and returns how many frames have ended there and the
    /// start of one that is not whole yet.
    fn split<'a>(
        &mut self,
        mut bytes: &'a [u8],
        mut take: impl FnMut(Record<'_>),
    ) -> io::Result<(u64, &'a [u8])> {
        let mut frames = 0;
        while !bytes.is_empty() {
            let (head, rest) = match self.dividing.take() {
                Some(head) => (head, bytes),
                None => match Head::read_from_prefix(bytes) {
                    Ok(found) => found,
                    Err(_) => break,
                },
            };
            let (len, mut kind) = (head.len as usize, head.kind);
            if head.early_kind == INDIVISIBLE && len > MAX_FRAME {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it sent an oversized frame",
                ));
            }
            if rest.len() < len {
                if head.early_kind == INDIVISIBLE || rest.is_empty() {
                    break;
                }
                self.dividing = Some(Head { len: (len - rest.len()) as u32, ..head });
                kind = head.early_kind;
            }
            let payload;
            (payload, bytes) = rest.split_at(len.min(rest.len()));
            take(Record { kind, header: head.header, payload });
            frames += u64::from(self.dividing.is_none());
        }
        Ok((frames, bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kinds: [u8; 2], len: usize) -> Vec<u8> {
        let head = Head::divisible(kinds, Header::default(), len);
        head.as_bytes().iter().copied().chain((0..len).map(|at| at as u8)).collect()
    }

    #[test]
    fn records_survive_every_way_to_cut_the_stream() {
        let stream =
            [frame([INDIVISIBLE, 0], 40), frame([3, 1], 200), frame([INDIVISIBLE, 2], 0)].concat();
        for step in 1..=stream.len() {
            let (mut splitter, mut frames) = (Splitter::default(), 0);
            let mut found: [Vec<Vec<u8>>; 4] = Default::default();
            for piece in stream.chunks(step) {
                let take = |record: Record| found[record.kind as usize].push(record.payload.into());
                frames += splitter.feed(piece, take).unwrap();
            }
            assert_eq!(found[0], [Vec::from_iter(0..40)]);
            assert_eq!(found[1].len(), 1);
            assert_eq!([found[3].concat(), found[1].concat()].concat(), Vec::from_iter(0..200));
            assert!(found[2] == [[]] && splitter.held.is_empty() && frames == 3);
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_by_its_head() {
        let head = &frame([INDIVISIBLE, 0], MAX_FRAME + 1)[..size_of::<Head>()];
        assert!(Splitter::default().feed(head, |_| {}).is_err());
    }
}
