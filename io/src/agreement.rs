//! The reduction that opens every collective file call.
//!
//! Every call contributes a note of the same size. So ranks that are in different calls get an
//! error that names both, and a rank whose arguments are bad takes the others out with it.
//!
//! Cost: the maximum of twelve words, which share a cache line with their header on one host.
//! Only the wording of an error gathers from all ranks.

use std::borrow::Cow;
use std::fmt::{Debug, Write};
use std::sync::Arc;

use transom_comm::{Communicator, Plain, Result, abort_because, bail};
use transom_datatype::{Buffer, Builtin, Datatype, Op, Primitive, Scratch, UserOp};
use transom_transport::digest::{Encode, digest};
use zerocopy::IntoBytes;

use crate::memory::with_words;

/// What must be the same on every rank: on three lines, a function's name, and perhaps the name
/// and the value of an argument.
pub(crate) struct Call(Cow<'static, str>);

impl Call {
    pub fn named(name: &'static str) -> Call {
        Call(name.into())
    }

    pub fn with(name: &str, argument: &str, value: impl Debug) -> Call {
        let mut text = String::with_capacity(64);
        let _ = write!(text, "{name}\n{argument}\n{value:?}");
        Call(text.into())
    }
}

/// Two words whose maxima over the ranks tell whether all had the same value.
pub(crate) type Witness = [u32; 2];
/// Agrees with nothing, not even itself.
pub(crate) const DISSENT: Witness = [u32::MAX; 2];

pub(crate) fn witness(value: impl Encode) -> Witness {
    let word = digest(value) as u32;
    [word, !word]
}

pub(crate) fn is_unanimous([most, least]: Witness) -> bool {
    most == !least
}

/// Returns the greatest over all ranks of each 32-bit word of `value`, or on every rank the error
/// of the lowest one that has none.
pub(crate) fn greatest<T: Plain>(comm: &Communicator, call: Call, value: Result<T>) -> Result<T> {
    const { assert!(size_of::<T>() <= 40) };
    let mut note = [0_u32; 12];
    note[..2].copy_from_slice(&if value.is_ok() { witness(&*call.0) } else { DISSENT });
    if let Ok(value) = &value {
        note[2..].as_mut_bytes()[..size_of::<T>()].copy_from_slice(value.as_bytes());
    }
    with_words(&mut note, |note| comm.run_all_reduce(None, note, &Builtin::Max.into()))?;
    match T::read_from_prefix(note[2..].as_bytes()) {
        Ok((greatest, _)) if is_unanimous([note[0], note[1]]) => Ok(greatest),
        _ => comm.agree(value).and_then(|_| differ(comm, call)),
    }
}

/// Returns rank 0's value, and fails like [`greatest`].
pub(crate) fn first<T: Plain>(comm: &Communicator, call: Call, value: Result<T>) -> Result<T> {
    greatest(comm, call, value.map(|value| if comm.rank() == 0 { value } else { T::new_zeroed() }))
}

/// Ends a call: returns this rank's `outcome`, unless another has failed.
pub(crate) fn conclude<T>(comm: &Communicator, outcome: Result<T>) -> Result<T> {
    let mut failed = [u32::from(outcome.is_err())];
    with_words(&mut failed, |failed| comm.run_all_reduce(None, failed, &Builtin::Max.into()))?;
    if failed == [0] { outcome } else { comm.agree(outcome) }
}

/// For ranks that have agreed on their call: returns their values merged in their order.
pub(crate) fn merge<T: Plain>(comm: &Communicator, value: T, merge: fn(T, T) -> T) -> Result<T> {
    let datatype = Datatype::of(Primitive::Byte).contiguous(size_of::<T>());
    // A return would leave the other ranks waiting.
    let room = datatype.and_then(|datatype| Scratch::new(1, &datatype));
    let room = room.unwrap_or_else(|error| abort_because(error));
    room.buffer().unpack(0, value.as_bytes());
    comm.run_all_reduce(None, room.buffer().clone(), &Op::User(Arc::new(Merge(merge))))?;
    Ok(value_in(room.buffer()))
}

fn value_in<T: Plain>(buffer: &Buffer) -> T {
    let mut value = T::new_zeroed();
    buffer.pack(0, value.as_mut_bytes());
    value
}

struct Merge<T>(fn(T, T) -> T);

impl<T: Plain> UserOp for Merge<T> {
    fn apply(&self, input: &Buffer, inout: &Buffer) {
        inout.unpack(0, self.0(value_in(input), value_in(inout)).as_bytes());
    }

    fn is_commutative(&self) -> bool {
        false
    }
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
