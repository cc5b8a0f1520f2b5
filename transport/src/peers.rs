//! Who is who, beyond this host.
//!
//! A [`Process`] is a number that only this host agrees on. With `n` ranks here and `size` in the
//! job, the numbers below `n` are this host's ranks, `n + r` is rank `r` on another host, and
//! those from `n + size` on are processes of other jobs, in the order in which this one met them.
//! What travels is a [`Name`].
//!
//! The ranks of a job share its secret, which never leaves them. A process of another job is known
//! by its public key, from which the two derive a secret that nobody else has (X25519, RFC 7748).

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use siphasher::sip128::SipHasher24;
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::net::{Address, Network, Secret, chosen_interface, random};
use crate::{Error, Host, Process, Result, locked};

/// What every process calls one process.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(C)]
pub struct Name {
    /// A random number.
    pub job: u64,
    /// The rank in that job.
    pub rank: u64,
}

/// All that another job needs to reach a process. None of it is secret.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Card {
    pub(crate) name: Name,
    host: u64,
    pub(crate) address: Address,
    public_key: [u8; 32],
}

/// The processes of other jobs.
#[derive(Default)]
pub(crate) struct Outsiders {
    /// Each with whether this process still depends on it.
    cards: Vec<(Card, bool)>,
    numbers: HashMap<Name, usize>,
    /// This process's own private and public key, drawn when it first gives out its card.
    keys: Option<([u8; 32], [u8; 32])>,
}

impl Outsiders {
    fn number(&mut self, name: Name) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.cards.push((Card { name, ..Card::default() }, true));
            self.cards.len() - 1
        })
    }
}

fn shared_secret(private_key: [u8; 32], their_public_key: [u8; 32]) -> Option<Secret> {
    // Zeroes come of a key that is missing or degenerate, and anybody could know them.
    let shared = Some(x25519(private_key, their_public_key)).filter(|&it| it != [0; 32])?;
    let [key, rest]: [Secret; 2] = zerocopy::transmute!(shared);
    Some(SipHasher24::new_with_key(&key).hash(&rest).as_bytes())
}

impl Host {
    /// Whether `process` shares memory with this one.
    #[inline]
    pub(crate) fn is_near(&self, process: Process) -> bool {
        process.index() < self.segment.size
    }

    /// The process with this rank in the job.
    pub fn process(&self, rank: usize) -> Process {
        let near = match &self.roster {
            None => Some(rank),
            Some(roster) => roster.near.binary_search(&rank).ok(),
        };
        Process::new(near.unwrap_or(self.segment.size + rank))
    }

    /// The rank of `process` in the job, unless it belongs to another.
    pub fn rank_of(&self, process: Process) -> Option<usize> {
        match (process.index().checked_sub(self.segment.size), &self.roster) {
            (None, None) => Some(process.index()),
            (None, Some(roster)) => Some(roster.near[process.index()]),
            (Some(rank), _) => (rank < self.size()).then_some(rank),
        }
    }

    /// How a report refers to `process`.
    pub fn in_words(&self, process: Process) -> String {
        let Name { job, rank } = self.name_of(process);
        format!("rank {rank}{}", if job == self.job() { "" } else { " of a connected job" })
    }

    /// What other processes call `process`.
    pub fn name_of(&self, process: Process) -> Name {
        self.card_of(process).name
    }

    /// A number that is the same for processes that share memory, whoever asks.
    pub fn host_of(&self, process: Process) -> u64 {
        self.card_of(process).host
    }

    /// The process with this name. One of another job can be sent to once it is [`met`](Self::meet).
    pub fn process_named(&self, name: Name) -> Process {
        if name.job == self.job() && name.rank < self.size() as u64 {
            return self.process(name.rank as usize);
        }
        Process::new(self.first_outsider() + locked(&self.outsiders).number(name))
    }

    /// Lets processes of other jobs reach this one.
    pub fn card(&'static self) -> Result<Card> {
        let _starting = locked(&self.starting_network);
        let network = match self.network.get() {
            Some(network) => network,
            None => {
                let network = Address::listen(chosen_interface()?)
                    .and_then(|listening| Network::start(self, listening))
                    .map_err(Error::trying_to("listen for other jobs"))?;
                self.network.get_or_init(|| network)
            }
        };
        self.segment.slot(self.me()).traffic.has_outsiders.store(1, SeqCst);
        // A thread that already sleeps does not watch the sockets yet.
        self.doorbell().ring();
        let private = random().map_err(Error::trying_to("draw a key"))?;
        let draw = || (private, x25519(private, X25519_BASEPOINT_BYTES));
        let (_, public_key) = *locked(&self.outsiders).keys.get_or_insert_with(draw);
        Ok(Card { address: network.address, public_key, ..self.card_of(self.me()) })
    }

    /// Whether any process can reach this one other than through shared memory.
    pub fn has_network(&self) -> bool {
        self.network.get().is_some()
    }

    /// The interface on which this process listens, if it does so on one.
    pub fn interface(&self) -> Option<std::net::IpAddr> {
        self.network.get()?.address.ip()
    }

    /// Learns how to reach a process. If that is lost from now on, this one ends.
    pub fn meet(&self, card: &Card) -> Process {
        let process = self.process_named(card.name);
        if let Some(number) = process.index().checked_sub(self.first_outsider()) {
            let mut outsiders = locked(&self.outsiders);
            let (known, depends) = &mut outsiders.cards[number];
            // A third job must not be able to take the place of one that is known.
            if known.public_key == [0; 32] {
                *known = *card;
            }
            *depends = true;
            self.segment.slot(self.me()).traffic.is_isolated.store(0, SeqCst);
        }
        process
    }

    /// Lets this process outlive one of another job.
    pub fn part_from(&self, process: Process) {
        if let Some(number) = process.index().checked_sub(self.first_outsider()) {
            locked(&self.outsiders).cards[number].1 = false;
        }
    }

    /// Whether losing `process` would end this one.
    pub fn depends_on(&self, process: Process) -> bool {
        let number = process.index().checked_sub(self.first_outsider());
        number.is_none_or(|number| locked(&self.outsiders).cards[number].1)
    }

    /// Tells the launcher whether a socket could still end a wait.
    pub(crate) fn note_isolation(&self, has_no_connection: bool) {
        let outsiders = locked(&self.outsiders);
        let has_parted = outsiders.cards.iter().all(|&(_, depends)| !depends);
        let is_isolated = has_no_connection && has_parted && self.roster.is_none();
        self.segment.slot(self.me()).traffic.is_isolated.store(is_isolated.into(), SeqCst);
    }

    pub(crate) fn card_of(&self, process: Process) -> Card {
        let Some(rank) = self.rank_of(process) else {
            return locked(&self.outsiders).cards[process.index() - self.first_outsider()].0;
        };
        let seat = self.roster.as_ref().map(|roster| roster.seats[rank]).unwrap_or_default();
        Card {
            name: Name { job: self.job(), rank: rank as u64 },
            host: self.job().wrapping_add(seat.host),
            address: seat.address,
            public_key: [0; 32],
        }
    }

    /// The secret that this process shares with the one of this name, if they have been introduced.
    pub(crate) fn key_for(&self, name: Name) -> Option<Secret> {
        if name.job == self.job() {
            return (name.rank < self.size() as u64).then(|| self.secret());
        }
        let outsiders = locked(&self.outsiders);
        let theirs = outsiders.cards[*outsiders.numbers.get(&name)?].0.public_key;
        shared_secret(outsiders.keys?.0, theirs)
    }

    pub(crate) fn secret(&self) -> Secret {
        zerocopy::transmute!(self.segment.preamble().secret.each_ref().map(|it| it.load(Relaxed)))
    }

    fn job(&self) -> u64 {
        self.segment.preamble().token.load(Relaxed)
    }

    fn first_outsider(&self) -> usize {
        self.segment.size + self.size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::call;

    #[test]
    fn a_connected_job_can_speak_only_for_itself() {
        let (host, _) = crate::join().unwrap();
        let ours = host.card().unwrap();
        assert!(!ours.as_bytes().windows(16).any(|bytes| bytes == host.secret()));

        let card = |job, private| {
            let public_key = x25519(private, X25519_BASEPOINT_BYTES);
            Card { name: Name { job, rank: 0 }, public_key, ..Card::default() }
        };
        let (first, second) = (card(1, [1; 32]), card(2, [2; 32]));
        for card in [first, second, card(2, [1; 32])] {
            host.meet(&card);
        }
        let key = shared_secret([1; 32], ours.public_key).unwrap();
        for stolen in [second.name, ours.name, Name { job: 3, rank: 0 }] {
            assert!(call(ours.address, &key, stolen, None).is_err(), "{stolen:?}");
        }
        call(ours.address, &key, first.name, None).unwrap();
    }
}
