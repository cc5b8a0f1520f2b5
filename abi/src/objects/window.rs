//! `MPI_Win`.

use std::ops::Deref;
use std::ptr::from_ref;

use transom_rma::{Flavor, Window};

use crate::errors::{HandlerCell, HasHandler};
use crate::handle::kind;
use crate::prelude::*;

pub struct Win {
    core: Window,
    /// The session that it derives from, or the null handle in the world model.
    pub session: Handle<Session>,
    handler: HandlerCell,
    attributes: Attributes,
    facts: Box<Facts>,
}

/// The predefined attributes that a program gets pointers to.
struct Facts {
    size: i64,
    unit: i32,
    flavor: i32,
    model: i32,
}

impl Win {
    pub fn new(core: Window, session: Handle<Session>) -> Win {
        let flavor = match core.flavor() {
            Flavor::Create => mpi::WIN_FLAVOR_CREATE,
            Flavor::Allocate => mpi::WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => mpi::WIN_FLAVOR_SHARED,
            Flavor::Dynamic => mpi::WIN_FLAVOR_DYNAMIC,
        };
        let facts = Box::new(Facts {
            size: core.local().len as i64,
            unit: core.local().unit.try_into().unwrap_or(mpi::UNDEFINED.get()),
            flavor: flavor.get(),
            model: mpi::WIN_UNIFIED.get(),
        });
        Win { core, session, handler: HandlerCell::new(), attributes: Attributes::default(), facts }
    }
}

impl Deref for Win {
    type Target = Window;

    #[inline]
    fn deref(&self) -> &Window {
        &self.core
    }
}

impl Kind for Win {
    kind!(Win, "window", WIN_NULL, Win);
}

impl HasHandler for Win {
    fn handler(&self) -> &HandlerCell {
        &self.handler
    }
}

impl HasAttributes for Win {
    const PREDEFINED_KEYS: &[Constant] = &[
        mpi::WIN_BASE,
        mpi::WIN_SIZE,
        mpi::WIN_DISP_UNIT,
        mpi::WIN_CREATE_FLAVOR,
        mpi::WIN_MODEL,
        mpi::WIN_NOTIFICATION_NUM_SB,
        mpi::WIN_NOTIFICATION_NUM_UB,
        mpi::WIN_NOTIFICATION_VALUE_UB,
    ];

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    fn predefined_attribute(&self, key: i32) -> Option<usize> {
        static COUNTERS: i32 = transom_rma::MOST_COUNTERS as i32;
        static HIGHEST_COUNT: i64 = i64::MAX;
        let Facts { size, unit, flavor, model } = &*self.facts;
        let values = [
            (mpi::WIN_BASE, self.local().address),
            (mpi::WIN_SIZE, from_ref(size).expose_provenance()),
            (mpi::WIN_DISP_UNIT, from_ref(unit).expose_provenance()),
            (mpi::WIN_CREATE_FLAVOR, from_ref(flavor).expose_provenance()),
            (mpi::WIN_MODEL, from_ref(model).expose_provenance()),
            (mpi::WIN_NOTIFICATION_NUM_SB, from_ref(&COUNTERS).expose_provenance()),
            (mpi::WIN_NOTIFICATION_NUM_UB, from_ref(&COUNTERS).expose_provenance()),
            (mpi::WIN_NOTIFICATION_VALUE_UB, from_ref(&HIGHEST_COUNT).expose_provenance()),
        ];
        Constant::decode(key, &values)
    }
}

impl HasName for Win {
    fn object_name(&self) -> String {
        self.name()
    }

    fn set_object_name(&self, name: String) {
        self.set_name(&name);
    }
}
