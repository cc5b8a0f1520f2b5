//! Start-up under a scheduler that offers a key-value store.
//!
//! The first rank of each host stands in for Transom's launcher: it makes the host's memory and
//! writes the roster. Rank 0 draws the job's identity, and wraps it for each of them.
//!
//! Cost: two fences and at most three requests for a rank, and one more for each peer that it calls.
//! Rank 0 makes two for each host. If the scheduler does not say where ranks are, there is a third
//! fence, and every rank reads a key of every other.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use nix::unistd::getppid;
use zerocopy::{FromBytes, IntoBytes};

use super::{Attached, Launcher, Place, memfd};
use crate::contact::{Contact, Listening};
use crate::life_cycle::{complain, exit};
use crate::net::{KeyPair, own_interface, random};
use crate::roster::WrappedIdentity;
use crate::{Error, Host, Identity, Job, Layout, Process, RankState, Result, cpus, monitor};

const CONTACT: &str = "transom-contact";
const HOST: &str = "transom-host";
const MEMORY: &str = "transom-memory";
const PUBLIC_KEY: &str = "transom-key";

/// A scheduler's services.
pub(super) trait Store: Send + Sync + 'static {
    /// Comes before all else.
    fn init(&mut self) -> Result<()> {
        Ok(())
    }
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// The host of each rank, if the scheduler tells.
    fn layout(&self) -> Result<Option<Layout>>;
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;
    /// Waits for all ranks, after which each can get what any has put.
    fn fence(&self) -> Result<()>;
    /// What `rank` has put. A host may keep all of that from its first get, so whatever another
    /// host needs of a rank is put before that.
    fn get(&self, rank: usize, key: &str) -> Result<Vec<u8>>;
    /// Whether a get needs no fence now, but waits until its rank has come to its first.
    fn can_get_early(&self) -> bool {
        false
    }
    /// Says that this rank ends in good order. What it has put may be dropped.
    fn finalize(&self);
    /// Whether the job is ended if a rank exits without that.
    fn kills_unfinalized(&self) -> bool {
        false
    }
    /// Ends the job.
    fn abort(&self, code: i32);
}

struct Scheduler<S> {
    store: S,
    layout: Layout,
    /// Those of the first rank of one of several hosts.
    keys: Option<KeyPair>,
    has_handed_out: bool,
    host: OnceLock<&'static Host>,
}

pub(super) fn attach(store: impl Store) -> Result<Attached> {
    let (layout, keys, has_handed_out, host) = Default::default();
    let scheduler = Box::leak(Box::new(Scheduler { store, layout, keys, has_handed_out, host }));
    let place = scheduler.take_place().inspect_err(|error| scheduler.give_up(error))?;
    Ok((place, scheduler))
}

fn finalize_at_exit(store: &'static dyn Store) {
    /// With the process that it belongs to: a forked child has no part in it.
    static KEPT: OnceLock<(u32, &dyn Store)> = OnceLock::new();
    extern "C" fn at_exit() {
        KEPT.get().filter(|it| it.0 == std::process::id()).inspect(|(_, store)| store.finalize());
    }
    if KEPT.set((std::process::id(), store)).is_ok() {
        // SAFETY: the function has no arguments and stays loaded, or else is run when it is unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

fn identity_key(rank: usize) -> String {
    format!("transom-job-{rank}")
}

impl<S: Store> Scheduler<S> {
    fn get<T: FromBytes>(&self, rank: usize, key: &str) -> Result<T> {
        let bytes = self.store.get(rank, key)?;
        T::read_from_bytes(&bytes).map_err(|_| Error::Launcher(format!("it garbled `{key}`")))
    }

    fn is_spread(&self) -> bool {
        self.layout.ranks_on(self.layout.host_of(0)).count() < self.layout.size()
    }

    /// Whether to keep the store for a later session. `MPI_Finalize` may be followed by `_exit`,
    /// which must not end the job.
    fn may_get_more(&self) -> bool {
        let had_world = |host: &&Host| host.segment.preamble().needs_every_rank.load(Relaxed) != 0;
        self.is_spread()
            && !(self.store.kills_unfinalized() && self.host.get().is_some_and(had_world))
    }

    fn take_place(&mut self) -> Result<Place> {
        self.store.init()?;
        self.layout = self.store.layout()?.map_or_else(|| self.compare_hosts(), Ok)?;
        let (rank, host) = (self.store.rank(), self.layout.host_of(self.store.rank()));
        let near: Vec<usize> = self.layout.ranks_on(host).collect();
        let listening = self.is_spread().then(|| self.listen()).transpose()?;
        let job = if rank == near[0] {
            if listening.is_some() {
                let keys =
                    self.keys.insert(KeyPair::new().map_err(Error::trying_to("draw a key"))?);
                self.store.put(PUBLIC_KEY, &keys.public)?;
                // Slurm 22.05 may let a PMIx fence pass before other hosts have come to it. So
                // rank 0 gets their keys first, and all that they need is in its first commit.
                if self.store.can_get_early() {
                    self.has_handed_out = self.hand_out_identity().map(|()| true)?;
                }
            }
            self.share_memory(near.len())?
        } else {
            self.store.fence()?;
            let file = memfd::fetch(self.get(near[0], MEMORY)?)
                .map_err(Error::trying_to("get the job's memory from this host's first rank"))?;
            Job::open(file, near.len())?
        };
        if let Some(interface) = listening.as_ref().and_then(|it| it.contact.socket.ip())
            && rank == near[0]
        {
            job.spread(host, interface);
        }
        let me = Process::new(near.partition_point(|&other| other < rank));
        monitor::enter(&job, me).map(|()| Place { job, me, listening })
    }

    fn listen(&self) -> Result<Listening> {
        let listening = Listening::open(own_interface()?, false)?;
        self.store.put(CONTACT, listening.contact.as_bytes()).map(|()| listening)
    }

    /// Ranks are on one host if they can reach each other's abstract sockets.
    fn compare_hosts(&self) -> Result<Layout> {
        let kernel = fs::read("/proc/sys/kernel/random/boot_id");
        let own = kernel.and_then(|kernel| {
            Ok([kernel, fs::read_link("/proc/self/ns/net")?.into_os_string().into_vec()].concat())
        });
        self.store.put(HOST, &own.map_err(Error::trying_to("identify this host"))?)?;
        self.store.fence()?;
        let mut numbers = HashMap::new();
        let host_of = |rank| {
            let next = numbers.len();
            Ok(*numbers.entry(self.store.get(rank, HOST)?).or_insert(next))
        };
        (0..self.store.size()).map(host_of).collect()
    }

    /// The first rank's part, on a host with so many `ranks`.
    fn share_memory(&self, ranks: usize) -> Result<Job> {
        let job = Job::create(ranks)?;
        let name = random().map_err(Error::trying_to("name a socket"))?;
        let listener = memfd::listen(name).map_err(Error::trying_to("listen for other ranks"))?;
        self.store.put(MEMORY, &name)?;
        self.store.fence()?;
        let preamble = job.segment.preamble();
        // The scheduler's daemon is the ancestor that all ranks of this host have in common.
        preamble.launcher.store(getppid().as_raw(), Relaxed);
        let cpus = memfd::serve(&listener, &job.segment.file, ranks - 1)
            .map_err(|cause| Error::System { action: "pass on the job's memory", cause })?;
        // The others read it after the next fence.
        preamble.cores.store(cpus::within_quota(cpus) as u32, Relaxed);
        Ok(job)
    }

    /// Rank 0's part.
    fn hand_out_identity(&self) -> Result<()> {
        let Some(keys) = self.keys.as_ref().filter(|_| self.store.rank() == 0) else {
            return Ok(());
        };
        let identity = Identity::new()?;
        for first in (0..self.layout.hosts()).filter_map(|host| self.layout.ranks_on(host).next()) {
            let theirs = if first == 0 { keys.public } else { self.get(first, PUBLIC_KEY)? };
            let wrapped = identity.wrap(keys, theirs)?;
            self.store.put(&identity_key(first), wrapped.as_bytes())?;
        }
        Ok(())
    }
}

impl<S: Store> Launcher for Scheduler<S> {
    fn exchange(&self, place: &mut Place) -> Result<()> {
        let rank = self.store.rank();
        if !self.has_handed_out {
            self.hand_out_identity()?;
        }
        self.store.fence()?;
        let Some(keys) = &self.keys else { return Ok(()) };
        let wrapped: WrappedIdentity = self.get(0, &identity_key(rank))?;
        place.job.publish(wrapped.open(keys)?, &self.layout)
    }

    fn contact_of(&self, _: &Host, rank: usize) -> Result<Contact> {
        self.get(rank, CONTACT)
    }

    fn watch(&self, host: &'static Host) -> Result<()> {
        monitor::start(self.host.get_or_init(|| host))
    }

    fn report(&'static self, state: RankState) {
        match state {
            RankState::Finalized if self.may_get_more() => finalize_at_exit(&self.store),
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
