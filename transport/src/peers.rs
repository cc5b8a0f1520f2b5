//! Who is who, beyond this host.
//!
//! A [`Process`] is a number that only this host agrees on. With `n` ranks here and `size` in the
//! job, the numbers below `n` are this host's ranks, `n + r` is rank `r` on another host, and
//! those from `n + size` on are processes of other jobs, in the order in which this one met them.
//! What travels is a [`Name`].
//!
//! The ranks of a job share its secret, which never leaves them. A process of another job is known
//! by its public key, from which the two derive a secret that nobody else has.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::net::{Address, KeyPair, Network, PublicKey, Secret, chosen_interface};
use crate::roster::Roster;
use crate::{Contact, Error, Host, Process, Result, locked};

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
    name: Name,
    host: u64,
    address: Address,
    public_key: PublicKey,
}

/// The processes of other jobs.
#[derive(Default)]
pub(crate) struct Outsiders {
    /// Each with whether this process still depends on it.
    cards: Vec<(Card, bool)>,
    numbers: HashMap<Name, usize>,
    /// This process's own, drawn when it first gives out its card.
    keys: Option<KeyPair>,
}

impl Outsiders {
    fn number(&mut self, name: Name) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.cards.push((Card { name, ..Card::default() }, true));
            self.cards.len() - 1
        })
    }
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

    /// Lets other hosts reach this process at `interface`, unless they can already.
    pub fn listen_on(&'static self, interface: IpAddr) -> Result<()> {
        self.listen(|| Ok(Some(interface))).map(drop)
    }

    /// Starts the network, or gives one that is only this host's an interface.
    fn listen(
        &'static self,
        interface: impl FnOnce() -> Result<Option<IpAddr>>,
    ) -> Result<&'static Network> {
        let _starting = locked(&self.starting_network);
        let interface = if self.interface().is_some() { None } else { interface()? };
        let listen = || match self.network.get() {
            Some(&network) if interface.is_none() => Ok(network),
            Some(&network) => {
                Address::listen(interface).map(|it| network.listen_also(it)).and(Ok(network))
            }
            None => Network::start(self, Address::listen(interface)?),
        };
        let network = listen().map_err(Error::trying_to("listen for other jobs"))?;
        Ok(self.network.get_or_init(|| network))
    }

    /// Lets processes of other jobs reach this one, from wherever they can reach its group's `leader`.
    /// If only that has an interface, the two are on one host.
    pub fn card(&'static self, leader: Address) -> Result<Card> {
        let network = self.listen(|| Ok(chosen_interface()?.or(leader.ip())))?;
        // A thread that already sleeps does not watch the sockets yet.
        self.doorbell().ring();
        let drawn = KeyPair::new().map_err(Error::trying_to("draw a key"))?;
        let public_key = locked(&self.outsiders).keys.get_or_insert(drawn).public;
        Ok(Card { address: network.address(), public_key, ..self.card_of(self.me()) })
    }

    /// Whether any process can reach this one other than through shared memory.
    #[inline]
    pub fn has_network(&self) -> bool {
        self.network.get().is_some()
    }

    /// The interface on which this process listens, if it does so on one.
    pub fn interface(&self) -> Option<IpAddr> {
        self.address().ip()
    }

    /// Where it listens, or an address that leads nowhere.
    pub fn address(&self) -> Address {
        self.network.get().map(|network| network.address()).unwrap_or_default()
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
            } else if known.address.ip().is_none() && known.public_key == card.public_key {
                known.address = card.address;
            }
            *depends = true;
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

    /// A process of each other job that this one depends on.
    pub fn connected_jobs(&self) -> Vec<Process> {
        let (outsiders, mut jobs) = (locked(&self.outsiders), BTreeMap::new());
        for (number, (card, depends)) in outsiders.cards.iter().enumerate() {
            if *depends && card.public_key != [0; 32] {
                jobs.entry(card.name.job).or_insert(Process::new(self.first_outsider() + number));
            }
        }
        jobs.into_values().collect()
    }

    /// The number of this host among those of the job.
    pub fn host_number(&self) -> usize {
        self.roster.as_ref().map_or(0, |roster| roster.layout.host_of(self.rank()))
    }

    /// The first rank of each other host.
    pub fn other_leaders(&self) -> Vec<Process> {
        let Some(Roster { layout, .. }) = &self.roster else { return Vec::new() };
        let others = (0..layout.hosts()).filter(|&host| host != self.host_number());
        others
            .filter_map(|host| layout.ranks_on(host).next())
            .map(|rank| self.process(rank))
            .collect()
    }

    /// That of a rank of this job has no address and no key.
    fn card_of(&self, process: Process) -> Card {
        let Some(rank) = self.rank_of(process) else {
            return locked(&self.outsiders).cards[process.index() - self.first_outsider()].0;
        };
        let host = self.roster.as_ref().map_or(0, |roster| roster.layout.host_of(rank));
        let name = Name { job: self.job(), rank: rank as u64 };
        Card { name, host: self.job().wrapping_add(host as u64), ..Card::default() }
    }

    /// Where `process` listens, if this one has heard.
    pub(crate) fn known_address(&self, process: Process) -> Option<Address> {
        match self.rank_of(process) {
            Some(rank) => locked(&self.roster.as_ref()?.addresses).get(&rank).copied(),
            None => Some(self.card_of(process).address),
        }
    }

    pub(crate) fn note_address(&self, process: Process, address: Address) {
        if let Some((rank, roster)) = self.rank_of(process).zip(self.roster.as_ref()) {
            locked(&roster.addresses).insert(rank, address);
        }
    }

    /// Where a far process listens. It may have to wait for the launcher.
    pub(crate) fn find_address(&self, process: Process) -> Result<Address> {
        self.known_address(process).map_or_else(|| Ok(self.find_contact(process)?.socket), Ok)
    }

    /// Asks the launcher for that of a rank on another host.
    pub(crate) fn find_contact(&self, process: Process) -> Result<Contact> {
        let theirs = self.launcher.contact_of(self, self.name_of(process).rank as usize)?;
        self.roster.iter().try_for_each(|roster| roster.contact.check_peer(&theirs))?;
        self.note_address(process, theirs.socket);
        Ok(theirs)
    }

    /// The secret that this process shares with the one of this name, if they have been introduced.
    pub(crate) fn key_for(&self, name: Name) -> Option<Secret> {
        if name.job == self.job() {
            return (name.rank < self.size() as u64).then(|| self.secret());
        }
        let outsiders = locked(&self.outsiders);
        let theirs = outsiders.cards[*outsiders.numbers.get(&name)?].0.public_key;
        outsiders.keys?.agree(theirs)
    }

    pub(crate) fn secret(&self) -> Secret {
        zerocopy::transmute!(self.segment.preamble().secret.each_ref().map(|it| it.load(Relaxed)))
    }

    fn job(&self) -> u64 {
        self.segment.preamble().token.load(Relaxed)
    }

    pub(crate) fn first_outsider(&self) -> usize {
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
        let ours = host.card(Address::default()).unwrap();
        assert!(!ours.as_bytes().windows(16).any(|bytes| bytes == host.secret()));

        let keys = [(); 2].map(|()| KeyPair::new().unwrap());
        let card = |job, owner: usize| Card {
            name: Name { job, rank: 0 },
            public_key: keys[owner].public,
            ..Card::default()
        };
        let (first, second) = (card(1, 0), card(2, 1));
        for card in [first, second, card(2, 0)] {
            host.meet(&card);
        }
        let key = keys[0].agree(ours.public_key).unwrap();
        for stolen in [second.name, ours.name, Name { job: 3, rank: 0 }] {
            assert!(call(ours.address, &key, stolen, None).is_err(), "{stolen:?}");
        }
        call(ours.address, &key, first.name, None).unwrap();
    }
}
