//! Calls from more threads than the program has asked for (section 11.6).

use std::collections::BTreeMap;
use std::sync::Mutex;

use nix::unistd::{Pid, gettid};
use transom_transport::locked;

use super::{Site, error};
use crate::Context;
use crate::blocked::{is_library_thread, title};

/// The standard lets any thread make these at any time. It does not say so of the clock, but every
/// library allows that too.
const ALWAYS_ALLOWED: [&str; 13] = [
    "MPI_Initialized",
    "MPI_Finalized",
    "MPI_Query_thread",
    "MPI_Is_thread_main",
    "MPI_Get_version",
    "MPI_Get_library_version",
    "MPI_Wti",
    "MPI_Error_",
    "MPI_Info_",
    "MPI_T_",
    "MPI_Abi_",
    "MPI_Session_",
    "MPI_Abort",
];

/// Which threads may call.
#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    /// The one that has initialised MPI.
    Main,
    /// Any, but one at a time.
    OneAtATime,
}

struct Promise {
    callers: Callers,
    main: Pid,
    /// The thread that is in a call, and that call.
    inside: Option<(Pid, &'static str)>,
}

static PROMISE: Mutex<Option<Promise>> = Mutex::new(None);
static IN_COLLECTIVE: Mutex<BTreeMap<Context, &str>> = Mutex::new(BTreeMap::new());

/// Notes what the calling thread has promised, or that any thread may call.
pub(crate) fn promise(callers: Option<Callers>) {
    *locked(&PROMISE) = callers.map(|callers| Promise { callers, main: gettid(), inside: None });
}

/// Checks an outermost call. If it says so, [`leave`] must follow.
pub(crate) fn enter(call: &'static str) -> bool {
    thread_local!(static ME: Pid = gettid());
    let (me, mut promise) = (ME.with(|it| *it), locked(&PROMISE));
    let Some(it) = promise.as_mut().filter(|it| it.callers != Callers::Main || it.main != me)
    else {
        return false;
    };
    if is_library_thread() || ALWAYS_ALLOWED.iter().any(|start| call.starts_with(start)) {
        return false;
    }
    let cause = match (it.callers, it.inside) {
        (Callers::Main, _) => "it is not the thread that called MPI_Init, and the level is below MPI_THREAD_SERIALIZED".into(),
        (_, Some((_, other))) => format!("another thread is in {other}, and the level is MPI_THREAD_SERIALIZED"),
        (_, None) => {
            it.inside = Some((me, call));
            return true;
        }
    };
    drop(promise);
    error("a thread calls MPI though the thread level forbids it", Site::here_as(call), || {
        format!("{cause}\nask MPI_Init_thread for a higher one")
    });
    false
}

pub(crate) fn leave() {
    locked(&PROMISE).iter_mut().for_each(|it| it.inside = None);
}

/// Runs a blocking collective, which no other thread may do on that communicator meanwhile.
pub(crate) fn alone_in<T>(context: Context, collective: impl FnOnce() -> T) -> T {
    let other = locked(&IN_COLLECTIVE).insert(context, crate::Call::current());
    if let Some(other) = other {
        error("two threads are in collective calls on one communicator", Site::here(), || {
            format!("the other is in {other} on {}; give each thread a duplicate", title(context))
        });
    }
    let outcome = collective();
    locked(&IN_COLLECTIVE).remove(&context);
    outcome
}
