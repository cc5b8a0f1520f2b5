//! How a process joins its job, whoever started it.
//!
//! Each kind of launcher is a module that takes this rank's [`Place`] in its host's memory and
//! gives a [`Launcher`] for the rest. One that offers a key-value store need only implement
//! [`store::Store`].
//!
//! Invariant: a process that was started as one of several ranks joins them or fails. It never
//! becomes a job of one.

mod detect;
mod mapping;
mod memfd;
mod mpiexec;
mod pmi;
mod pmix;
mod store;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use nix::unistd::getpid;

use crate::contact::{Contact, Listening};
use crate::libfabric::Libfabric;
use crate::net::Network;
use crate::roster::Roster;
use crate::{Endpoint, Error, Host, Job, Process, RankState, Result, settings};
use detect::Origin;

/// A process's place on its host.
pub(crate) struct Place {
    pub job: Job,
    pub me: Process,
    /// Its listener, once it has one, if the job has other hosts.
    pub listening: Option<Listening>,
}

/// What a rank needs from whoever started it. The defaults are for a process started alone.
pub(crate) trait Launcher: Send + Sync {
    /// Says where this rank listens, if the job has other hosts, and has the roster written.
    fn exchange(&self, _place: &mut Place) -> Result<()> {
        Ok(())
    }

    /// Asks where a rank of another host listens, and waits for the answer.
    fn contact_of(&self, _host: &Host, _rank: usize) -> Result<Contact> {
        Err(Error::Launcher("it knows of no other host".into()))
    }

    /// Makes sure that the job ends when one of its ranks dies.
    fn watch(&self, _host: &'static Host) -> Result<()> {
        Ok(())
    }

    /// Passes on a state that the rank's slot already shows.
    fn report(&'static self, _state: RankState) {}

    /// Called if the rank cannot join. It does not return if the others would wait for ever.
    fn give_up(&self, _error: &Error) {}

    /// Which program of Transom's launcher this is.
    fn appnum(&self) -> Option<usize> {
        None
    }
}

/// The standard's name for a process that is a job by itself (section 11.10.2).
struct Singleton;

impl Launcher for Singleton {}

type Attached = (Place, &'static dyn Launcher);

fn singleton() -> Result<Attached> {
    Ok((Place { job: Job::create(1)?, me: Process(0), listening: None }, &Singleton))
}

/// Whether a launcher or a scheduler started this process as a rank, or `mpiexec` its ancestor.
pub fn is_launched() -> bool {
    !matches!(detect::origin(), Origin::Alone)
}

/// Joins the job that launched this process, or makes a job of one rank.
/// The host lives as long as the process.
pub fn join() -> Result<(&'static Host, Endpoint)> {
    crate::lock::favour_this_thread();
    let (place, launcher) = match detect::origin() {
        Origin::Alone => singleton()?,
        Origin::Mpiexec(variable) => mpiexec::attach(variable)?.map_or_else(singleton, Ok)?,
        &Origin::Pmi(descriptor) => store::attach(pmi::Client::new(descriptor)?)?,
        Origin::Pmix => store::attach(pmix::Client::new()?)?,
        Origin::Unsupported(advice) => return Err(Error::Launcher(advice.clone())),
    };
    let host = start(place, launcher).inspect_err(|error| launcher.give_up(error))?;
    Ok((host, Endpoint::new(host)))
}

fn start(mut place: Place, launcher: &'static dyn Launcher) -> Result<&'static Host> {
    let single_copy = settings::SINGLE_COPY.is_on()?;
    let (slot, me) = (place.job.segment.slot(place.me), place.me);
    slot.pid.store(getpid().as_raw(), SeqCst);
    slot.set_state(RankState::Running);
    launcher.exchange(&mut place)?;
    let (segment, listening) = (&place.job.segment, place.listening);
    let roster = listening.as_ref().map(|it| Roster::read(segment, me, it.contact)).transpose()?;

    let host = Host::new(place.job.segment, me, roster, launcher, single_copy);
    let host = &*Box::leak(Box::new(host));
    host.segment.slot(me).traffic.rank.store(host.rank() as u32 + 1, Relaxed);
    if single_copy {
        host.admit_peers();
    }
    if let Some(Listening { listener, port, contact }) = listening {
        if let Some(port) = port {
            let _ = host.libfabric.set(Libfabric::start(host, port, contact)?);
        }
        let network = Network::start(host, (listener, contact.socket));
        let _ = host.network.set(network.map_err(Error::trying_to("start the network"))?);
    }
    launcher.watch(host).map(|()| host)
}
