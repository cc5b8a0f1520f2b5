//! Records as they lie in a stream of bytes.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Header, Record};

/// The longest payload of a record to a far process. Up to here, a copy costs less than asking first.
pub const MAX_FRAME: usize = 64 << 10;
/// The sender may end at any time from now on.
pub(super) const FAREWELL: u8 = u8::MAX;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub(super) struct Head {
    pub len: u32,
    pub kind: u8,
    /// Not zero if the payload may be handed over in parts, each as a record like the whole.
    pub is_divisible: u8,
    pub header: Header,
}

/// A frame states a length that no sender uses.
#[derive(Debug)]
pub(super) struct Oversized;

/// Cuts a stream into records.
#[derive(Default)]
pub(super) struct Splitter {
    /// The divisible frame whose last `len` bytes are still to come.
    dividing: Option<Head>,
}

impl Splitter {
    /// Hands over the records in `bytes`, and returns the start of one that is not whole yet.
    pub fn split<'a>(
        &mut self,
        mut bytes: &'a [u8],
        mut take: impl FnMut(Record<'_>),
    ) -> Result<&'a [u8], Oversized> {
        while !bytes.is_empty() {
            let (head, rest) = match self.dividing.take() {
                Some(head) => (head, bytes),
                None => match Head::read_from_prefix(bytes) {
                    Ok(found) => found,
                    Err(_) => break,
                },
            };
            let len = head.len as usize;
            if head.is_divisible == 0 && len > MAX_FRAME {
                return Err(Oversized);
            }
            if rest.len() < len {
                if head.is_divisible == 0 || rest.is_empty() {
                    break;
                }
                self.dividing = Some(Head { len: (len - rest.len()) as u32, ..head });
            }
            let payload;
            (payload, bytes) = rest.split_at(len.min(rest.len()));
            take(Record { kind: head.kind, header: head.header, payload });
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, is_divisible: bool, len: usize) -> Vec<u8> {
        let (is_divisible, header) = (is_divisible.into(), Header::default());
        let head = Head { len: len as u32, kind, is_divisible, header };
        head.as_bytes().iter().copied().chain((0..len).map(|at| at as u8)).collect()
    }

    #[test]
    fn records_survive_every_way_to_cut_the_stream() {
        let stream = [frame(0, false, 40), frame(1, true, 200), frame(2, false, 0)].concat();
        for step in 1..=stream.len() {
            let (mut splitter, mut held) = (Splitter::default(), Vec::new());
            let mut found: [Vec<Vec<u8>>; 3] = Default::default();
            for piece in stream.chunks(step) {
                held.extend(piece);
                let take = |record: Record| found[record.kind as usize].push(record.payload.into());
                held = splitter.split(&held, take).unwrap().to_vec();
            }
            assert_eq!(found[0], [Vec::from_iter(0..40)]);
            assert_eq!(found[1].concat(), Vec::from_iter(0..200));
            assert!(found[2] == [[]] && held.is_empty());
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_by_its_head() {
        let head = &frame(0, false, MAX_FRAME + 1)[..size_of::<Head>()];
        assert!(Splitter::default().split(head, |_| {}).is_err());
    }
}
