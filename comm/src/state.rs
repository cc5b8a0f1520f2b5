//! What one rank keeps from its first `init` until its process ends.
//!
//! Messages, collectives, windows and files reach all of it through [`state`], which is thus the
//! one place that ties a rank to a process.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::JoinHandle;

use transom_diagnose::Logbook;
use transom_transport::{Endpoint, Guard, Host, Lock};

use crate::Context;
use crate::engine::Engine;
use crate::fault::Register;
use crate::tasks::Tasks;

pub(crate) struct State {
    pub host: &'static Host,
    pub logbook: &'static Logbook,
    /// Held for one step of progress at most, never across a sleep or a user's callback.
    pub engine: Lock<Engine>,
    pub tasks: Tasks,
    pub faults: Register,
    /// How reports refer to each communicator. An envelope holds only the context, so that is the key.
    pub titles: Lock<BTreeMap<Context, String>>,
    pub service_thread: Mutex<Option<JoinHandle<()>>>,
    pub is_service_stopping: AtomicBool,
    pub idle_polls: AtomicU32,
    pub boards: AtomicUsize,
    contexts_made: AtomicU64,
}

static STATE: OnceLock<State> = OnceLock::new();

impl State {
    pub fn install(host: &'static Host, endpoint: Endpoint) -> &'static State {
        STATE.get_or_init(|| State {
            host,
            logbook: host.observer().logbook(host.me()),
            engine: Lock::new(Engine::new(host, endpoint)),
            tasks: Tasks::new(),
            faults: Register::default(),
            titles: Lock::default(),
            service_thread: Mutex::default(),
            is_service_stopping: false.into(),
            idle_polls: 0.into(),
            boards: 0.into(),
            contexts_made: 0.into(),
        })
    }

    /// A context that no other call, of any rank, returns.
    pub fn fresh_context(&self) -> Context {
        Context::named((
            self.host.name_of(self.host.me()),
            self.contexts_made.fetch_add(1, Relaxed),
        ))
    }
}

#[inline]
pub(crate) fn try_state() -> Option<&'static State> {
    STATE.get()
}

#[inline]
pub(crate) fn state() -> &'static State {
    STATE.get().expect("the language bindings call `init` first")
}

#[inline]
pub(crate) fn engine() -> Guard<'static, Engine> {
    state().engine.lock()
}

#[inline]
pub(crate) fn logbook() -> &'static Logbook {
    state().logbook
}

/// This rank's view of the job. It needs an earlier `init`.
#[inline]
pub fn host() -> &'static Host {
    state().host
}
