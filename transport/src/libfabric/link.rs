//! What two ranks keep of each other: the order of their frames, their credit, and who is leaving.
//!
//! Providers differ in the order that they keep, and hold without bound what has found no buffer.
//! So frames are numbered, and a sender stays within a window of what its receiver has taken.
//! Every frame also says how far its sender has heard, which answers any question before that.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Header;

/// The bytes that may be on their way to one peer, or wait there.
const WINDOW: u32 = 1 << 20;

/// The caller's first frame, which holds its contact. It is a question.
pub const HELLO: u8 = u8::MAX;
/// A question, whether the peer is there.
pub const PING: u8 = HELLO - 1;
/// A question too. The sender may end at any time once it has the answer.
pub const FAREWELL: u8 = HELLO - 2;
/// The sender has begun another session.
pub const REJOIN: u8 = HELLO - 3;
/// Nothing but a head. The kinds below it are records.
pub const ANSWER: u8 = HELLO - 4;

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Head {
    /// Tells the job's frames from those of any other.
    pub token: u64,
    /// The sender's rank.
    pub from: u32,
    pub number: u32,
    /// The number that the sender expects next.
    heard: u32,
    /// The bytes of records that it has taken, in all.
    taken: u32,
    pub kind: u8,
    pub header: Header,
}

pub const HEAD: usize = size_of::<Head>();

impl Head {
    /// What all heads of a rank start from.
    pub fn of(token: u64, from: u32) -> Head {
        Head { token, from, ..Head::default() }
    }
}

/// Whether the count `a` has reached `b`, though both wrap.
fn has_reached(a: u32, b: u32) -> bool {
    a.wrapping_sub(b) as i32 >= 0
}

fn cost(payload: usize) -> u32 {
    (HEAD + payload) as u32
}

/// A question that has no answer yet.
#[derive(Clone, Copy)]
struct Question {
    /// The frames up to and including it.
    frames: u32,
    /// When it was asked, or the peer last showed life.
    since: Instant,
}

/// How a peer has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Departed,
    Lost,
}

#[derive(Default)]
pub struct Link {
    /// The provider's number for the peer, once its contact is known.
    pub address: Option<u64>,
    /// Frames that the provider has yet to take.
    pub unsent: VecDeque<Vec<u8>>,
    /// The same for transfers, by their numbers.
    pub transfers: VecDeque<usize>,
    /// The slots that hold operations for it.
    pub slots: usize,
    /// Frames that have overtaken another, by their numbers.
    pub early: FxHashMap<u32, Vec<u8>>,
    pub is_listed: bool,
    /// This rank waits for the answer to its hello.
    pub is_calling: bool,
    /// A record has found no credit.
    pub is_stalled: bool,
    pub end: Option<End>,
    pub has_said_farewell: bool,
    /// This rank has said farewell, and not yet taken it back.
    pub is_leaving: bool,
    /// No record has passed since this rank said farewell, so the peer owes it none.
    has_parted: bool,
    /// Whether the peer has shown life since this was last cleared.
    pub is_lively: bool,
    question: Option<Question>,
    // Counts of frames: sent, sent up to the last record, heard by the peer, and heard here.
    sent: u32,
    records_end: u32,
    confirmed: u32,
    heard: u32,
    // Counts of bytes: sent, taken by the peer, taken here, and reported to the peer as taken.
    spent: u32,
    repaid: u32,
    taken: u32,
    told: u32,
}

impl Link {
    #[inline]
    pub fn has_credit(&self) -> bool {
        self.spent.wrapping_sub(self.repaid) < WINDOW
    }

    /// Fills in the head of the next frame, which has `len` bytes of payload.
    #[inline]
    pub fn stamp(&mut self, head: Head, len: usize) -> Head {
        let head = Head { number: self.sent, heard: self.heard, taken: self.taken, ..head };
        (self.sent, self.told) = (self.sent.wrapping_add(1), self.taken);
        match head.kind {
            ..ANSWER => {
                self.spent = self.spent.wrapping_add(cost(len));
                (self.records_end, self.has_parted) = (self.sent, false);
            }
            ANSWER => {}
            REJOIN => self.is_leaving = false,
            kind => {
                self.question = Some(Question { frames: self.sent, since: Instant::now() });
                if kind == FAREWELL {
                    (self.is_leaving, self.has_parted) = (true, true);
                }
            }
        }
        head
    }

    /// The number of the frame whose turn it is.
    #[inline]
    pub fn expected(&self) -> u32 {
        self.heard
    }

    /// That frame, if it has come early.
    #[inline]
    pub fn next_early(&mut self) -> Option<Vec<u8>> {
        if self.early.is_empty() { None } else { self.early.remove(&self.heard) }
    }

    /// Whether the peer has confirmed the first frame.
    pub fn has_been_heard(&self) -> bool {
        self.confirmed > 0
    }

    /// Takes in the head of the frame whose turn it is.
    #[inline]
    pub fn hear(&mut self, head: &Head) {
        self.heard = self.heard.wrapping_add(1);
        (self.confirmed, self.repaid) = (head.heard, head.taken);
        self.question.take_if(|question| has_reached(head.heard, question.frames));
        self.note_life();
        match head.kind {
            ANSWER | PING | HELLO => {}
            FAREWELL | REJOIN => self.has_said_farewell = head.kind == FAREWELL,
            _ => self.has_parted &= self.is_leaving,
        }
    }

    #[inline]
    pub fn note_life(&mut self) {
        self.is_lively = true;
        self.question.iter_mut().for_each(|question| question.since = Instant::now());
    }

    /// Counts a record as taken, and says whether the peer should now hear of its credit.
    #[inline]
    pub fn take(&mut self, len: usize) -> bool {
        self.taken = self.taken.wrapping_add(cost(len));
        self.taken.wrapping_sub(self.told) >= WINDOW / 4
    }

    /// Since when the peer has owed an answer and shown no life.
    pub fn silent_since(&self) -> Option<Instant> {
        self.question.filter(|_| self.end.is_none()).map(|question| question.since)
    }

    /// Whether the peer's end would be in good order.
    pub fn may_vanish(&self) -> bool {
        self.has_said_farewell || self.has_parted
    }

    /// Whether this process could end now with nothing lost. A peer that is leaving too may be
    /// gone before it can answer a farewell.
    pub fn is_delivered(&self) -> bool {
        let has_all = self.has_said_farewell && has_reached(self.confirmed, self.records_end);
        let has_left = self.unsent.is_empty() && self.slots == 0;
        self.end.is_some() || (has_left && (self.question.is_none() || has_all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_stays_within_its_window_and_never_starves() {
        let mut random = fastrand::Rng::with_seed(18);
        // The counts wrap on the way.
        let start = u32::MAX - 1000;
        let link = || Link {
            sent: start,
            heard: start,
            spent: start,
            repaid: start,
            taken: start,
            told: start,
            ..Link::default()
        };
        let (mut sender, mut receiver) = (link(), link());
        let (mut waiting, mut answers) = (VecDeque::new(), VecDeque::new());
        for _ in 0..20_000 {
            match random.u8(..5) {
                0 => answers.pop_front().into_iter().for_each(|head| sender.hear(&head)),
                1 => {
                    if waiting.pop_front().is_some_and(|len| receiver.take(len)) {
                        let answer = Head { kind: ANSWER, ..Head::default() };
                        answers.push_back(receiver.stamp(answer, 0));
                    }
                }
                _ if sender.has_credit() => {
                    let len = random.usize(..=crate::MAX_PAYLOAD);
                    let head = sender.stamp(Head::default(), len);
                    assert_eq!({ head.number }, receiver.expected());
                    receiver.hear(&head);
                    waiting.push_back(len);
                }
                _ => assert!(!waiting.is_empty() || !answers.is_empty()),
            }
            assert!(waiting.iter().sum::<usize>() <= WINDOW as usize + crate::MAX_PAYLOAD);
        }
    }
}
