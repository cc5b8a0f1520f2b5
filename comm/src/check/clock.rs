//! Which events of different ranks are ordered, by vector clocks (Fidge and Mattern, 1988).
//!
//! Each message of the program or of a collective has its sender's clock sent ahead of it, which
//! the receiver takes in when it sees the message complete. A process has one clock for all of its
//! threads. Where order may pass by a way that carries no clock, everything counts as ordered from
//! then on, so a race may be missed but none is made up.

use std::sync::Mutex;

use transom_datatype::Buffer;
use transom_transport::locked;
use zerocopy::IntoBytes;

use crate::engine::{Envelope, Outgoing};
use crate::state::engine;
use crate::{Context, Process, host};

/// For each rank of the job, the latest of its stamps that comes before some event. It is empty
/// while they are all zero.
#[derive(Clone, Default, PartialEq)]
pub struct Clock(Vec<u32>);

/// An event of one rank.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    /// The rank, in the job.
    pub rank: usize,
    /// Its count.
    pub count: u32,
}

struct Own {
    clock: Clock,
    /// A stamp has been given out since the clock last left.
    is_stamped: bool,
}

static OWN: Mutex<Own> = Mutex::new(Own { clock: Clock(Vec::new()), is_stamped: false });

impl Clock {
    /// This rank's clock, for another to learn that all before now has happened.
    pub fn release() -> Clock {
        let own = &mut *locked(&OWN);
        if std::mem::take(&mut own.is_stamped) {
            own.clock.0.resize(host().size(), 0);
            own.clock.0[host().rank()] += 1;
        }
        own.clock.clone()
    }

    /// Puts what this rank does from now on after all that this clock has seen.
    pub fn acquire(&self) {
        let own = &mut locked(&OWN).clock;
        let count = own.0.get(host().rank()).copied().unwrap_or(0);
        own.merge(self);
        own.0.get_mut(host().rank()).into_iter().for_each(|it| *it = count);
    }

    /// Notes that ranks are ordered by something that carries no clock.
    pub fn give_up() {
        Clock(vec![u32::MAX; host().size()]).acquire();
    }

    /// Whether this rank has come after that event of another.
    pub fn has_passed(stamp: Stamp) -> bool {
        locked(&OWN).clock.has_seen(stamp)
    }

    /// Whether the event comes before it.
    pub fn has_seen(&self, Stamp { rank, count }: Stamp) -> bool {
        self.0.get(rank).is_some_and(|&seen| seen >= count)
    }

    /// Has it see what `other` has.
    pub fn merge(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    /// How many bytes [`write`](Self::write) gives.
    pub fn bytes() -> usize {
        host().size() * size_of::<u32>()
    }

    /// Appends it to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + Clock::bytes();
        out.extend(self.0.as_bytes());
        out.resize(end, 0);
    }

    /// Takes one off the front of `bytes`.
    pub fn read(bytes: &mut &[u8]) -> Option<Clock> {
        let counts = bytes.split_off(..Clock::bytes())?.as_chunks().0.iter().copied();
        let counts = Vec::from_iter(counts.map(u32::from_ne_bytes));
        Some(Clock(if counts.iter().all(|&it| it == 0) { Vec::new() } else { counts }))
    }
}

impl Stamp {
    /// That of what this rank has just done.
    pub fn now() -> Stamp {
        let (own, rank) = (&mut *locked(&OWN), host().rank());
        own.is_stamped = true;
        Stamp { rank, count: own.clock.0.get(rank).copied().unwrap_or(0) + 1 }
    }
}

impl crate::Communicator {
    /// Whether some of its ranks belong to another job, whose clocks mean nothing here.
    pub fn spans_jobs(&self) -> bool {
        (0..self.size()).any(|rank| host().rank_of(self.group().process(rank)).is_none())
    }
}

fn beside(envelope: Envelope) -> Envelope {
    Envelope { context: Context::named((envelope.context, "clock")).collective(), ..envelope }
}

/// Comes before a message with this envelope is sent.
#[cold]
pub(crate) fn send_ahead(to: Process, envelope: Envelope) {
    let clock = Clock::release();
    if !clock.0.is_empty() && host().rank_of(to).is_some() {
        engine().send_owned(Outgoing::new(to, beside(envelope)), clock.0.as_bytes().to_vec());
    }
}

/// Comes after one has been received.
#[cold]
pub(crate) fn take_in(envelope: Envelope) {
    if !host().connected_jobs().is_empty() {
        Clock::give_up();
    }
    let mut bytes = Vec::new();
    while let Some(arrival) = { engine().claim(beside(envelope)) } {
        bytes.resize(Clock::bytes(), 0);
        // One that is held back at its sender is not worth a wait.
        let room = match arrival.is_whole() {
            // SAFETY: a whole message is stored at once.
            true => unsafe {
                Buffer::of_bytes(bytes.as_mut_ptr().expose_provenance(), bytes.len())
            },
            false => Buffer::empty(),
        };
        engine().accept(arrival, &room);
        Clock::read(&mut &bytes[..room.len()]).map_or_else(Clock::give_up, |it| it.acquire());
    }
}
