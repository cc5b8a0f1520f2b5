//! Where in the program a call was made.

use std::cmp::Ordering;
use std::fmt;
use std::sync::{LazyLock, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use transom_diagnose::Location;

use super::locked;
use crate::Call;

/// An MPI call at one place in the program. Its words are looked up when first needed.
#[derive(Clone, Copy, Debug)]
pub struct Site(&'static Place);

#[derive(Debug)]
struct Place {
    number: usize,
    key: Key,
    text: OnceLock<String>,
}

type Key = (&'static str, Location);

impl Site {
    /// The call that this thread is in. It costs a walk of the stack.
    pub fn here() -> Site {
        static SITES: LazyLock<Mutex<FxHashMap<&Key, Site>>> = LazyLock::new(Mutex::default);
        let key = (Call::current(), Location::here());
        let mut sites = locked(&SITES);
        sites.get(&key).copied().unwrap_or_else(|| {
            let place =
                Box::leak(Box::new(Place { number: sites.len(), key, text: OnceLock::new() }));
            sites.insert(&place.key, Site(place));
            Site(place)
        })
    }

    /// Such as "MPI_Recv at ring.c:12".
    pub fn text(self) -> &'static str {
        let (call, location) = &self.0.key;
        self.0.text.get_or_init(|| match location.describe() {
            Some(location) => format!("{call} at {location}"),
            None => (*call).to_owned(),
        })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

/// In the order in which the program first reached them.
impl Ord for Site {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.number.cmp(&other.0.number)
    }
}

impl PartialOrd for Site {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.0.number == other.0.number
    }
}

impl Eq for Site {}
