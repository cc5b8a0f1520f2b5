//! Start-up of a job that has several hosts.
//!
//! Each host has its own [`Job`]. A rank listens, and notes its address in its slot. Whoever
//! launched it gathers the addresses of all hosts and writes the roster into the job's memory,
//! which the rank waits for.

use std::net::{IpAddr, Ipv6Addr};
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use socket2::Socket;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, transmute};

use crate::net::{Address, Secret, random};
use crate::segment::{ALIGNMENT, Segment};
use crate::{Error, Job, Process, Result};

/// Where one rank of the job is.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Seat {
    /// The number of its host. A host's ranks have its slots in ascending order.
    pub host: u64,
    /// Where it listens.
    pub address: Address,
}

/// What makes the hosts' jobs one.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Identity {
    token: u64,
    secret: Secret,
}

impl Identity {
    /// That of a new job.
    pub fn new() -> Result<Identity> {
        let bytes: [u8; 24] = random().map_err(Error::trying_to("draw the job's secret"))?;
        Ok(transmute!(bytes))
    }
}

/// The words of a preamble that only a job with several hosts uses.
#[repr(C)]
pub(crate) struct Spread {
    /// The ranks on all hosts, or 0.
    size: AtomicU64,
    host: AtomicU64,
    interface: [AtomicU64; 2],
    /// Where the seats lie in the job's memory, once they do.
    seats: AtomicU64,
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

    /// Makes this the part on `host` of a job of `size` ranks. Call it before any rank starts.
    pub fn spread(&self, identity: Identity, size: usize, host: usize, interface: IpAddr) {
        self.set_identity(identity);
        let spread = &self.segment.preamble().spread;
        let interface = match interface {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        store(&spread.interface, transmute!(interface.octets()));
        spread.host.store(host as u64, Relaxed);
        spread.size.store(size as u64, Relaxed);
    }

    /// Says that `ranks` in all, of several hosts by name, run on this machine's cores.
    pub fn share_cores_among(&self, ranks: usize) {
        let cores = crate::usable_cores() * self.size() / ranks.max(1);
        self.segment.preamble().cores.store(cores as u32, Relaxed);
    }

    /// The addresses of this host's ranks, once each listens or has `exited` without doing so.
    pub fn addresses(&self, has_exited: impl Fn(Process) -> bool) -> Option<Vec<Address>> {
        let address = |rank| {
            let traffic = &self.segment.slot(rank).traffic;
            // Pairs with the Release store in `Roster::announce`.
            (traffic.listens.load(Acquire) != 0 || has_exited(rank))
                .then(|| transmute!(load(&traffic.address)))
        };
        (0..self.size()).map(Process::new).map(address).collect()
    }

    /// Tells this host's ranks where every rank is, which lets them go on.
    pub fn publish(&self, seats: &[Seat]) -> Result<()> {
        let preamble = self.segment.preamble();
        let bytes = seats.as_bytes();
        let at =
            preamble.heap_top.fetch_add(bytes.len().next_multiple_of(ALIGNMENT) as u64, Relaxed);
        self.segment.file.write_all_at(bytes, at).map_err(Error::trying_to("write the roster"))?;
        // Pairs with the Acquire load in `Roster::read`.
        preamble.spread.seats.store(at, Release);
        (0..self.size()).for_each(|rank| self.segment.slot(Process::new(rank)).bell.ring());
        Ok(())
    }
}

/// Where the ranks of a job with several hosts are.
pub(crate) struct Roster {
    pub seats: Vec<Seat>,
    /// The rank of each slot of this host.
    pub near: Vec<usize>,
}

impl Roster {
    /// Listens and tells the launcher where, if the job has other hosts.
    pub fn announce(segment: &Segment, me: Process) -> Result<Option<(Socket, Address)>> {
        let spread = &segment.preamble().spread;
        if spread.size.load(Relaxed) == 0 {
            return Ok(None);
        }
        let octets: [u8; 16] = transmute!(load(&spread.interface));
        let (listener, address) = Address::listen(Some(Ipv6Addr::from(octets).to_canonical()))
            .map_err(Error::trying_to("listen for the job's other hosts"))?;
        let traffic = &segment.slot(me).traffic;
        store(&traffic.address, transmute!(address));
        // Pairs with the Acquire load in `Job::addresses`.
        traffic.listens.store(1, Release);
        Ok(Some((listener, address)))
    }

    /// Waits until every rank listens or has exited.
    pub fn read(segment: &Segment, me: Process) -> Result<Roster> {
        let (spread, bell) = (&segment.preamble().spread, &segment.slot(me).bell);
        let at = loop {
            let ticket = bell.arm();
            // Pairs with the Release store in `Job::publish`.
            match spread.seats.load(Acquire) {
                0 => bell.sleep(ticket),
                at => break at,
            }
        };
        let mut seats = vec![Seat::default(); spread.size.load(Relaxed) as usize];
        let read = segment.file.read_exact_at(seats.as_mut_bytes(), at);
        read.map_err(Error::trying_to("read the roster"))?;
        let host = spread.host.load(Relaxed);
        let near = (0..seats.len()).filter(|&rank| seats[rank].host == host).collect();
        Ok(Roster { seats, near })
    }
}
