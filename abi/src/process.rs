//! What the C interface knows of this process: whether MPI has begun, and how it was started.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use nix::sys::pthread::{Pthread, pthread_self};
use transom_transport::locked;

use transom_comm::check::Callers;

use crate::prelude::*;

/// The world model (section 11.2), which begins and ends once.
pub struct World {
    pub thread_level: i32,
    /// Not the standard library's handle, which valgrind takes for a leak.
    pub main_thread: Pthread,
    /// Null unless the job was spawned, and stale once the program has freed it.
    pub parent: Handle<Comm>,
    is_finalized: AtomicBool,
}

static WORLD: OnceLock<World> = OnceLock::new();
static HAS_JOINED: AtomicBool = AtomicBool::new(false);

pub const THREAD_LEVELS: [Constant; 4] =
    [mpi::THREAD_SINGLE, mpi::THREAD_FUNNELED, mpi::THREAD_SERIALIZED, mpi::THREAD_MULTIPLE];

/// Joins the job, for the world model or for a session.
pub fn join() -> Result<()> {
    refuse_other_faces()?;
    transom_comm::Call::recognise_by(crate::calls::name_at);
    transom_comm::init()?;
    HAS_JOINED.store(true, Ordering::Release);
    Ok(())
}

/// A launcher sees only what a program is linked to, and not what it loads later.
fn refuse_other_faces() -> Result<()> {
    let own = Face::soname();
    for other in Face::SONAMES.into_iter().filter(|&name| name != own) {
        // SAFETY: this loads nothing, and so runs nothing.
        if !unsafe { libc::dlopen(other.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null() {
            let [own, other] = [own, other].map(CStr::to_string_lossy);
            bail!(
                Other,
                "the program has loaded two MPIs, {own} and {other}: build all its parts for one"
            );
        }
    }
    // Or the program's next `dlerror` would report what was not found here.
    // SAFETY: it only clears this thread's message.
    unsafe { libc::dlerror() };
    Ok(())
}

pub fn has_joined() -> bool {
    // Pairs with the Release store in `join`.
    HAS_JOINED.load(Ordering::Acquire)
}

/// This process's rank in the job, and the job's size.
pub fn place() -> Option<(usize, usize)> {
    has_joined().then(transom_comm::host).map(|host| (host.rank(), host.size()))
}

impl World {
    pub fn begin(thread_level: i32) -> Result<()> {
        static BEGINNING: Mutex<()> = Mutex::new(());
        let _alone = locked(&BEGINNING);
        if World::has_begun() {
            bail!(
                Other,
                "MPI_Init or MPI_Init_thread has been called before, and may be called only once"
            );
        }
        join()?;
        transom_comm::host().life_cycle().require_every_rank();
        if thread_level != mpi::THREAD_MULTIPLE {
            let is_serialized = thread_level == mpi::THREAD_SERIALIZED;
            transom_comm::promise_one_caller(if is_serialized {
                Callers::OneAtATime
            } else {
                Callers::Main
            });
        }
        for (name, core) in
            [(mpi::COMM_WORLD, transom_comm::world()), (mpi::COMM_SELF, transom_comm::solo())]
        {
            Handle::of(name).predefine(Comm::new(core, Default::default(), Handle::null()));
        }
        let parent = match transom_dynamic::parent()? {
            Some(core) => Ref::new(Comm::new(core, Default::default(), Handle::null()))?.handle(),
            None => Handle::null(),
        };
        WORLD.get_or_init(|| World {
            parent,
            thread_level,
            main_thread: pthread_self(),
            is_finalized: false.into(),
        });
        Ok(())
    }

    pub fn end(&self) -> Result<()> {
        let predefined = [mpi::COMM_SELF, mpi::COMM_WORLD].map(Handle::<Comm>::of);
        // Libraries shut down in the delete callbacks of MPI_COMM_SELF, and need all of MPI for that.
        for comm in predefined {
            Comm::prepare_to_free(comm.get()?)?;
        }
        Type::clear_predefined_attributes()?;
        SendBuffer::of_process().detach()?;
        transom_array::checkpoint::finish_saves()?;
        transom_comm::finalize()?;
        self.is_finalized.store(true, Ordering::Relaxed);
        predefined.into_iter().try_for_each(|comm| comm.remove().map(drop))
    }

    pub fn has_begun() -> bool {
        WORLD.get().is_some()
    }

    pub fn has_ended() -> bool {
        WORLD.get().is_some_and(|world| world.is_finalized.load(Ordering::Relaxed))
    }

    pub fn current() -> Result<&'static World> {
        match WORLD.get() {
            None => bail!(Other, "MPI is not initialised: call MPI_Init first"),
            Some(_) if World::has_ended() => bail!(Other, "MPI_Finalize has been called"),
            Some(world) => Ok(world),
        }
    }
}

/// The contents of `MPI_INFO_ENV`, given the program's arguments or else those of the process.
pub fn environment(arguments: Option<Vec<String>>) -> Info {
    let of_process =
        || std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    // What a program makes from its arguments is the same before and after it initialises.
    let (world, size) = match arguments {
        Some(_) => (None, std::env::var("TRANSOM_SIZE").ok()),
        None => (WORLD.get(), place().map(|(_, size)| size.to_string())),
    };
    let arguments = arguments.unwrap_or_else(of_process);
    let level = world
        .and_then(|world| THREAD_LEVELS.into_iter().find(|level| world.thread_level == *level));
    let kinds = transom_comm::memory_kinds();
    let entries = [
        ("command", arguments.first().cloned()),
        ("argv", arguments.get(1..).map(|rest| rest.join(" "))),
        ("maxprocs", size),
        ("host", host_name().ok()),
        ("arch", Some(std::env::consts::ARCH.into())),
        ("wdir", std::env::current_dir().ok().map(|folder| folder.display().to_string())),
        ("thread_level", level.map(|level| level.name.into())),
        (kinds.0, Some(kinds.1.into())),
    ];
    let fits = |value: &String| !value.is_empty() && value.len() < mpi::MAX_INFO_VAL.size();
    entries.into_iter().filter_map(|(key, value)| Some((key, value.filter(fits)?))).collect()
}

pub fn host_name() -> Result<String> {
    match nix::unistd::gethostname() {
        Ok(name) => Ok(name.to_string_lossy().into_owned()),
        Err(cause) => bail!(Other, "the host's name cannot be read: {cause}"),
    }
}
