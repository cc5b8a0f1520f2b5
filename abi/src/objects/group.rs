//! `MPI_Group`.

use std::ops::Deref;

use crate::handle::kind;
use crate::prelude::*;

pub struct Group {
    core: transom_comm::Group,
    /// The session that it derives from, or the null handle in the world model.
    pub session: Handle<Session>,
}

impl Kind for Group {
    kind!(Group, "group", GROUP_NULL, Group);

    fn predefine(_: Handle<Group>) -> Result<()> {
        Handle::of(mpi::GROUP_EMPTY)
            .predefine(Group { core: transom_comm::Group::empty(), session: Handle::null() });
        Ok(())
    }
}

impl Deref for Group {
    type Target = transom_comm::Group;

    fn deref(&self) -> &transom_comm::Group {
        &self.core
    }
}

impl Out<Group> {
    /// Stores a new handle for `group`, or `MPI_GROUP_EMPTY`.
    pub fn set_group(self, group: transom_comm::Group, session: Handle<Session>) -> Result<()> {
        if group.size() == 0 {
            self.set(Handle::of(mpi::GROUP_EMPTY));
            return Ok(());
        }
        self.create(Group { core: group, session })
    }
}
