//! Start-up of a job that has several hosts.
//!
//! Each host has its own [`Job`]. Once all ranks listen, whoever launched them writes the job's
//! identity and its [`Layout`] into that memory, which the ranks wait for. A rank asks for an
//! address only when it first calls there.
//!
//! Cost: a rank keeps the layout, and the addresses of the peers that it has used.

use std::net::{IpAddr, Ipv6Addr};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, transmute};

use crate::contact::{Contact, Listening};
use crate::net::{Address, KeyPair, PublicKey, Secret, random};
use crate::segment::{ALIGNMENT, Segment};
use crate::{Doorbell, Error, Job, Layout, Process, Result};

/// What makes the hosts' jobs one.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Identity {
    token: u64,
    secret: Secret,
}

/// An [`Identity`] on its way to one host. A scheduler's channels are not always encrypted.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct WrappedIdentity {
    sender: PublicKey,
    masked: Identity,
}

impl Identity {
    /// That of a new job.
    pub fn new() -> Result<Identity> {
        let bytes: [u8; 24] = random().map_err(Error::trying_to("draw the job's secret"))?;
        Ok(transmute!(bytes))
    }

    /// Hides it from all but the owner of the key `theirs`, which serves for nothing else.
    pub fn wrap(self, ours: &KeyPair, theirs: PublicKey) -> Result<WrappedIdentity> {
        self.mask(ours, theirs).map(|masked| WrappedIdentity { sender: ours.public, masked })
    }

    fn mask(mut self, ours: &KeyPair, theirs: PublicKey) -> Result<Identity> {
        let pad: [u8; size_of::<Identity>()] =
            ours.agree(theirs).ok_or(Error::Launcher("it garbled a key".into()))?;
        self.as_mut_bytes().iter_mut().zip(pad).for_each(|(byte, pad)| *byte ^= pad);
        Ok(self)
    }
}

impl WrappedIdentity {
    /// Takes the key that it was wrapped for.
    pub fn open(self, ours: &KeyPair) -> Result<Identity> {
        self.masked.mask(ours, self.sender)
    }
}

/// The words of a preamble that only a job with several hosts uses.
#[repr(C)]
pub(crate) struct Spread {
    /// This host's number plus one, or 0.
    host: AtomicU64,
    /// Where ranks of Transom's own launcher are to listen.
    interface: [AtomicU64; 2],
    /// Where the layout lies in the job's memory, once it does. The [`Directory`] follows it.
    layout_at: AtomicU64,
    layout_len: AtomicU64,
    /// Rings when the directory has grown.
    bell: Doorbell,
}

/// Where the addresses lie that Transom's launcher has fetched: a byte for each host that says
/// whether it has, and then a place for each rank. Only the pages in use take memory.
struct Directory {
    flags: u64,
    addresses: u64,
}

impl Directory {
    fn of(spread: &Spread, layout: &Layout) -> Directory {
        let flags = spread.layout_at.load(Relaxed) + spread.layout_len.load(Relaxed);
        Directory { flags, addresses: flags + layout.size() as u64 }
    }

    fn bytes(layout: &Layout) -> usize {
        layout.size() * (1 + size_of::<Contact>())
    }

    fn place_of(&self, rank: usize) -> u64 {
        self.addresses + (rank * size_of::<Contact>()) as u64
    }
}

fn store<const N: usize>(places: &[AtomicU64; N], words: [u64; N]) {
    places.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
}

fn load<const N: usize>(places: &[AtomicU64; N]) -> [u64; N] {
    places.each_ref().map(|place| place.load(Relaxed))
}

impl Job {
    pub(crate) fn set_identity(&self, identity: Identity) {
        let preamble = self.segment.preamble();
        preamble.token.store(identity.token, Relaxed);
        store(&preamble.secret, transmute!(identity.secret));
    }

    /// Makes this the part on `host` of a larger job. Call it before any rank starts.
    pub fn spread(&self, host: usize, interface: IpAddr) {
        let spread = &self.segment.preamble().spread;
        let interface = match interface {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        store(&spread.interface, transmute!(interface.octets()));
        spread.host.store(host as u64 + 1, Relaxed);
    }

    /// Says that `ranks` in all, of several hosts by name, run on this machine's cores.
    pub fn share_cores_among(&self, ranks: usize) {
        let cores = crate::usable_cores() * self.size() / ranks.max(1);
        self.segment.preamble().cores.store(cores as u32, Relaxed);
    }

    /// The contacts of this host's ranks, once each listens or has `exited` without doing so.
    pub fn contacts(&self, has_exited: impl Fn(Process) -> bool) -> Option<Vec<Contact>> {
        let contact = |rank| {
            let traffic = &self.segment.slot(rank).traffic;
            // Pairs with the Release store in `Roster::announce`.
            (traffic.listens.load(Acquire) != 0 || has_exited(rank))
                .then(|| transmute!(load(&traffic.contact)))
        };
        (0..self.size()).map(Process::new).map(contact).collect()
    }

    /// Tells this host's ranks which job they are part of, which lets them go on.
    pub fn publish(&self, identity: Identity, layout: &Layout) -> Result<()> {
        self.set_identity(identity);
        let (preamble, bytes) = (self.segment.preamble(), layout.as_bytes());
        let room = (bytes.len() + Directory::bytes(layout)).next_multiple_of(ALIGNMENT);
        let at = preamble.heap_top.fetch_add(room as u64, Relaxed);
        self.segment.file.write_all_at(bytes, at).map_err(Error::trying_to("write the roster"))?;
        preamble.spread.layout_len.store(bytes.len() as u64, Relaxed);
        // Pairs with the Acquire load in `Roster::read`.
        preamble.spread.layout_at.store(at, Release);
        (0..self.size()).for_each(|rank| self.segment.slot(Process::new(rank)).bell.ring());
        Ok(())
    }

    /// The host whose addresses each rank has last asked for.
    pub fn wanted_hosts(&self) -> impl Iterator<Item = usize> {
        let wanted = |rank| self.segment.slot(Process::new(rank)).traffic.wanted_host.load(Relaxed);
        (0..self.size()).filter_map(move |rank| (wanted(rank) as usize).checked_sub(1))
    }

    /// Gives the ranks what [`contacts`](Self::contacts) has given on `host`.
    pub fn learn(&self, layout: &Layout, host: usize, addresses: &[u8]) -> std::io::Result<()> {
        let (file, spread) = (&self.segment.file, &self.segment.preamble().spread);
        let directory = Directory::of(spread, layout);
        for (rank, address) in layout.ranks_on(host).zip(addresses.chunks(size_of::<Contact>())) {
            file.write_all_at(address, directory.place_of(rank))?;
        }
        file.write_all_at(&[1], directory.flags + host as u64).map(|()| spread.bell.ring())
    }
}

/// Where the ranks of a job with several hosts are.
pub(crate) struct Roster {
    pub layout: Layout,
    pub size: usize,
    /// The rank of each slot of this host.
    pub near: Vec<usize>,
    /// This rank's own.
    pub contact: Contact,
    /// By rank, those that this process has needed.
    pub addresses: Mutex<FxHashMap<usize, Address>>,
}

impl Roster {
    /// Listens and tells Transom's launcher where, if the job has other hosts.
    pub fn announce(segment: &Segment, me: Process) -> Result<Option<Listening>> {
        let spread = &segment.preamble().spread;
        if spread.host.load(Relaxed) == 0 {
            return Ok(None);
        }
        let octets: [u8; 16] = transmute!(load(&spread.interface));
        let survives = segment.preamble().deaths.are_tolerated();
        let listening = Listening::open(Ipv6Addr::from(octets).to_canonical(), survives)?;
        let traffic = &segment.slot(me).traffic;
        store(&traffic.contact, transmute!(listening.contact));
        // Pairs with the Acquire load in `Job::contacts`.
        traffic.listens.store(1, Release);
        Ok(Some(listening))
    }

    /// Waits until every rank listens or has exited.
    pub fn read(segment: &Segment, me: Process, contact: Contact) -> Result<Roster> {
        let (spread, bell) = (&segment.preamble().spread, &segment.slot(me).bell);
        let at = loop {
            let ticket = bell.arm();
            // Pairs with the Release store in `Job::publish`.
            match spread.layout_at.load(Acquire) {
                0 => bell.sleep(ticket),
                at => break at,
            }
        };
        let mut bytes = vec![0; spread.layout_len.load(Relaxed) as usize];
        segment.file.read_exact_at(&mut bytes, at).map_err(Error::trying_to("read the roster"))?;
        let layout = Layout::from_bytes(&bytes);
        let near = layout.ranks_on(spread.host.load(Relaxed) as usize - 1).collect();
        Ok(Roster { size: layout.size(), layout, near, contact, addresses: Mutex::default() })
    }

    /// The contact of `rank` from the directory. If that lacks it, this waits for the launcher,
    /// which `alert` wakes.
    pub fn look_up(
        &self,
        (segment, me): (&Segment, Process),
        rank: usize,
        alert: impl Fn(),
    ) -> Result<Contact> {
        let (spread, host) = (&segment.preamble().spread, self.layout.host_of(rank));
        let directory = Directory::of(spread, &self.layout);
        let read = |into: &mut [u8], at| {
            segment.file.read_exact_at(into, at).map_err(Error::trying_to("read the roster"))
        };
        loop {
            let (ticket, mut flag, mut contact) = (spread.bell.arm(), [0], Contact::new_zeroed());
            read(&mut flag, directory.flags + host as u64)?;
            if flag != [0] {
                return read(contact.as_mut_bytes(), directory.place_of(rank)).map(|()| contact);
            }
            segment.slot(me).traffic.wanted_host.store(host as u32 + 1, Relaxed);
            alert();
            spread.bell.sleep(ticket);
        }
    }
}
