//! Opening, closing and the properties of a file (sections 14.2, 14.3 and 14.6).

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use transom_comm::{
    Communicator, Error, ErrorClass, Group, Info, Plain, Request, Result, bail, check,
};
use transom_datatype::Datatype;
use transom_transport::locked;

use crate::agreement::{self, Call};
use crate::control::Control;
use crate::hints::Hints;
use crate::opening::{Opened, Opening};
use crate::placement::Placement;
use crate::report::{self, Counts, Phase};
use crate::storage::{self, Entry, Layout, Storage};
use crate::two_phase::TwoPhase;
use crate::worker::Worker;
use crate::{Access, Mode, Representation, View};

/// `MPI_MAX_INFO_VAL`.
const LONGEST_INFO_VALUE: usize = 1024;
const LEAK: &str = "a file was never closed";

/// A file that the ranks of a communicator have opened together.
///
/// Dropping it without [`File::close`] waits for no other rank and reports no error.
pub struct File {
    pub(crate) open: Arc<Open>,
    pub(crate) state: Mutex<State>,
    /// Independent calls have their own worker, so that they never wait behind another rank.
    pub(crate) independent_worker: Worker,
    pub(crate) collective_worker: Worker,
    turn: Mutex<()>,
    name: PathBuf,
    /// On rank 0, if the file is to be deleted at the close.
    entry: Option<Entry>,
}

/// What a running transfer needs.
pub(crate) struct Open {
    pub communicator: Communicator,
    pub placement: Placement,
    pub storage: Storage,
    pub layout: Layout,
    pub control: Control,
    pub mode: Mode,
    pub two_phase: Mutex<TwoPhase>,
    pub writes: crate::overlaps::Writes,
}

pub(crate) struct State {
    pub view: Arc<View>,
    /// How often the view has been set.
    pub view_number: u64,
    /// The individual file pointer, in bytes of the view.
    pub position: usize,
    pub hints: Hints,
    pub is_atomic: bool,
    /// The split collective access that has begun.
    pub split: Option<(Access, Request)>,
}

impl Open {
    fn syncs_on_close(&self, hints: &Hints) -> bool {
        hints.collective.sync_on_close.unwrap_or(true) && !self.mode.contains(Mode::DELETE_ON_CLOSE)
    }
}

impl File {
    /// Collective: opens the file that every rank means by `name`.
    pub fn open(communicator: &Communicator, name: &Path, mode: Mode, info: &Info) -> Result<File> {
        if communicator.is_inter() {
            bail!(Comm, "a file cannot be opened on an intercommunicator");
        }
        let communicator = communicator.duplicate()?;
        communicator.set_title(format!("file {name:?}"));
        let (placement, control) = (Placement::of(&communicator), Control::new(&communicator));
        let hints = Hints::initial().updated(info);
        let opening = Opening {
            communicator: &communicator,
            placement: &placement,
            control: &control,
            name,
            mode,
            hints,
        };
        let Opened { storage, layout, hints, start, entry } =
            opening.run().inspect_err(|_| control.close())?;
        if !hints.access_style.is_empty() {
            storage.advise(hints.access_style);
        }
        check::made(LEAK, communicator.context().0);
        let (view, position, two_phase) = (Arc::default(), start as usize, Mutex::default());
        let state = State { view, view_number: 0, position, hints, is_atomic: false, split: None };
        let open = Open {
            communicator,
            placement,
            storage,
            layout,
            control,
            mode,
            two_phase,
            writes: Default::default(),
        };
        open.storage.set_write_back(open.syncs_on_close(&hints));
        Ok(File {
            open: Arc::new(open),
            state: Mutex::new(state),
            independent_worker: Worker::default(),
            collective_worker: Worker::default(),
            turn: Mutex::new(()),
            name: name.to_owned(),
            entry,
        })
    }

    /// Collective: completes what is under way, makes what has been written durable unless the
    /// file is being deleted, and reports any error that the file system held back.
    pub fn close(&self) -> Result<()> {
        let _turn = self.take_turn();
        let Open { communicator, storage, mode, .. } = &*self.open;
        check::freed(LEAK, communicator.context().0);
        self.independent_worker.stop();
        self.collective_worker.stop();
        let unfinished = self.state().split.take().map(|(_, request)| request.wait()).transpose();
        let own = unfinished.and(storage.close(self.open.syncs_on_close(&self.state().hints)));
        let counts = storage.report.counts();
        let own = own.map(|()| counts.is_some().into());
        let closed = agreement::greatest::<u32>(communicator, Call::named("close"), own);
        if closed.is_ok() {
            self.open.writes.compare(communicator)?;
        }
        if closed == Ok(1) {
            let counts = communicator.all_gather_value::<Counts>(counts.unwrap_or_default())?;
            if communicator.rank() == 0 {
                report::publish(&self.name, &counts);
            }
        }
        if closed.as_ref().is_err_and(|error| error.class() == ErrorClass::NotSame) {
            return closed.map(drop);
        }
        self.open.control.close();
        if closed.is_ok() && !mode.contains(Mode::READ_ONLY) {
            // It may well be the program's own checkpoint.
            transom_comm::host().note_checkpoint();
        }
        if mode.contains(Mode::DELETE_ON_CLOSE) {
            let removed = communicator.agree(self.entry.as_ref().map_or(Ok(()), Entry::remove));
            return closed.and(removed);
        }
        closed.map(drop)
    }

    /// Deletes the file that `name` means.
    pub fn delete(name: &Path) -> Result<()> {
        storage::remove(storage::resolve(name)?)
    }

    /// The name that it was opened by.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The mode that it was opened in.
    pub fn mode(&self) -> Mode {
        self.open.mode
    }

    /// The ranks that opened it.
    pub fn group(&self) -> &Group {
        self.open.communicator.group()
    }

    /// Its size in bytes.
    pub fn size(&self) -> Result<u64> {
        self.open.storage.size()
    }

    /// Collective: cuts or extends the file to `size` bytes.
    pub fn set_size(&self, size: u64) -> Result<()> {
        let Open { communicator, storage, placement, .. } = &*self.open;
        // A weak cache may hold on to the length that its own host's writes have reached.
        let speaks_for_host =
            storage.file_system.is_weak() && placement.near()[0] == communicator.rank();
        self.resize("set_size", size, speaks_for_host, Storage::set_size)
    }

    /// Collective: reserves space for the first `size` bytes, extending the file if need be.
    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.resize("preallocate", size, false, Storage::preallocate)
    }

    /// Rank 0 makes the change, and so does any rank that `joins`.
    fn resize(
        &self,
        name: &str,
        size: u64,
        joins: bool,
        change: fn(&Storage, u64) -> Result<()>,
    ) -> Result<()> {
        let _turn = self.take_turn();
        self.independent_worker.wait();
        let checked = self.check_writable().and(self.check_seekable()).and_then(|()| match size {
            ..=0x7fff_ffff_ffff_ffff => Ok(()),
            _ => bail!(Arg, "no file can have {size} bytes"),
        });
        self.agree(Call::with(name, "size", size), checked)?;
        let Open { communicator, storage, .. } = &*self.open;
        let acts = joins || communicator.rank() == 0;
        agreement::conclude(communicator, if acts { change(storage, size) } else { Ok(()) })
    }

    /// Collective: makes everything that has been written durable.
    pub fn sync(&self) -> Result<()> {
        let _turn = self.take_turn();
        let storage = &self.open.storage;
        self.independent_worker.wait();
        self.agree(Call::named("sync"), Ok(()))?;
        let communicator = &self.open.communicator;
        self.open.writes.compare(communicator)?;
        let synced = agreement::conclude(communicator, storage.sync());
        // It holds no data of ours by now, so a failure can wait for the next access.
        let _ = storage.forget_cached();
        synced
    }

    /// Whether accesses that overlap act as if one came after the other.
    pub fn is_atomic(&self) -> bool {
        self.state().is_atomic
    }

    /// Collective: sets [`File::is_atomic`] for the calls that start from now on.
    pub fn set_atomic(&self, is_atomic: bool) -> Result<()> {
        let _turn = self.take_turn();
        self.agree(Call::with("set_atomicity", "atomicity", is_atomic), Ok(()))?;
        self.state().is_atomic = is_atomic;
        Ok(())
    }

    /// The hints in effect.
    pub fn info(&self) -> Info {
        let mut info = self.state().hints.to_info(&self.open.placement, &self.open.layout);
        let name = self.name.to_str().filter(|name| name.len() < LONGEST_INFO_VALUE);
        info.extend(name.map(|name| ("filename", name)));
        info
    }

    /// Collective: changes the hints that `info` names.
    pub fn set_info(&self, info: &Info) -> Result<()> {
        let _turn = self.take_turn();
        let mut hints = self.state().hints.updated(info);
        hints.collective = self.agree(Call::named("set_info"), Ok(hints.collective))?;
        self.adopt(&mut self.state(), hints);
        Ok(())
    }

    fn adopt(&self, state: &mut State, hints: Hints) {
        if hints.access_style != state.hints.access_style {
            self.open.storage.advise(hints.access_style);
        }
        self.open.storage.set_write_back(self.open.syncs_on_close(&hints));
        state.hints = hints;
    }

    /// This rank's view.
    pub fn view(&self) -> Arc<View> {
        self.state().view.clone()
    }

    /// Collective: changes the view and sets both file pointers to zero. A displacement of
    /// `None` is the place of the shared pointer, as a file in sequential mode requires.
    ///
    /// It costs one exchange of a few bytes, whatever the filetype.
    pub fn set_view(
        &self,
        displacement: Option<u64>,
        etype: Datatype,
        filetype: Datatype,
        representation: &str,
        info: &Info,
    ) -> Result<()> {
        let _turn = self.take_turn();
        let Open { control, mode, .. } = &*self.open;
        let (old, number, mut hints) = {
            let state = self.state();
            (state.view.clone(), state.view_number, state.hints.updated(info))
        };
        let displacement = match (displacement, mode.contains(Mode::SEQUENTIAL)) {
            (Some(displacement), false) => Ok(displacement),
            (_, true) => {
                let checked = displacement.map_or(Ok(()), |_| wrong_displacement());
                self.agree(Call::named("set_view"), checked)?;
                old.offset_of(control.pointer(number)?)
            }
            (None, false) => wrong_displacement(),
        };
        let view = displacement.and_then(|displacement| {
            View::new(displacement, etype, filetype, Representation::named(representation)?)
        });
        let name = view.as_ref().map_or("", |view| view.representation().name());
        let call = Call::with("set_view", "data representation", name);
        hints.collective = self.agree(call, view.clone().map(|_| hints.collective))?;
        locked(&self.open.two_phase).forget_views();
        let mut state = self.state();
        (state.view, state.view_number, state.position) = (Arc::new(view?), number + 1, 0);
        self.adopt(&mut state, hints);
        Ok(())
    }

    /// Takes part in an [`open`](Self::open) only to make it fail everywhere. Returns the error.
    pub fn decline(communicator: &Communicator, error: Error) -> Error {
        let fail = |twin| agreement::first::<()>(&twin, Call::named("open"), Err(error.clone()));
        let failed = (!communicator.is_inter()).then(|| communicator.duplicate().and_then(fail));
        failed.and_then(Result::err).unwrap_or(error)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// Makes a rank's threads take turns with collective calls. Whatever order results, the ranks
    /// then either change views and hints between the same accesses, or learn that they differ.
    pub(crate) fn take_turn(&self) -> MutexGuard<'_, ()> {
        locked(&self.turn)
    }

    /// Opens a blocking collective call, after the nonblocking ones that came before it.
    /// Returns rank 0's value.
    pub(crate) fn agree<T: Plain>(&self, call: Call, value: Result<T>) -> Result<T> {
        let Open { communicator, storage, .. } = &*self.open;
        self.collective_worker.wait();
        storage.report.time(Phase::Agree, || agreement::first(communicator, call, value))
    }

    /// Collective: rank 0 does `work`, and all return when it is done, with its error.
    pub(crate) fn on_rank_zero(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let communicator = &self.open.communicator;
        agreement::conclude(communicator, if communicator.rank() == 0 { work() } else { Ok(()) })
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.mode().contains(Mode::READ_ONLY) {
            bail!(ReadOnly, "{:?} was opened only for reading", self.name);
        }
        Ok(())
    }

    pub(crate) fn check_seekable(&self) -> Result<()> {
        if self.mode().contains(Mode::SEQUENTIAL) {
            let name = &self.name;
            bail!(UnsupportedOperation, "{name:?} is in sequential mode: use the shared pointer");
        }
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        self.independent_worker.stop();
    }
}

fn wrong_displacement<T>() -> Result<T> {
    bail!(Arg, "the displacement is MPI_DISPLACEMENT_CURRENT in sequential mode, and only then")
}
