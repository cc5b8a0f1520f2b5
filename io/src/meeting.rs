//! The step that opens every collective file call: each rank tells all others what it came for.
//!
//! Every call sends a note of the same size. So ranks that are in different calls get an error
//! that names both, and a rank whose arguments are bad takes the others out with it.

use transom_comm::{Communicator, Result, bail};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Call {
    Open,
    Close,
    SetSize,
    Preallocate,
    SetInfo,
    SetView,
    SetAtomicity,
    Sync,
    SeekShared,
    ReadAll,
    WriteAll,
    ReadOrdered,
    WriteOrdered,
}

const NAMES: [&str; 13] = [
    "open",
    "close",
    "set_size",
    "preallocate",
    "set_info",
    "set_view",
    "set_atomicity",
    "sync",
    "seek_shared",
    "read_all",
    "write_all",
    "read_ordered",
    "write_ordered",
];

/// Fits in the first cache line of a message.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Note {
    call: u8,
    has_failed: u8,
    value: [u8; 38],
}

/// Returns every rank's value, or on every rank the error of the lowest one that has none.
pub(crate) fn meet<T: FromBytes + IntoBytes + Immutable>(
    communicator: &Communicator,
    call: Call,
    value: Result<T>,
) -> Result<Vec<T>> {
    let mut mine =
        Note { call: call as u8, has_failed: value.is_err().into(), ..Note::new_zeroed() };
    const { assert!(size_of::<T>() <= size_of::<Note>() - 2) };
    if let Ok(value) = &value {
        mine.value[..size_of::<T>()].copy_from_slice(value.as_bytes());
    }
    let notes = communicator.all_gather_value(mine)?;
    if notes.iter().any(|note| note.has_failed != 0) {
        communicator.agree(value)?;
    }
    if let Some(rank) = notes.iter().position(|note| note.call != notes[0].call) {
        let [first, other] = [0, rank].map(|rank| NAMES[notes[rank].call as usize]);
        bail!(NotSame, "rank 0 is in MPI_File_{first}, but rank {rank} is in MPI_File_{other}");
    }
    Ok(notes.iter().filter_map(|note| Some(T::read_from_prefix(&note.value).ok()?.0)).collect())
}

/// Checks that all ranks gave the same `argument`.
pub(crate) fn require_same<T: PartialEq + std::fmt::Debug>(
    argument: &str,
    values: impl IntoIterator<Item = T>,
) -> Result<()> {
    let mut values = values.into_iter().enumerate();
    let Some((_, first)) = values.next() else { return Ok(()) };
    match values.find(|(_, value)| *value != first) {
        Some((rank, other)) => {
            bail!(NotSame, "the {argument} is {first:?} on rank 0 but {other:?} on rank {rank}")
        }
        None => Ok(()),
    }
}
