//! Objects that keep their handle after the program frees it, for as long as other objects use them:
//! error handlers and attribute keys.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::handle::{Handle, Kind, Ref};

pub struct References {
    /// Those that the program has yet to free.
    given: AtomicUsize,
    /// Those, and one for each `Shared`.
    total: AtomicUsize,
}

impl References {
    /// One, which the program holds.
    pub fn new() -> References {
        References { given: AtomicUsize::new(1), total: AtomicUsize::new(1) }
    }
}

pub trait Counted: Kind {
    fn references(&self) -> &References;
}

/// A handle that keeps its object in the table.
pub struct Shared<K: Counted>(Ref<K>);

impl<K: Counted> Shared<K> {
    pub fn new(object: Ref<K>) -> Shared<K> {
        object.references().total.fetch_add(1, Ordering::Relaxed);
        Shared(object)
    }

    pub fn handle(&self) -> Handle<K> {
        self.0.handle()
    }

    /// Passes this reference to the program, which frees it.
    pub fn give(self) -> Handle<K> {
        self.references().given.fetch_add(1, Ordering::Relaxed);
        std::mem::ManuallyDrop::new(self).handle()
    }

    /// Takes a reference back from the program, if it has one.
    pub fn take(object: Ref<K>) -> Option<Shared<K>> {
        let given = &object.references().given;
        given
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1))
            .ok()
            .map(|_| Shared(object))
    }
}

impl<K: Counted> Clone for Shared<K> {
    fn clone(&self) -> Self {
        Shared::new(self.0)
    }
}

impl<K: Counted> Deref for Shared<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.0
    }
}

impl<K: Counted> Drop for Shared<K> {
    fn drop(&mut self) {
        let handle = self.handle();
        // Pairs with itself in other threads: their uses come before the removal.
        if self.references().total.fetch_sub(1, Ordering::AcqRel) == 1 && !handle.is_predefined() {
            drop(handle.remove());
        }
    }
}
