//! The reduction that opens every collective file call.
//!
//! Every call contributes a note of the same size. So ranks that are in different calls get an
//! error that names both, and a rank whose arguments are bad takes the others out with it.
//!
//! Cost: one tree reduction. Only the wording of an error gathers from all ranks.

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};

use siphasher::sip::SipHasher13;
use transom_comm::{Communicator, Plain, Result, abort_because, bail};
use transom_datatype::{Buffer, Datatype, Op, Primitive, Scratch, UserOp};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// What must be the same on every rank: on three lines, a function's name, and perhaps the name
/// and the value of an argument.
pub(crate) struct Call(String);

impl Call {
    pub fn named(name: &str) -> Call {
        Call(name.into())
    }

    pub fn with(name: &str, argument: &str, value: impl Debug) -> Call {
        Call(format!("{name}\n{argument}\n{value:?}"))
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Note {
    /// Of the call, or zero once a rank has failed or two differ.
    digest: u64,
    value: [u8; 48],
}

impl Note {
    fn in_buffer(buffer: &Buffer) -> Note {
        let mut note = Note::new_zeroed();
        buffer.pack(0, note.as_mut_bytes());
        note
    }

    fn value<T: Plain>(&self) -> T {
        const { assert!(size_of::<T>() <= size_of::<Note>() - size_of::<u64>()) };
        T::read_from_prefix(&self.value).map_or_else(|_| T::new_zeroed(), |(value, _)| value)
    }
}

struct Merge<T>(fn(T, T) -> T);

impl<T: Plain> UserOp for Merge<T> {
    fn apply(&self, input: &Buffer, inout: &Buffer) {
        let (lower, mut higher) = (Note::in_buffer(input), Note::in_buffer(inout));
        if lower.digest == higher.digest {
            let merged = self.0(lower.value(), higher.value());
            higher.value[..size_of::<T>()].copy_from_slice(merged.as_bytes());
        } else {
            higher.digest = 0;
        }
        inout.unpack(0, higher.as_bytes());
    }

    fn is_commutative(&self) -> bool {
        false
    }
}

/// Returns the values of all ranks merged in their order, or on every rank the error of the
/// lowest one that has none.
pub(crate) fn reduce<T: Plain>(
    communicator: &Communicator,
    call: Call,
    value: Result<T>,
    merge: fn(T, T) -> T,
) -> Result<T> {
    static NOTE: LazyLock<Datatype> = LazyLock::new(|| {
        Datatype::of(Primitive::Byte).contiguous(size_of::<Note>()).expect("a note is short")
    });
    let mut note = Note::new_zeroed();
    if let Ok(value) = &value {
        note.digest = SipHasher13::new().hash(call.0.as_bytes()).max(1);
        note.value[..size_of::<T>()].copy_from_slice(value.as_bytes());
    }
    // A return would leave the other ranks waiting.
    let room = Scratch::new(1, &NOTE).unwrap_or_else(|error| abort_because(error));
    room.buffer().unpack(0, note.as_bytes());
    communicator.run_all_reduce(None, room.buffer().clone(), &Op::User(Arc::new(Merge(merge))))?;
    match Note::in_buffer(room.buffer()) {
        Note { digest: 0, .. } => {
            communicator.agree(value).and_then(|_| differ(communicator, call))
        }
        note => Ok(note.value()),
    }
}

/// Returns rank 0's value, and fails like [`reduce`].
pub(crate) fn first<T: Plain>(comm: &Communicator, call: Call, value: Result<T>) -> Result<T> {
    reduce(comm, call, value, |lower, _| lower)
}

#[cold]
fn differ<T>(communicator: &Communicator, call: Call) -> Result<T> {
    let calls = communicator.all_gather_bytes(call.0.as_bytes())?;
    let rank = calls.iter().position(|call| *call != calls[0]).unwrap_or(0);
    let texts = [0, rank].map(|rank| String::from_utf8_lossy(&calls[rank]));
    let [first, other] = texts.each_ref().map(|text| Vec::from_iter(text.split('\n')));
    if let ([name, argument, first], [other_name, _, other]) = (&first[..], &other[..])
        && name == other_name
    {
        bail!(NotSame, "the {argument} is {first} on rank 0 but {other} on rank {rank}");
    }
    let (first, other) = (first[0], other[0]);
    bail!(NotSame, "rank 0 is in MPI_File_{first}, but rank {rank} is in MPI_File_{other}")
}
