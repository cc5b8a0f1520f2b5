//! Where in the program a call was made.

use std::fmt;
use std::sync::{LazyLock, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use transom_diagnose::Location;
use transom_transport::locked;

use crate::Call;

/// An MPI call at one place in the program. Sites are numbered as the program first reaches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(usize);

type Key = (&'static str, Location);

#[derive(Default)]
struct Sites {
    numbers: FxHashMap<&'static Key, Site>,
    /// Each with its words, once they have been looked up.
    places: Vec<&'static (Key, OnceLock<String>)>,
}

static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);

impl Site {
    /// The call that this thread is in. It costs a walk of the stack.
    pub fn here() -> Site {
        Site::here_as(Call::current())
    }

    /// The same for a call that the program is about to make.
    pub fn here_as(call: &'static str) -> Site {
        Site::of((call, Location::here()))
    }

    /// What the program did just before this return address.
    pub fn before(what: &'static str, address: usize) -> Site {
        Site::of((what, Location::before(address)))
    }

    fn of(key: Key) -> Site {
        let Sites { numbers, places } = &mut *locked(&SITES);
        numbers.get(&key).copied().unwrap_or_else(|| {
            let (site, place) = (Site(places.len()), &*Box::leak(Box::new((key, OnceLock::new()))));
            numbers.insert(&place.0, site);
            places.push(place);
            site
        })
    }

    /// Such as "MPI_Recv at ring.c:12".
    pub fn text(self) -> &'static str {
        let ((call, location), text) = locked(&SITES).places[self.0];
        text.get_or_init(|| match location.describe() {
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
