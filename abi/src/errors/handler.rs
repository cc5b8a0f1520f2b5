//! Error handlers (section 10.3).

use std::sync::atomic::{AtomicBool, Ordering};

use transom_comm::last_words;

use super::{codes, unheeded};
use crate::handle::kind;
use crate::prelude::*;
use crate::shared::{Counted, References, Shared};

pub struct Errhandler {
    action: Action,
    references: References,
}

#[derive(Clone, Copy)]
enum Action {
    EndJob,
    Return,
    /// `kind` is the `Kind::NAME` of the objects that it is for.
    Call {
        callback: Callback,
        kind: &'static str,
        null: Constant,
    },
}

impl Kind for Errhandler {
    kind!(Errhandler, "error handler", ERRHANDLER_NULL, Errhandler);

    fn predefine(_: Handle<Errhandler>) -> Result<()> {
        // A job cannot go on without some of its ranks, so MPI_ERRORS_ABORT ends all of them too.
        let actions = [
            (mpi::ERRORS_ARE_FATAL, Action::EndJob),
            (mpi::ERRORS_ABORT, Action::EndJob),
            (mpi::ERRORS_RETURN, Action::Return),
        ];
        for (name, action) in actions {
            Handle::of(name).predefine(Errhandler { action, references: References::new() });
        }
        Ok(())
    }
}

impl Counted for Errhandler {
    fn references(&self) -> &References {
        &self.references
    }
}

impl Errhandler {
    /// A program's handler for objects of kind `K`.
    pub fn calling<K: HasHandler>(callback: Callback) -> Errhandler {
        Errhandler {
            action: Action::Call { callback, kind: K::NAME, null: K::NULL },
            references: References::new(),
        }
    }
}

/// A kind of object that has an error handler.
pub trait HasHandler: Kind {
    /// The handler that an object has until one is set.
    const DEFAULT_HANDLER: Constant = mpi::ERRORS_ARE_FATAL;

    fn handler(&self) -> &HandlerCell;

    /// The null handle's own handler, if it has one.
    fn null_handler() -> Option<&'static HandlerCell> {
        None
    }
}

/// An object's error handler. A clone is what a new object inherits.
#[derive(Default)]
pub struct HandlerCell {
    handler: Lock<Option<Shared<Errhandler>>>,
    /// The handler does not end the job.
    is_lenient: AtomicBool,
}

impl HandlerCell {
    pub const fn new() -> HandlerCell {
        HandlerCell { handler: Lock::new(None), is_lenient: AtomicBool::new(false) }
    }

    /// A cell for an object of kind `K`, holding `handler`.
    pub fn holding<K: HasHandler>(handler: Ref<Errhandler>) -> Result<HandlerCell> {
        let cell = HandlerCell::new();
        cell.set::<K>(handler).map(|()| cell)
    }

    pub fn get(&self) -> Option<Shared<Errhandler>> {
        self.handler.lock().clone()
    }

    pub fn set<K: HasHandler>(&self, handler: Ref<Errhandler>) -> Result<()> {
        if let Action::Call { kind, .. } = handler.action
            && kind != K::NAME
        {
            bail!(Arg, "the error handler was made for a {kind}, not for a {}", K::NAME);
        }
        self.is_lenient.store(!matches!(handler.action, Action::EndJob), Ordering::Relaxed);
        let _previous = self.handler.lock().replace(Shared::new(handler));
        Ok(())
    }

    fn action(&self) -> Option<Action> {
        self.get().map(|handler| handler.action)
    }
}

impl Clone for HandlerCell {
    fn clone(&self) -> HandlerCell {
        HandlerCell {
            handler: Lock::new(self.get()),
            is_lenient: self.is_lenient.load(Ordering::Relaxed).into(),
        }
    }
}

/// Whose error handler hears of a failure.
#[derive(Clone, Copy)]
pub enum Blame {
    /// No object's: that of `MPI_COMM_SELF`.
    Process,
    Comm(Handle<Comm>),
    /// The same, but if the communicator has been freed meanwhile, the error is returned.
    LenientComm(Handle<Comm>),
    Win(Handle<Win>),
    File(Handle<File>),
    /// That of `MPI_FILE_NULL`.
    Files,
    Session(Handle<Session>),
    /// This one, which is meant for an object that the call would have made.
    Handler(Handle<Errhandler>),
    /// None: the tool interface only returns its errors.
    Nothing,
}

macro_rules! blames {
    ($($kind:ident => $variant:ident),*) => {$(
        impl From<Handle<$kind>> for Blame {
            #[inline]
            fn from(handle: Handle<$kind>) -> Blame {
                Blame::$variant(handle)
            }
        }
    )*};
}
blames!(Comm => Comm, Win => Win, File => File, Session => Session, Errhandler => Handler);

/// For an operation that may outlive the communicator's handle.
impl From<Ref<Comm>> for Blame {
    #[inline]
    fn from(comm: Ref<Comm>) -> Blame {
        let is_lenient = comm.handler().is_lenient.load(Ordering::Relaxed);
        if is_lenient { Blame::LenientComm(comm.handle()) } else { Blame::Comm(comm.handle()) }
    }
}

impl Blame {
    /// What to do, and the handle to tell a callback.
    fn resolve(self) -> (Action, usize) {
        let found = match self {
            Blame::Process => None,
            Blame::Comm(comm) => action_of(comm),
            Blame::LenientComm(comm) => action_of(comm).or(Some((Action::Return, 0))),
            Blame::Win(window) => action_of(window),
            Blame::File(file) => action_of(file).or_else(|| action_of(Handle::<File>::null())),
            Blame::Files => action_of(Handle::<File>::null()),
            Blame::Session(session) => action_of(session),
            Blame::Handler(handler) => handler.get().ok().map(|handler| match handler.action {
                Action::Call { null, .. } => (handler.action, Face::encode(null.get() as u32)),
                action => (action, 0),
            }),
            Blame::Nothing => Some((Action::Return, 0)),
        };
        // Before MPI 4 it was MPI_COMM_WORLD's, and programs that set only that one still count on it.
        let of_process = [mpi::COMM_SELF, mpi::COMM_WORLD].map(Handle::<Comm>::of);
        found
            .or_else(|| {
                of_process
                    .iter()
                    .find_map(|comm| Some((comm.find()?.handler().action()?, comm.word())))
            })
            .unwrap_or((Action::EndJob, 0))
    }
}

fn action_of<K: HasHandler>(handle: Handle<K>) -> Option<(Action, usize)> {
    let set = if handle.is_null() {
        K::null_handler()?.action()
    } else {
        handle.find()?.handler().action()
    };
    let action =
        set.or_else(|| Some(Handle::<Errhandler>::of(K::DEFAULT_HANDLER).get().ok()?.action))?;
    Some((action, handle.word()))
}

/// Reports a failure of `call`, and gives the code to return.
#[cold]
#[inline(never)]
pub fn raise(call: &'static str, blame: Blame, failure: Failure) -> i32 {
    if matches!(blame, Blame::Nothing) {
        return failure.0.code.unwrap_or(mpi::T_ERR_INVALID.get());
    }
    let (blame, code) = (failure.0.blame.unwrap_or(blame), failure.code(call));
    if let Blame::File(file) = blame
        && matches!(
            action_of(file).or_else(|| action_of(Handle::<File>::null())),
            Some((Action::Return, _))
        )
    {
        unheeded::note(call, &failure.0.error);
    }
    invoke(call, blame, code, &failure.to_string())
}

/// Runs an error handler, and returns the code as that has left it.
pub fn invoke(call: &str, blame: Blame, mut code: i32, message: &str) -> i32 {
    match blame.resolve() {
        (Action::Return, _) => {}
        (Action::EndJob, _) => end_job(call, code, message),
        (Action::Call { callback, .. }, handle) => {
            let mut handle = callback.handle(handle);
            // SAFETY: this is the type of every error handler, and both pointers are to locals.
            unsafe {
                if let Some(handler) =
                    callback.function::<unsafe extern "C" fn(*mut usize, *mut i32, ...)>()
                {
                    handler(&mut handle, &mut code);
                }
            }
        }
    }
    code
}

fn end_job(call: &str, code: i32, message: &str) -> ! {
    let who = crate::process::place()
        .map(|(rank, size)| format!("rank {rank} of {size}: "))
        .unwrap_or_default();
    // Ranks that make the same mistake differ at most in the numbers.
    let shape: String = message.chars().filter(|it| !it.is_ascii_hexdigit()).collect();
    last_words::say_once((call, &*shape), || {
        let mut report = format!("{who}{call} failed with {}\n", codes::class_name(code));
        report.extend(message.lines().map(|line| format!("  {}\n", line.trim_start())));
        report.extend(last_words::line_of_call().map(|line| format!("  at {line}\n")));
        report
    });
    transom_comm::abort(
        codes::class_of(code).ok().filter(|class| (1..126).contains(class)).unwrap_or(1),
    )
}

/// Ends the job if it is dropped, which only a panic's unwinding does.
pub struct AbortOnPanic(pub &'static str);

impl Drop for AbortOnPanic {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        end_job(
            self.0,
            mpi::ERR_INTERN.get(),
            "this is a fault in Transom: please report it with the lines above",
        )
    }
}
