//! How the ranks come to have the same file open.
//!
//! Rank 0 creates it and learns its file system, and then the others open it. On one host a file
//! that exists needs no such turns: all open it at once, and one reduction confirms that.

use std::path::Path;

use nix::fcntl::OFlag;
use transom_comm::{Communicator, ErrorClass, Result, bail, host, settings};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Mode;
use crate::agreement::{self, Call, DISSENT, Witness};
use crate::control::Control;
use crate::hints::{CollectiveHints, Hints};
use crate::placement::Placement;
use crate::storage::{self, Backend, Company, Entry, FileSystem, Layout, Storage};

/// What the arguments of an open come to.
pub(crate) struct Opening<'a> {
    pub communicator: &'a Communicator,
    pub placement: &'a Placement,
    pub control: &'a Control,
    pub name: &'a Path,
    pub mode: Mode,
    pub hints: Hints,
}

pub(crate) struct Opened {
    pub storage: Storage,
    pub layout: Layout,
    pub hints: Hints,
    /// Of the file pointers.
    pub start: u64,
    /// On rank 0, if the file is to be deleted at the close.
    pub entry: Option<Entry>,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Greeting {
    /// Of the file, if it is open already.
    identity: Witness,
    /// These two are rank 0's.
    hints: CollectiveHints,
    file_system: u32,
}

/// The arguments of the system call.
#[derive(Clone, Copy)]
struct Checked<'a> {
    path: &'a Path,
    flags: OFlag,
    backend: Backend,
}

impl<'a> Opening<'a> {
    /// Collective.
    pub fn run(mut self) -> Result<Opened> {
        let (communicator, mode) = (self.communicator, self.mode);
        let (mut entry, mut early) = (None, None);
        let checked = self.check();
        let greeting = checked.clone().and_then(|checked| {
            let mut greeting = Greeting { identity: DISSENT, ..Greeting::new_zeroed() };
            let takes_turns = mode.intersects(Mode::EXCLUSIVE | Mode::TRUNCATE | Mode::APPEND);
            if self.placement.is_one_host() && !takes_turns {
                early = self.open(checked, OFlag::empty()).ok();
            }
            if let Some(Storage { identity: [device, inode], .. }) = early {
                greeting.identity = agreement::witness((device, inode));
            }
            if communicator.rank() == 0 {
                let is_deleted = mode.contains(Mode::DELETE_ON_CLOSE);
                entry = is_deleted.then(|| Entry::new(checked.path)).transpose()?;
                self.control.serve()?;
                greeting.hints = self.hints.collective;
                greeting.file_system = early.as_ref().map_or(0, |it| it.file_system.number());
            }
            Ok(greeting)
        });
        let call = Call::with("open", "access mode", mode);
        let greeting = agreement::greatest(communicator, call, greeting)?;
        self.hints.collective = greeting.hints;

        let (mut storage, layout, start) = match early {
            Some(mut storage) if agreement::is_unanimous(greeting.identity) => {
                storage.file_system = FileSystem::numbered(greeting.file_system);
                let layout = match storage.file_system.is_local() {
                    true => storage.layout(),
                    false => self.share_layout(Some(&storage))?,
                };
                (storage, layout, 0)
            }
            _ => self.open_in_turns(checked?)?,
        };
        storage.share_with(match self.placement.is_one_host() {
            false => Company::Ranks,
            true if host().has_network() && !mode.contains(Mode::UNIQUE_OPEN) => Company::Job,
            true => Company::ThisHost,
        });
        Ok(Opened { storage, layout, hints: self.hints, start, entry })
    }

    fn check(&self) -> Result<Checked<'a>> {
        let flags = self.mode.access_flags()?;
        Ok(Checked { flags, path: storage::resolve(self.name)?, backend: backend()? })
    }

    /// Only rank 0 asks which file system it is: on a cluster, that question goes to every server.
    fn open(&self, Checked { path, flags, backend }: Checked, more: OFlag) -> Result<Storage> {
        let Hints { permissions, striping, .. } = self.hints;
        let mut storage =
            Storage::open(path, flags | more, permissions.unwrap_or(0o666), striping, backend)?;
        if self.communicator.rank() == 0 {
            storage.identify()?;
        }
        Ok(storage)
    }

    fn share_layout(&self, storage: Option<&Storage>) -> Result<Layout> {
        let own = storage.filter(|_| self.communicator.rank() == 0).map(Storage::layout);
        self.communicator.broadcast_value(own.unwrap_or_else(Layout::new_zeroed), 0)
    }

    /// Rank 0 goes first, so that an exclusive create succeeds once and counts for all.
    fn open_in_turns(&self, checked: Checked) -> Result<(Storage, Layout, u64)> {
        let (communicator, mut first) = (self.communicator, None);
        let mut create = || {
            let storage = first.insert(self.open(checked, self.mode.creation_flags())?);
            if !self.mode.contains(Mode::APPEND) {
                return Ok(0);
            }
            let start = storage.size()?;
            self.control.set_pointer(0, start as usize).map(|()| start)
        };
        let start = if communicator.rank() == 0 { create() } else { Ok(0) };
        let start = agreement::first(communicator, Call::named("open"), start)?;
        let layout = self.share_layout(first.as_ref())?;
        let storage = first.map_or_else(|| self.follow(checked, layout.file_system()), Ok);

        let identity = storage.as_ref().map_or([0; 2], |storage| storage.identity);
        let identities = communicator.all_gather_value(identity)?;
        let storage =
            if identities.contains(&[0; 2]) { communicator.agree(storage) } else { storage }?;
        // Device numbers mean something only within a host.
        for ranks in &self.placement.hosts {
            let (first, path) = (ranks[0], checked.path);
            if let Some(rank) = ranks.iter().find(|&&rank| identities[rank] != identities[first]) {
                bail!(
                    NotSame,
                    "ranks {first} and {rank} have opened different files; this one has {path:?}"
                );
            }
        }
        Ok((storage, layout, start))
    }

    /// Opens the file that rank 0 has open on `file_system`.
    fn follow(&self, checked: Checked, file_system: &'static FileSystem) -> Result<Storage> {
        let mut storage = match self.open(checked, OFlag::empty()) {
            Err(error) if error.class() == ErrorClass::NoSuchFile => {
                storage::refresh_names(checked.path);
                self.open(checked, OFlag::empty())?
            }
            opened => opened?,
        };
        storage.file_system = file_system;
        // A host may have on its own disk what the others mount from it.
        if self.placement.here != 0 && (file_system.is_local() || storage.is_on_disk()) {
            storage.identify()?;
        }
        Ok(storage)
    }
}

fn backend() -> Result<Backend> {
    match settings::IO.choice()? {
        "sync" => Ok(Backend::Sync),
        "uring" => match storage::check_ring() {
            Ok(()) => Ok(Backend::Uring),
            Err(errno) => {
                bail!(Io, "TRANSOM_IO is uring, but the kernel refuses a ring: {}", errno.desc())
            }
        },
        _ => Ok(Backend::Automatic),
    }
}
