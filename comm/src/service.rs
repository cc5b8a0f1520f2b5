//! The one way to have another rank's library act while its program computes.
//!
//! A request goes to the [`Handler`] that the target has opened for a communicator, over a ring or
//! a network alike, in order for each origin. Whichever thread of the target next steps the engine
//! runs the handler. If none of the program's is polling, that is the service thread.
//!
//! Cost: an open service is an entry in a map. The thread sleeps on a bell of its own, which only
//! origins ring. Data in a socket must be read to be told apart, so while a service has members
//! behind one, the thread watches the sockets whenever the program does not.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use transom_datatype::Buffer;
use transom_transport::{Direction, Helper, Remote, Span, Transfer, locked};

use crate::engine::{Handler, Members, Query};
use crate::state::{engine, host, state};
use crate::{Communicator, Plain, Rank, Request, Result, bail, or_abort};

/// The thread looks this often whether the program has stopped polling. It bounds the delay of a
/// request that comes by socket just after that, and takes about 2% of a core.
const NAP: Duration = Duration::from_micros(200);

/// The handlers of one communicator, on this rank and on others.
#[derive(Clone)]
pub struct Service(Communicator);

impl Service {
    /// Local. The communicator must be the library's own.
    pub fn of(communicator: &Communicator) -> Service {
        Service(communicator.clone())
    }

    /// Serves requests until it is [closed](Self::close). Earlier ones are refused. Local.
    pub fn open(&self, handler: impl Handler + 'static) -> Result<()> {
        let group = self.0.group().clone();
        if group.size() > 1
            && let Err(cause) = start_thread()
        {
            bail!(Other, "cannot start the thread that serves {}: {cause}", self.0);
        }
        let needs_network = self.0.hosts().is_some();
        engine().server().open(
            self.0.context(),
            Members { needs_network, group },
            Box::new(handler),
        );
        if needs_network {
            host().service_bell(host().me()).ring();
        }
        Ok(())
    }

    /// Drops this rank's handler, if it has one.
    pub fn close(&self) {
        // It may own what must not be dropped under the engine's lock.
        let handler = engine().server().close(self.0.context());
        drop(handler);
    }

    /// The most bytes of a query that reach `target` as one record.
    pub fn longest_query(&self, target: Rank) -> usize {
        host().capabilities(self.0.group().process(target)).longest_record
    }

    /// Sends a query, and leaves it empty. The request finishes once the answer is in place, or
    /// with the handler's error.
    #[inline(always)]
    pub fn ask(&self, target: Rank, query: &mut Query) -> Request {
        let comm = &self.0;
        engine().ask(comm.group().process(target), comm.context(), comm.rank(), query).into()
    }

    /// The same with no answer, for a target behind a network, which serves whatever arrives. The
    /// request finishes once the query has left. An error is that of the next one that is answered.
    pub fn tell(&self, target: Rank, query: &mut Query) -> Request {
        let comm = &self.0;
        engine().tell(comm.group().process(target), comm.context(), comm.rank(), query).into()
    }

    /// Reads or writes a region of `target` by RDMA, in no order with anything else. The request
    /// finishes once the data is in place. There is none if the network refuses the `local` memory.
    ///
    /// # Safety
    /// That is lent until then, but for the source of a [short](transom_transport::STAGED_BELOW) write.
    pub unsafe fn transfer(
        &self,
        target: Rank,
        direction: Direction,
        local: Span,
        remote: Remote,
    ) -> Option<Request> {
        let peer = self.0.group().process(target);
        let transfer = Transfer { peer, direction, local, remote, ending: Default::default() };
        // SAFETY: the caller's promise.
        unsafe { engine().transfer(self.0.context(), transfer) }.map(|it| Some(it).into())
    }

    /// Sends `bytes`, and waits for an empty answer that other members may hold up.
    pub fn ask_for_turn(&self, target: Rank, bytes: &[u8]) -> Result<()> {
        let answer = self.ask(target, &mut Query { head: bytes.to_vec(), ..Query::default() });
        self.0.try_wait_until(|| answer.is_complete()).and_then(|()| answer.wait().map(drop))
    }

    /// Sends `bytes`, and waits for the answer.
    pub fn ask_value<T: Plain>(&self, target: Rank, bytes: &[u8]) -> Result<T> {
        let mut value = T::new_zeroed();
        // SAFETY: the value outlives the wait, and any bytes are a `T`.
        let room =
            unsafe { Buffer::of_bytes((&raw mut value).expose_provenance(), size_of::<T>()) };
        let results =
            Some((room, 0..size_of::<T>())).into_iter().filter(|_| size_of::<T>() > 0).collect();
        self.ask(target, &mut Query { head: bytes.to_vec(), results, ..Query::default() })
            .wait()?;
        Ok(value)
    }
}

fn start_thread() -> std::io::Result<()> {
    let mut thread = locked(&state().service_thread);
    if thread.is_none() {
        state().is_service_stopping.store(false, SeqCst);
        *thread = Some(Helper::Service.spawn(|| or_abort("the service", serve))?);
    }
    Ok(())
}

/// Ends the thread, unless a handler is still open.
pub(crate) fn stop_thread() {
    let is_idle = engine().server().is_empty();
    if let Some(thread) = locked(&state().service_thread).take_if(|_| is_idle) {
        state().is_service_stopping.store(true, SeqCst);
        host().service_bell(host().me()).ring();
        let _ = thread.join();
    }
}

/// For a process that leaves MPI while others go on. Those that share its memory can see that, but
/// the others need an answer when they cancel a send.
pub(crate) fn linger() {
    if !host().has_network() {
        return stop_thread();
    }
    engine().server().is_lingering = true;
    // Without the thread they have their answer when this process ends.
    let _ = start_thread();
    host().service_bell(host().me()).ring();
}

/// Tasks are left to the program's threads, since they may call its functions.
fn serve() {
    let (host, me) = (host(), host().me());
    loop {
        let ticket = host.service_bell(me).arm();
        if state().is_service_stopping.load(SeqCst) {
            return;
        }
        let (worked, needs_network, alarm) = {
            let mut engine = engine();
            (engine.step(), engine.server().needs_network(), engine.server().alarm())
        };
        if worked {
            host.doorbell().ring();
        }
        let mut limit = alarm.map(|alarm| alarm.saturating_duration_since(Instant::now()));
        match host.is_polling(me) {
            true if worked || needs_network => limit = Some(limit.map_or(NAP, |it| it.min(NAP))),
            false if worked => continue,
            false if needs_network => host.watch_sockets(),
            _ => {}
        }
        host.service_bell(me).sleep_at_most(ticket, limit);
    }
}
