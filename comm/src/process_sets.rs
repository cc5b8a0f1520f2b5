//! The named sets of processes from which a session makes its groups (section 11.3.2).

use crate::{Communicator, Group, Result, bail, solo, world};

type ProcessSet = (&'static str, fn() -> Communicator);
const SETS: [ProcessSet; 2] = [("mpi://WORLD", world), ("mpi://SELF", solo)];

/// Their names, in an order that never changes.
pub fn names() -> Vec<&'static str> {
    SETS.map(|(name, _)| name).into()
}

/// The members of the set with this name, in which case does not count.
pub fn group(name: &str) -> Result<Group> {
    match SETS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, communicator)) => Ok(communicator().group().clone()),
        None => bail!(Arg, "there is no process set {name:?}, only {}", names().join(" and ")),
    }
}
