//! Objects that programs know by a plain number.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use crate::prelude::*;

/// Numbers are not used twice, so a stale handle or one of another kind is always caught.
static NEXT: AtomicI32 = AtomicI32::new(1);

pub struct Numbered<T> {
    what: &'static str,
    objects: Lock<BTreeMap<i32, (Arc<T>, Blame)>>,
}

impl<T> Numbered<T> {
    pub const fn new(what: &'static str) -> Self {
        Numbered { what, objects: Lock::new(BTreeMap::new()) }
    }

    pub fn insert(&self, object: T, blame: Blame) -> i32 {
        let handle = NEXT.fetch_add(1, Relaxed);
        self.objects.lock().insert(handle, (object.into(), blame));
        handle
    }

    pub fn blame(&self, handle: i32) -> Blame {
        self.objects.lock().get(&handle).map_or(Blame::Process, |found| found.1)
    }

    pub fn get(&self, handle: i32) -> Result<Arc<T>> {
        let found = self.objects.lock().get(&handle).map(|found| found.0.clone());
        found.ok_or_else(|| self.unknown(handle))
    }

    pub fn remove(&self, handle: i32) -> Result<Arc<T>> {
        let found = self.objects.lock().remove(&handle);
        found.map(|found| found.0).ok_or_else(|| self.unknown(handle))
    }

    fn unknown(&self, handle: i32) -> Failure {
        Failure::new(ErrorClass::Arg, format_args!("{handle} is not the handle of {}", self.what))
    }
}
