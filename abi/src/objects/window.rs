//! `MPI_Win`.

use std::ops::Deref;
use std::ptr::{NonNull, from_ref};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use transom_comm::Call;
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
    fn new(core: Window, session: Handle<Session>) -> Win {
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

/// The windows that the [door](crate::door) serves, by the low byte of their handles.
struct Quick {
    handles: [AtomicU32; 256],
    windows: [AtomicPtr<Window>; 256],
}

/// A vacant place holds a number that does not lead to it.
static QUICK: Quick = {
    let mut handles = [const { AtomicU32::new(0) }; 256];
    handles[0] = AtomicU32::new(1);
    Quick { handles, windows: [const { AtomicPtr::new(std::ptr::null_mut()) }; 256] }
};

impl Out<Win> {
    /// Gives `core` a handle and stores that.
    pub fn set_window(self, core: Window, session: Handle<Session>) -> Result<()> {
        core.borrow_buffers();
        self.create(Win::new(core, session))?;
        let (win, place) = (self.get()?, usize::from(self.peek().number() as u8));
        let (vacant, window) = (std::ptr::null_mut(), from_ref(&win.core).cast_mut());
        // Pairs with the Release store in `free_window`.
        if !Call::are_all_noted()
            && !transom_gpu::is_expected()
            && QUICK.windows[place].compare_exchange(vacant, window, Acquire, Relaxed).is_ok()
        {
            // Pairs with the Acquire load in `find_quickly`.
            QUICK.handles[place].store(self.peek().number(), Release);
        }
        Ok(())
    }

    pub fn free_window(self) -> Result<()> {
        let place = usize::from(self.peek().number() as u8);
        if self.peek().find_quickly().is_some() {
            QUICK.handles[place].store((place == 0).into(), Relaxed);
            QUICK.windows[place].store(std::ptr::null_mut(), Release);
        }
        self.free().map(drop)
    }
}

impl Handle<Win> {
    /// `None` says nothing about the handle. The reference lives for one call, as a [`Ref`] does.
    #[inline(always)]
    pub fn find_quickly(self) -> Option<&'static Window> {
        let place = usize::from(self.made_number() as u8);
        let is_there = QUICK.handles[place].load(Acquire) == self.made_number();
        // SAFETY: a window stays in its slot for as long as its handle is here.
        is_there
            .then(|| unsafe { NonNull::new_unchecked(QUICK.windows[place].load(Relaxed)).as_ref() })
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
