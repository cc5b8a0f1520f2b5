//! Which MPI call each thread is in, for reports, checks and traces.
//!
//! The Rust interface says so on entry. In a shared library a thread-local variable is too slow
//! for that, so the C interface says so only [when somebody is watching](Call::is_watched), and
//! otherwise lets its calls be [recognised on the stack](Call::recognise_by).

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};

use transom_diagnose::{Begun, Logbook, Moment, find_on_stack};

use crate::blocked::polling;
use crate::state::try_state;
use crate::{Result, check, profile};

/// Gives the name of the MPI call whose code begins at an address.
type Recogniser = fn(usize) -> Option<&'static str>;

thread_local!(static CURRENT: Cell<Option<&'static str>> = const { Cell::new(None) });

static NO_ATTENTION: AtomicU32 = AtomicU32::new(0);
/// The logbook's word, which is not zero while calls must be noted.
static ATTENTION: AtomicPtr<AtomicU32> = AtomicPtr::new((&raw const NO_ATTENTION).cast_mut());
static RECOGNISER: OnceLock<Recogniser> = OnceLock::new();

/// Marks the calling thread as inside an MPI call until it is dropped.
#[must_use]
pub struct Call {
    /// The call from whose callback this one is made.
    outer: Option<&'static str>,
    noted: Option<Noted>,
    _on_this_thread: PhantomData<*const ()>,
}

/// Who must hear of a call's end.
#[derive(Clone, Copy)]
struct Noted {
    traced: Option<Begun>,
    is_observed: bool,
    excludes_others: bool,
}

impl Call {
    /// Enters the call that the program knows as `name`.
    #[inline]
    pub fn enter(name: &'static str) -> Self {
        let outer = CURRENT.replace(Some(name));
        let noted = if Self::is_watched() { note(name, outer.is_none()) } else { None };
        Self { outer, noted, _on_this_thread: PhantomData }
    }

    /// Runs `work` as the call `name`.
    #[inline(always)]
    pub fn run<R>(name: &'static str, work: impl FnOnce() -> R) -> R {
        let _call = Self::enter(name);
        work()
    }

    /// Runs `work` as the call `name`, which never waits for another rank. Unwatched, that is free.
    #[inline(always)]
    pub fn local<R>(name: &'static str, work: impl FnOnce() -> R) -> R {
        let _call = Self::if_watched(name);
        work()
    }

    /// Enters the call only if somebody is watching.
    #[inline(always)]
    pub fn if_watched(name: &'static str) -> Option<Self> {
        #[cold]
        #[inline(never)]
        fn enter(name: &'static str) -> Call {
            Call::enter(name)
        }
        if Self::is_watched() { Some(enter(name)) } else { None }
    }

    /// Whether a trace, the checks or `transom status` need to hear of the next call.
    #[inline(always)]
    pub fn is_watched() -> bool {
        // SAFETY: it points to a static or into the job's memory, which stays mapped.
        unsafe { &*ATTENTION.load(Relaxed) }.load(Relaxed) != 0
    }

    /// Whether that is so of every call, for the rest of the job.
    pub fn are_all_noted() -> bool {
        profile::recorder().is_some() || check::is_on()
    }

    /// Says how to find the calls that were not entered.
    pub fn recognise_by(recogniser: Recogniser) {
        RECOGNISER.get_or_init(|| recogniser);
    }

    /// The name of the call that this thread is in.
    pub fn current() -> &'static str {
        Self::current_if_any().unwrap_or("an MPI call")
    }

    pub(crate) fn current_if_any() -> Option<&'static str> {
        CURRENT.get().or_else(|| find_on_stack(RECOGNISER.get()?))
    }
}

#[cold]
fn note(name: &'static str, is_outermost: bool) -> Option<Noted> {
    let logbook = try_state()?.logbook;
    // The library's own threads make calls too.
    let is_of_program = || is_outermost && !crate::blocked::is_library_thread();
    if logbook.wants_sample() && is_of_program() {
        logbook.sample(name);
        polling::sample(name);
    }
    Some(Noted {
        excludes_others: is_outermost && check::is_on() && check::threads::enter(name),
        is_observed: logbook.is_answering() && is_of_program() && polling::enter(name),
        traced: profile::recorder().map(|recorder| recorder.begin(name, Moment::now())),
    })
}

impl Noted {
    #[cold]
    fn end(self, is_outermost: bool) {
        self.traced.into_iter().for_each(|begun| profile::end_call(begun, is_outermost));
        if self.is_observed {
            polling::leave(Call::current());
        }
        if self.excludes_others {
            check::threads::leave();
        }
    }
}

/// Begins to heed the logbook, at the end of an initialisation that began at `start`.
pub(crate) fn attend(logbook: &'static Logbook, start: Moment) -> Result<()> {
    logbook.sample("MPI_Init");
    profile::begin(logbook, start)?;
    ATTENTION.store(std::ptr::from_ref(logbook.attention()).cast_mut(), Relaxed);
    Ok(())
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        if let Some(noted) = self.noted {
            noted.end(self.outer.is_none());
        }
        CURRENT.set(self.outer);
    }
}
