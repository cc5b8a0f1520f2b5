//! Start-up under a scheduler that offers a key-value store.
//!
//! The first rank of each host stands in for Transom's launcher: it makes the host's memory and
//! writes the roster, so only it reads every rank's address.
//!
//! Cost: two fences. If the scheduler does not say where ranks are, there is a third, and every
//! rank reads a key of every other.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::Relaxed;

use nix::unistd::{gethostname, getppid};
use zerocopy::{FromBytes, IntoBytes};

use super::{Attached, Launcher, Place, memfd};
use crate::life_cycle::{complain, exit};
use crate::net::{Address, chosen_interface, interface_for, random};
use crate::{Error, Host, Identity, Job, Process, RankState, Result, Seat, cpus, monitor};

/// A scheduler's services.
pub(super) trait Store: Send + Sync + 'static {
    /// Comes before all else.
    fn init(&mut self) -> Result<()>;
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// A number for each rank's host, if the scheduler tells.
    fn hosts(&self) -> Result<Option<Vec<usize>>>;
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;
    /// Waits for all ranks, after which each can get what any has put.
    fn fence(&self) -> Result<()>;
    fn get(&self, key: &str) -> Result<Vec<u8>>;
    /// Says that this rank ends in good order.
    fn finalize(&self);
    /// Ends the job.
    fn abort(&self, code: i32);
}

struct Scheduler<S> {
    store: S,
    /// The host of each rank.
    hosts: Vec<usize>,
}

pub(super) fn attach(store: impl Store) -> Result<Attached> {
    let scheduler = Box::leak(Box::new(Scheduler { store, hosts: Vec::new() }));
    let place = scheduler.take_place().inspect_err(|error| scheduler.give_up(error))?;
    Ok((place, scheduler))
}

impl<S: Store> Scheduler<S> {
    fn get<T: FromBytes>(&self, key: &str) -> Result<T> {
        let bytes = self.store.get(key)?;
        T::read_from_bytes(&bytes).map_err(|_| Error::Launcher(format!("it garbled `{key}`")))
    }

    fn take_place(&mut self) -> Result<Place> {
        self.store.init()?;
        self.hosts = self.store.hosts()?.map_or_else(|| self.compare_hosts(), Ok)?;
        let (rank, hosts) = (self.store.rank(), &self.hosts);
        let near: Vec<usize> = (0..hosts.len()).filter(|&it| hosts[it] == hosts[rank]).collect();
        if rank == 0 {
            self.store.put("transom-job", Identity::new()?.as_bytes())?;
        }
        let key = format!("transom-memory-{}", near[0]);
        let job = if rank == near[0] {
            self.share_memory(&key, near.len())?
        } else {
            self.store.fence()?;
            let file = memfd::fetch(self.get(&key)?)
                .map_err(Error::trying_to("get the job's memory from this host's first rank"))?;
            Job::open(file, near.len())?
        };
        let me = Process::new(near.partition_point(|&other| other < rank));
        monitor::enter(&job, me).map(|()| Place { job, me })
    }

    /// Ranks are on one host if they can reach each other's abstract sockets.
    fn compare_hosts(&self) -> Result<Vec<usize>> {
        let kernel = fs::read("/proc/sys/kernel/random/boot_id");
        let own = kernel.and_then(|kernel| {
            Ok([kernel, fs::read_link("/proc/self/ns/net")?.into_os_string().into_vec()].concat())
        });
        let own = own.map_err(Error::trying_to("identify this host"))?;
        self.store.put(&format!("transom-host-{}", self.store.rank()), &own)?;
        self.store.fence()?;
        let mut first_ranks = HashMap::new();
        let host_of = |rank| {
            Ok(*first_ranks.entry(self.store.get(&format!("transom-host-{rank}"))?).or_insert(rank))
        };
        (0..self.store.size()).map(host_of).collect()
    }

    /// The first rank's part, on a host with so many `ranks`.
    fn share_memory(&self, key: &str, ranks: usize) -> Result<Job> {
        let job = Job::create(ranks)?;
        let name = random().map_err(Error::trying_to("name a socket"))?;
        let listener = memfd::listen(name).map_err(Error::trying_to("listen for other ranks"))?;
        self.store.put(key, &name)?;
        self.store.fence()?;
        let preamble = job.segment.preamble();
        // The scheduler's daemon is the ancestor that all ranks of this host have in common.
        preamble.launcher.store(getppid().as_raw(), Relaxed);
        if ranks < self.hosts.len() {
            let name = gethostname().unwrap_or_default();
            let by_name = || interface_for(&name.to_string_lossy(), false);
            let interface = chosen_interface()?.map_or_else(by_name, Ok)?;
            let host = self.hosts[self.store.rank()];
            job.spread(self.get("transom-job")?, self.hosts.len(), host, interface);
        }
        let cpus = memfd::serve(&listener, &job.segment.file, ranks - 1)
            .map_err(|cause| Error::System { action: "pass on the job's memory", cause })?;
        // The others read it after the next fence.
        preamble.cores.store(cpus::within_quota(cpus) as u32, Relaxed);
        Ok(job)
    }
}

impl<S: Store> Launcher for Scheduler<S> {
    fn exchange(&self, place: &Place, address: Option<Address>) -> Result<()> {
        if let Some(address) = address {
            self.store.put(&format!("transom-rank-{}", self.store.rank()), address.as_bytes())?;
        }
        self.store.fence()?;
        if address.is_none() || place.me != Process(0) {
            return Ok(());
        }
        let seat = |(rank, &host): (usize, &usize)| {
            Ok(Seat { host: host as u64, address: self.get(&format!("transom-rank-{rank}"))? })
        };
        place.job.publish(&self.hosts.iter().enumerate().map(seat).collect::<Result<Vec<_>>>()?)
    }

    fn watch(&self, host: &'static Host) -> Result<()> {
        monitor::start(host)
    }

    fn report(&self, state: RankState) {
        match state {
            RankState::Finalized => self.store.finalize(),
            RankState::Aborted(code) => self.store.abort(code),
            RankState::NotStarted | RankState::Running => {}
        }
    }

    fn give_up(&self, error: &Error) {
        // The cause comes first, since the scheduler kills this process too.
        complain(self.store.rank(), self.store.size(), error);
        self.store.abort(1);
        exit(1)
    }
}
