//! Communication calls (section 12.3).
//!
//! The commonest first try the window's short way with their arguments as they came. That
//! declines whatever is amiss, and leaves the wording of errors to the general way.

use transom_datatype::Builtin;
use transom_rma::{Run, Target, Window};

use super::peer;
use crate::prelude::*;

/// The target's arguments, none checked yet.
#[derive(Clone, Copy)]
struct Remote {
    rank: i32,
    displacement: isize,
    count: i64,
    datatype: Handle<Type>,
}

impl Remote {
    #[inline(always)]
    fn new(rank: i32, displacement: isize, count: Count, datatype: Handle<Type>) -> Remote {
        Remote { rank, displacement, count: count.value, datatype }
    }

    #[inline(always)]
    fn one(rank: i32, displacement: isize, datatype: Handle<Type>) -> Remote {
        Remote { rank, displacement, count: 1, datatype }
    }

    /// The target as a run, if it is as many of the same scalars as `data`.
    #[inline(always)]
    fn run_like(self, data: Data) -> Option<Run> {
        let (scalar, count) = data.scalars()?;
        let is_alike = data.datatype == self.datatype && data.count.value == self.count;
        is_alike.then_some(self.run(count * scalar.size()))
    }

    #[inline(always)]
    fn integer(self) -> Option<Run> {
        Scalar::of(self.datatype).filter(|it| it.is_integer()).map(|it| self.run(it.size()))
    }

    /// A negative rank becomes one that is too high.
    #[inline(always)]
    fn run(self, len: usize) -> Run {
        Run { rank: self.rank as u32 as usize, displacement: self.displacement, len }
    }

    /// Checks the arguments, and runs `operation` unless the rank is `MPI_PROC_NULL`.
    #[inline]
    fn perform(
        self,
        win: Handle<Win>,
        operation: impl FnOnce(&Window, Target) -> transom_comm::Result<()>,
    ) -> Result<()> {
        let win = win.get()?;
        let count = Count::new(self.count, false).get("target_count")?;
        let datatype = &self.datatype.get()?.committed()?;
        let Some(rank) = peer(self.rank)? else { return Ok(()) };
        Ok(operation(&win, Target { rank, displacement: self.displacement, count, datatype })?)
    }

    /// The buffer of one of the target's items at `address`.
    fn item_at(self, address: Address) -> Result<Buffer> {
        address.buffer(1, self.datatype.get()?.committed()?)
    }
}

/// The operations that have a short way.
#[inline(always)]
fn find_builtin(op: Handle<Operation>) -> Option<Builtin> {
    match op.number() as i32 {
        number if number == mpi::SUM => Some(Builtin::Sum),
        number if number == mpi::NO_OP => Some(Builtin::NoOp),
        number => (number == mpi::REPLACE).then_some(Builtin::Replace),
    }
}

fn builtin(op: Handle<Operation>) -> Result<Builtin> {
    let Operation::Builtin(op) = *op.get()? else {
        bail!(Op, "one-sided calls take only predefined operations");
    };
    Ok(op)
}

#[inline(always)]
pub fn mpi_put(
    origin: Data,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    win: Handle<Win>,
) -> Result<()> {
    let remote = Remote::new(rank, displacement, count, datatype);
    if let Some(run) = remote.run_like(origin)
        && let Some(win) = win.find_made()
        // SAFETY: an `Address` holds the data that the call describes.
        && unsafe { win.try_put(origin.address.get(), run) }
    {
        return Ok(());
    }
    put(origin, remote, win)
}

#[cold]
#[inline(never)]
fn put(origin: Data, remote: Remote, win: Handle<Win>) -> Result<()> {
    let source = origin.buffer()?;
    remote.perform(win, |win, target| win.start_put(&source, target))
}

#[inline(always)]
pub fn mpi_get(
    origin: Data,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    win: Handle<Win>,
) -> Result<()> {
    let remote = Remote::new(rank, displacement, count, datatype);
    if let Some(run) = remote.run_like(origin)
        && let Some(win) = win.find_made()
        // SAFETY: an `Address` has room for the data that the call describes.
        && unsafe { win.try_get(origin.address.get(), run) }
    {
        return Ok(());
    }
    get(origin, remote, win)
}

#[cold]
#[inline(never)]
fn get(origin: Data, remote: Remote, win: Handle<Win>) -> Result<()> {
    let result = origin.buffer()?;
    remote.perform(win, |win, target| win.get(&result, target))
}

pub fn mpi_accumulate(
    origin: Buffer,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    win: Handle<Win>,
) -> Result<()> {
    let op = builtin(op)?;
    Remote::new(rank, displacement, count, datatype)
        .perform(win, |win, target| win.accumulate(&origin, target, op))
}

pub fn mpi_get_accumulate(
    origin: Data,
    result: Buffer,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    win: Handle<Win>,
) -> Result<()> {
    let op = builtin(op)?;
    let operand = if op == Builtin::NoOp { Buffer::empty() } else { origin.buffer()? };
    Remote::new(rank, displacement, count, datatype)
        .perform(win, |win, target| win.get_accumulate(&operand, &result, target, op))
}

#[inline(always)]
pub fn mpi_fetch_and_op(
    origin: Address,
    result: Address,
    datatype: Handle<Type>,
    rank: i32,
    displacement: isize,
    op: Handle<Operation>,
    win: Handle<Win>,
) -> Result<()> {
    let remote = Remote::one(rank, displacement, datatype);
    if let Some(op) = find_builtin(op)
        && result.is_plain()
        && (origin.is_plain() || op == Builtin::NoOp)
        && let Some(run) = remote.integer()
        && let Some(win) = win.find_made()
        // SAFETY: an `Address` holds the item that the call describes.
        && unsafe { win.try_fetch_and_op(origin.get(), result.get(), run, op) }
    {
        return Ok(());
    }
    fetch_and_op(origin, result, remote, op, win)
}

#[cold]
#[inline(never)]
fn fetch_and_op(
    origin: Address,
    result: Address,
    remote: Remote,
    op: Handle<Operation>,
    win: Handle<Win>,
) -> Result<()> {
    let (op, result) = (builtin(op)?, remote.item_at(result)?);
    let operand = if op == Builtin::NoOp { Buffer::empty() } else { remote.item_at(origin)? };
    remote.perform(win, |win, target| win.fetch_and_op(&operand, &result, target, op))
}

#[inline(always)]
pub fn mpi_compare_and_swap(
    new: Address,
    expected: Address,
    result: Address,
    datatype: Handle<Type>,
    rank: i32,
    displacement: isize,
    win: Handle<Win>,
) -> Result<()> {
    let (remote, addresses) = (Remote::one(rank, displacement, datatype), [new, expected, result]);
    if addresses.iter().all(|address| address.is_plain())
        && let Some(run) = remote.integer()
        && let Some(win) = win.find_made()
        // SAFETY: an `Address` holds the item that the call describes.
        && unsafe { win.try_compare_and_swap(addresses.map(Address::get), run) }
    {
        return Ok(());
    }
    compare_and_swap(addresses, remote, win)
}

#[cold]
#[inline(never)]
fn compare_and_swap(
    [new, expected, result]: [Address; 3],
    remote: Remote,
    win: Handle<Win>,
) -> Result<()> {
    let (new, expected, result) =
        (remote.item_at(new)?, remote.item_at(expected)?, remote.item_at(result)?);
    remote.perform(win, |win, target| win.compare_and_swap(&new, &expected, &result, target))
}

pub fn mpi_rput(
    origin: Data,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_put(origin, rank, displacement, count, datatype, win)?;
    finish(rank, win, request)
}

pub fn mpi_rget(
    origin: Data,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_get(origin, rank, displacement, count, datatype, win)?;
    finish(rank, win, request)
}

pub fn mpi_raccumulate(
    origin: Buffer,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_accumulate(origin, rank, displacement, count, datatype, op, win)?;
    finish(rank, win, request)
}

pub fn mpi_rget_accumulate(
    origin: Data,
    result: Buffer,
    rank: i32,
    displacement: isize,
    count: Count,
    datatype: Handle<Type>,
    op: Handle<Operation>,
    win: Handle<Win>,
    request: Out<Request>,
) -> Result<()> {
    mpi_get_accumulate(origin, result, rank, displacement, count, datatype, op, win)?;
    finish(rank, win, request)
}

/// Gives an operation that has just been issued its request.
pub(super) fn finish(rank: i32, win: Handle<Win>, request: Out<Request>) -> Result<()> {
    let start = |rank| -> Result<_> { Ok(win.get()?.start_completing(rank)?) };
    match peer(rank)?.map(start).transpose()?.flatten() {
        // To look at it, as `set_sent` does, would send its batch.
        Some(started) => request.set_started(started, win),
        None => {
            request.set_finished();
            Ok(())
        }
    }
}
