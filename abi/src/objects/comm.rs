//! `MPI_Comm`, and the messages that matched probes take from one.

use std::ops::Deref;
use std::sync::atomic::{AtomicI32, Ordering};

use transom_comm::{Communicator, Tag, host};

use crate::errors::{HandlerCell, HasHandler, codes};
use crate::handle::kind;
use crate::prelude::*;
use crate::process::World;

pub struct Comm {
    core: Communicator,
    /// The session that it derives from, or the null handle in the world model.
    pub session: Handle<Session>,
    handler: HandlerCell,
    attributes: Attributes,
    send_buffer: SendBuffer,
}

impl Kind for Comm {
    kind!(Comm, "communicator", COMM_NULL, Comm);

    fn predefine(missing: Handle<Comm>) -> Result<()> {
        if [mpi::COMM_WORLD, mpi::COMM_SELF].map(Handle::of).contains(&missing) {
            World::current()?;
        }
        Ok(())
    }
}

impl Comm {
    pub fn new(core: Communicator, handler: HandlerCell, session: Handle<Session>) -> Comm {
        Comm {
            core,
            session,
            handler,
            attributes: Attributes::default(),
            send_buffer: SendBuffer::new(),
        }
    }

    /// A communicator made from this one, whose error handler and session it inherits.
    pub fn child(&self, core: Communicator) -> Comm {
        Comm::new(core, self.handler.clone(), self.session)
    }

    /// The part of freeing that runs callbacks and may fail, and so needs the handle to be valid.
    pub fn prepare_to_free(comm: Ref<Comm>) -> Result<()> {
        Attributes::clear(comm)?;
        comm.send_buffer.detach().map(drop)
    }
}

impl Out<Comm> {
    /// Stores a handle for a communicator made from `parent`, or `MPI_COMM_NULL`.
    pub fn set_child(self, parent: Ref<Comm>, core: Option<Communicator>) -> Result<()> {
        self.set_null();
        core.map_or(Ok(()), |core| self.create(parent.child(core)))
    }
}

impl Deref for Comm {
    type Target = Communicator;

    #[inline]
    fn deref(&self) -> &Communicator {
        &self.core
    }
}

impl HasHandler for Comm {
    #[inline]
    fn handler(&self) -> &HandlerCell {
        &self.handler
    }
}

impl HasSendBuffer for Comm {
    fn send_buffer(&self) -> &SendBuffer {
        &self.send_buffer
    }
}

impl HasAttributes for Comm {
    const PREDEFINED_KEYS: &[Constant] = &[
        mpi::TAG_UB,
        mpi::HOST,
        mpi::IO,
        mpi::WTIME_IS_GLOBAL,
        mpi::APPNUM,
        mpi::UNIVERSE_SIZE,
        mpi::LASTUSEDCODE,
        mpi::FT,
    ];

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// Each is the address of an `int`.
    fn predefined_attribute(&self, key: i32) -> Option<usize> {
        static VALUES: [AtomicI32; 7] = [const { AtomicI32::new(0) }; 7];
        let values = [
            (mpi::TAG_UB, Some(Tag::MAX)),
            (mpi::HOST, Some(mpi::PROC_NULL.get())),
            (mpi::IO, Some(mpi::ANY_SOURCE.get())),
            (mpi::WTIME_IS_GLOBAL, Some(transom_comm::world().hosts().is_none().into())),
            (mpi::APPNUM, host().life_cycle().appnum().map(|number| number as i32)),
            (mpi::UNIVERSE_SIZE, universe_size()),
            (mpi::FT, Some(host().tolerates_failures().into())),
        ];
        let place = match values.into_iter().zip(&VALUES).find(|((name, _), _)| key == *name) {
            Some(((_, value), place)) => {
                place.store(value?, Ordering::Relaxed);
                place
            }
            None => codes::last_used(),
        };
        Some(place.as_ptr().expose_provenance())
    }
}

/// How many processes are worth running, spawned ones included, if the user has said so.
fn universe_size() -> Option<i32> {
    std::env::var("MPIEXEC_UNIVERSE_SIZE").ok()?.trim().parse().ok()
}

impl HasName for Comm {
    fn object_name(&self) -> String {
        self.name()
    }

    fn set_object_name(&self, name: String) {
        self.set_name(&name);
    }
}

pub struct Message {
    pub core: transom_comm::Message,
    pub blame: Blame,
}

impl Kind for Message {
    kind!(Message, "message", MESSAGE_NULL, Request);
    const LEAK: Option<&str> = Some("a matched message was never received");
}
