//! Objects that the program still has when it leaves MPI.

use std::collections::BTreeMap;
use std::sync::Mutex;

use transom_transport::locked;

use super::{Site, warning};

/// By what to say of a leak, and the object's number among those of its kind.
static LIVING: Mutex<BTreeMap<(&str, u64), Site>> = Mutex::new(BTreeMap::new());

/// Notes that the current call has made an object, of which `leak` will be said unless it is [`freed`].
#[inline]
pub fn made(leak: &'static str, number: u64) {
    #[cold]
    fn note(key: (&'static str, u64)) {
        let site = Site::here();
        locked(&LIVING).insert(key, site);
    }
    if super::is_on() {
        note((leak, number));
    }
}

/// Notes that an object is gone.
#[inline]
pub fn freed(leak: &'static str, number: u64) {
    #[cold]
    fn forget(key: (&'static str, u64)) {
        locked(&LIVING).remove(&key);
    }
    if super::is_on() {
        forget((leak, number));
    }
}

pub(crate) fn report_leaks() {
    let mut counts = BTreeMap::<(Site, &str), usize>::new();
    for ((leak, _), site) in std::mem::take(&mut *locked(&LIVING)) {
        *counts.entry((site, leak)).or_default() += 1;
    }
    for ((site, leak), count) in counts {
        warning(leak, site, || format!("left at the end, of those made here: {count}"));
    }
}
