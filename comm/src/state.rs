//! What one rank keeps from its first `init` until its process ends.

use std::sync::OnceLock;

use spin::Yield;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use transom_diagnose::Logbook;
use transom_transport::{Endpoint, Host};

use crate::engine::Engine;
use crate::tasks::Tasks;

pub(crate) struct State {
    host: &'static Host,
    pub logbook: &'static Logbook,
    /// Held for one step of progress at most, never across a sleep or a user's callback.
    engine: SpinMutex<Engine, Yield>,
    pub tasks: Tasks,
}

static STATE: OnceLock<State> = OnceLock::new();

impl State {
    pub fn install(host: &'static Host, endpoint: Endpoint) -> &'static State {
        STATE.get_or_init(|| State {
            host,
            logbook: host.observer().logbook(host.me()),
            engine: SpinMutex::new(Engine::new(host, endpoint)),
            tasks: Tasks::default(),
        })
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
pub(crate) fn engine() -> SpinMutexGuard<'static, Engine> {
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
